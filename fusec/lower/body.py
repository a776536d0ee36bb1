"""The statements of one kernel, from its arranged stages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple, assert_never

from fusec.analysis.uses import Use
from fusec.ir.axes import ParallelType
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant, Reduce, Scan, Scatter, identity
from fusec.ir.tensor import Memory
from fusec.lower.accesses import Accesses
from fusec.lower.code import Code, Placed, before_rounding, converted
from fusec.lower.collectives import all_reduce
from fusec.lower.kernel_ir import Barrier, Buffer, Load, Space, Store, Value
from fusec.lower.lanes import lane_condition
from fusec.lower.memory import GlobalMemory
from fusec.lower.merges import Key, merge_runs
from fusec.lower.nesting import Item, Nest, Phase, Task
from fusec.lower.reducers import State, absorb_tile
from fusec.lower.runs import Access
from fusec.lower.scans import Scanner
from fusec.lower.sort_passes import MergeRuns, SortRuns
from fusec.lower.sorts import Sorter
from fusec.lower.stages import Loop, Stage
from fusec.lower.values import Values
from fusec.symbolic import ZERO, Expr, Facts, guard, product


class _Held(NamedTuple):
    """Where readers in the same kernel find a tensor."""

    stage: Stage
    memory: Memory
    buffer: Buffer
    start: Expr


class Body:
    def __init__(
        self, code: Code, stages: list[Stage], memory: GlobalMemory, tolerant: Set[str]
    ) -> None:
        self.fusion, self.code, self.memory = memory.fusion, code, memory
        self.tolerant = tolerant
        ahead = [stage.indices[axis] for stage in stages if (axis := stage.tensor.prefetch)]
        self.prefetched = {loop for stage in stages for loop in stage.nest if loop.counter in ahead}
        self.accesses = Accesses(code)
        self.scanners: dict[Stage, Scanner] = {}
        self.sorters: dict[Stage, Sorter] = {}
        self.held: dict[str, _Held] = {}
        self.states: dict[Stage, State] = {}
        self.unsynchronized: set[Stage] = set()

    def emit(self, items: list[Item]) -> None:
        passes: dict[Loop, list[Nest]] = {}
        for item in items:
            if isinstance(item, Nest) and item.loop.kind is ParallelType.Serial:
                passes.setdefault(item.loop, []).append(item)
        for item in items:
            if isinstance(item, Nest):
                # The last pass starts where the one before ended, since L2 still holds that.
                again = any(item is last for last in passes.get(item.loop, [])[1:][-1:])
                with self._open(item.loop, item.direction, again):
                    self.emit(item.items)
                continue
            self._merge([task for task in item if task.phase is Phase.MERGE])
            for task in item:
                self._run(task)

    def _open(
        self, loop: Loop, direction: int, again: bool = False
    ) -> AbstractContextManager[None]:
        prefetched = loop in self.prefetched
        return self.code.loop(
            loop, prefetched, again and not (direction or prefetched), descending=direction < 0
        )

    def _run(self, task: Task) -> None:
        stage = task.stage
        match task.phase:
            case Phase.START:
                depths = [tile.depth for tile in stage.tiles]
                self._scanner(stage).start_tile(depths.index(len(task.nest)))
            case Phase.BODY:
                self._compute(stage)
            case Phase.MERGE:
                pass  # done for all at once
            case Phase.STORE if stage in self.sorters:
                self.sorters[stage].finish(partial(self._write_key, stage))
            case Phase.STORE:
                for name, value in zip(stage.op.results, self.states[stage].values, strict=True):
                    self._write(stage, name, value)
            case _:
                assert_never(task.phase)

    def _values(self, stage: Stage) -> Values:
        read = partial(self._read, stage)
        return Values(self.code, stage.conditions, self.tolerant, self.held, read)

    def _compute(self, stage: Stage) -> None:
        top, values = stage.uses[-1], self._values(stage)
        match op := stage.op:
            case Reduce():
                self._reduce(stage, op, values)
            case Scan():
                for name, value in zip(op.results, self._scanner(stage).results(), strict=True):
                    self._write(stage, name, value)
            case SortRuns():
                self.sorters[stage] = Sorter(self.code, stage, op)
                self.sorters[stage].add_tile(partial(self._operands, stage))
            case MergeRuns():
                sources = [self._row(stage, str(name), op.axis) for name in op.operands]
                targets = [self._row(stage, name, op.axis) for name in op.results]
                merge_runs(self.code, stage, op, sources, targets)
            case Scatter():
                values.emit(stage.uses)
                self._scatter(stage, op, values)
            case _:
                assert not op.needs_loops, f"no statements are known for {top.name}"
                only = None if stage.readers else self.memory.changed_by(stage.uses)
                changed = values.emit(stage.uses, only)
                self._write(stage, top.name, values.compute(top).value, writers=changed)

    def _operands(self, stage: Stage, dtype: DType | None = None) -> list[Value]:
        values, top = self._values(stage), stage.uses[-1]
        values.emit(stage.uses)
        return [values.operand(top, k, dtype).value for k in range(len(stage.op.operands))]

    def _row(self, stage: Stage, name: str, rows: int) -> Access:
        """The first element of a tensor that lies in the stage's row."""
        rest = (ZERO,) * (len(self.fusion[name].axes) - rows)
        return self.memory.access(name, (*stage.uses[-1].index[:rows], *rest))

    def _read(self, reader: Stage, use: Use) -> Placed:
        code, dtype = self.code, self.fusion[use.name].dtype
        if use.name not in self.held:
            access = self.memory.access(use.name, use.index)
            placed = self.accesses.load(access, 0, use.cached)
            if not access.steady:  # read it now, not wherever the value is next used
                placed = Placed(code.let(use.name, placed.value, placed.depth), placed.depth)
            return placed
        stage, memory, buffer, start = self.held[use.name]
        if stage in self.unsynchronized:
            code.add(Barrier(), depth=stage.depth)
            self.unsynchronized.remove(stage)
        at, _, inside = stage.slot(memory, stage.demand(reader, use.index))
        access = Access(buffer, start + at, inside)
        if memory is Memory.SHARED:
            placed = self.accesses.load(access, stage.depth, repeated=True)
        else:
            needed = guard(inside)
            depth = max(stage.depth, code.depth_of(access.at, *needed))
            placed = Placed(Load(buffer, access.at, needed), depth)
        return placed._replace(value=converted(placed.value, dtype))

    def _write_key(self, stage: Stage, key: Key, rank: Expr, holders: Facts) -> None:
        for name, word in zip(stage.op.results, key, strict=True):
            writers = stage.first_only(self.fusion[name].memory, but=self.sorters[stage].kind)
            self._write(stage, name, word, rank, holders + writers)

    def _write(
        self, stage: Stage, name: str, value: Value, rank: Expr | None = None, writers: Facts = ()
    ) -> None:
        """Put one element of a result wherever it is to be kept.

        A sort gives the `rank` along the last axis, which has no loop, and who is to write it.
        """
        code, tensor = self.code, self.fusion[name]
        indices, index = stage.indices, stage.uses[-1].index
        if rank is None:
            writers += stage.first_only(tensor.memory)
        else:
            indices, index = indices | {stage.tensor.logical[-1]: rank}, (*index[:-1], rank)
        value = converted(value, tensor.dtype)
        shared = tensor.memory is Memory.SHARED and Memory.GLOBAL not in stage.memories
        if shared:
            at, size, inside = stage.slot(Memory.SHARED, indices)
            buffer = code.allocate_shared(name, tensor.dtype, size)
            self.held[name] = _Held(stage, Memory.SHARED, buffer, ZERO)
            self.accesses.store(Access(buffer, at, inside + writers), value)
            if stage.synchronized:
                self.unsynchronized.add(stage)
                # The next iteration overwrites what other threads may still be reading.
                code.frames[stage.depth].foot[:] = [Barrier()] * (stage.depth > 0)
        elif stage.readers and name not in self.held:
            # A narrow float takes a register too. Left wide, it is rounded in pairs when stored.
            kept = before_rounding(value) or value
            buffer, at = self._allocate(stage, name, kept.dtype)
            code.add(Store(buffer, at, kept))
            code.frames[-1].kept += buffer.size.range[1] * (buffer.space is Space.REGISTER)
            value = converted(Load(buffer, at), tensor.dtype)
        if tensor.memory is Memory.GLOBAL:
            access = self.memory.access(name, index)
            # The stage's conditions imply the tensor's bounds, and are simpler across lanes.
            conditions = stage.result_conditions + writers
            self.accesses.store(access._replace(conditions=conditions), value)

    def _allocate(
        self, stage: Stage, name: str, dtype: DType, fill: Constant | None = None
    ) -> tuple[Buffer, Expr]:
        at, size, _ = stage.slot(Memory.LOCAL, stage.indices)
        buffer, start = self.code.allocate(name, dtype, size, stage.depth, fill)
        if buffer in self.code.private:
            problem = f"{name} needs {size} elements for each thread, too many for registers"
            advice = "it is kept in workspace, which is slow: inline it further"
            self.fusion.warn(f"{problem}; {advice}", self.fusion.blame(name))
        self.held[name] = _Held(stage, Memory.LOCAL, buffer, start)
        return buffer, start + at

    def _reduce(self, stage: Stage, op: Reduce, values: Values) -> None:
        code, top = self.code, stage.uses[-1]
        types = [self.fusion[name].dtype.math for name in op.results]
        reduced = product(axis.extent for axis in stage.tensor.root if axis.is_reduction)
        by_ones = not op.operands[1:] or self.fusion.dtype_of(op.operands[-1]) is DType.BOOL
        if op.row.tally == "count" and by_ones and reduced.range[1] < 2**31:
            types[-1] = DType.INT  # converts to float several times faster
        parts = zip(op.results, types, identity(op.reducer, types), strict=True)
        slots = [self._allocate(stage, *part) for part in parts]
        state = self.states[stage] = State(op.row, slots)

        def operands() -> list[Value]:
            values.emit(stage.uses)
            return [values.operand(top, k, types[k]).value for k in range(len(op.operands))]

        if op.direction:
            self._scanner(stage).total(state)
            return
        if len(op.results) == 1:
            given = operands()
            with code.guarded(lane_condition(code, stage.reduced_conditions)):
                state.absorb(code, given)
            return
        tile = stage.nest[stage.tile_start :]
        kept = [each for a, each in stage.loops.items() if each in tile and a not in stage.carried]
        absorb_tile(code, state, tile, kept, stage.reduced_conditions, operands)

    def _merge(self, tasks: list[Task]) -> None:
        """Reduce across threads, all independent states in one exchange."""
        batches: dict[tuple[frozenset[ParallelType], tuple[Loop, ...]], list[State]] = {}
        for task in tasks:
            stage = task.stage
            key = frozenset(stage.launched(carried=True)), tuple(stage.kept_nest[len(task.nest) :])
            batches.setdefault(key, []).append(self.states[stage])
        for (kinds, loops), states in batches.items():
            all_reduce(self.code, states, kinds, loops)

    def _scanner(self, stage: Stage) -> Scanner:
        op = stage.op
        assert isinstance(op, Scan | Reduce)

        @contextmanager
        def open_loops(loops: Sequence[Loop]) -> Iterator[None]:
            with ExitStack() as stack:
                for loop in loops:
                    stack.enter_context(self._open(loop, stage.direction(loop)))
                yield

        if stage not in self.scanners:
            operands = partial(self._operands, stage, stage.tensor.dtype.math)
            self.scanners[stage] = Scanner(self.code, stage, op, open_loops, operands)
        return self.scanners[stage]

    def _scatter(self, stage: Stage, op: Scatter, values: Values) -> None:
        top, tensor = stage.uses[-1], stage.tensor
        index = [stage.indices[axis] for axis in tensor.initial_loop]
        index[op.axis] = values.picked(top)
        access = self.memory.access(tensor.name, tuple(index))
        source = values.operand(top, 2, tensor.dtype).value
        conditions = (*stage.conditions, *stage.first_only(Memory.GLOBAL), top.picked)
        access = access._replace(conditions=access.conditions + conditions)
        self.accesses.store(access, source, scattered=True, combine=op.accumulate)
