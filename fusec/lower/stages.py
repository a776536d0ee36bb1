"""Stages: the loops of each tensor that a kernel computes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fusec.analysis.ownership import iteration_of
from fusec.analysis.uses import Index, Use, root_indices, trace
from fusec.ir.axes import Axis, ParallelType, find_path, flatten, follow
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Pad, Reduce
from fusec.ir.shared_loops import carried_loops
from fusec.ir.tensor import Memory
from fusec.lower.launch import THREAD_TYPES, Launch, is_trivial
from fusec.lower.sort_passes import MergeRuns, SortRuns
from fusec.symbolic import ZERO, Expr, Facts, guard, product, symbol, within

MAX_UNROLL = 256


class Loop(NamedTuple):
    """A loop that a thread runs. It is named by its depth, so equal loops compare equal."""

    name: str
    extent: Expr
    kind: ParallelType  # Serial, Unroll, Unswitch (which also unrolls) or Vectorize
    counter: Expr

    def as_line(self, expr: Expr) -> tuple[Expr, int] | None:
        """(start, slope), if `expr` is start + slope * counter."""
        slope = dict(expr.terms).get(tuple(self.counter.atoms), 0)
        start = expr - self.counter * slope
        return None if self.name in start.names else (start, slope)

    def throughout(self, condition: Expr, every: bool = True) -> Expr | None:
        """The condition for every iteration, or for some; None unless it is linear."""
        if (line := self.as_line(condition)) is None:
            return None
        start, slope = line
        return start + (self.extent - 1) * slope if (slope < 0) == every else start


def unrolled_from(nest: Sequence[Loop], floor: int) -> int:
    """Where the last loops of `nest` begin that are not serial; at least `floor`."""
    start = len(nest)
    while start > floor and nest[start - 1].kind is not ParallelType.Serial:
        start -= 1
    return start


class Tile(NamedTuple):
    """Loops and threads along a scan's axis that one exchange serves, and where it is made."""

    depth: int
    axes: list[Axis]  # the last is a thread or block axis


class Stage:
    """One op that has loops of its own."""

    def __init__(self, fusion: Fusion, name: str, launch: Launch) -> None:
        self.fusion, self.launch = fusion, launch
        self.op = fusion.definitions[name]
        self.tensor = fusion[name]
        self.memories = {fusion[result].memory for result in self.op.results}
        self.axes = [axis for axis in self.tensor.loop if not is_trivial(axis)]
        self.carried = [a for a in carried_loops(self.op, self.tensor) if not is_trivial(a)]
        self.readers: list[tuple[Stage, Index]] = []
        self.broadcast = False  # some reader takes each element several times
        self.bound: dict[Axis, Expr] = {}
        self.depth = 0  # how many loops it shares with its readers
        self.nest: list[Loop] = []
        self.loops: dict[Axis, Loop] = {}
        self.tiles: list[Tile] = []  # of a scan, from outer to inner
        self.indices: dict[Axis, Expr] = {}
        self.conditions: Facts = ()  # for an iteration to be an element
        self.reduced_conditions: Facts = ()  # those of them that concern a reduced axis
        self.result_conditions: Facts = ()  # the others
        self.uses: list[Use] = []
        self.synchronized = False  # other threads read it
        self._demands: dict[tuple[Facts, Index], dict[Axis, Expr]] = {}

    @property
    def is_promoted(self) -> bool:
        """Whether it runs again for each iteration of a reader that repeats an element."""
        return self.broadcast and bool(self.bound)

    @property
    def prefix(self) -> int:
        """How many loops of the nest lie outside all accumulation."""
        carrying = [self.nest.index(loop) for a, loop in self.loops.items() if a in self.carried]
        return min(carrying, default=len(self.nest))

    @property
    def reduces(self) -> bool:
        """Whether its results are complete only after the loops that it carries state along."""
        return isinstance(self.op, Reduce | SortRuns)

    @property
    def kept_nest(self) -> list[Loop]:
        """The loops along which it carries no state."""
        carrying = [loop for axis, loop in self.loops.items() if axis in self.carried]
        return [loop for loop in self.nest if loop not in carrying]

    @property
    def tile_start(self) -> int:
        """Where the loops begin that the stage runs by itself, in several passes."""
        if isinstance(self.op, MergeRuns):
            return 0
        if isinstance(self.op, SortRuns):
            tile = (self.loops[self.tensor.loop[place]] for place in self.op.registers)
            return min(map(self.nest.index, tile), default=len(self.nest))
        if self.op.direction:
            return self.tiles[0].depth if self.tiles else len(self.nest)
        if len(self.op.results) > 1:
            return unrolled_from(self.nest, self.prefix)
        return len(self.nest)

    def direction(self, loop: Loop) -> int:
        """1 or -1 if it needs one of its loops to count up or down, else 0."""
        return self.op.direction * any(self.loops.get(axis) == loop for axis in self.carried)

    def _scan_tiles(self) -> Iterator[Tile]:
        """A serial loop along the scanned axis ends a tile."""
        floor, axes = 0, list[Axis]()
        for axis in (*self.carried, None):
            loop = self.loops.get(axis) if axis else None
            if axis and not (loop and loop.kind is ParallelType.Serial):
                is_cut = loop or self.launch.extent(self.tensor.parallel_type(axis)) != 1
                axes += [axis] * bool(is_cut)
                continue
            while axes and axes[-1] in self.loops:
                axes.pop()
            if axes:
                inside = (
                    d for d, each in enumerate(self.nest) if d >= floor and self.direction(each)
                )
                yield Tile(unrolled_from(self.nest[: min(inside, default=None)], floor), axes)
            floor, axes = self.nest.index(loop) + 1 if loop else 0, []

    def launched(self, carried: bool) -> dict[ParallelType, Axis]:
        """Its own block and thread axes: those that it accumulates along, or the others."""
        return {
            self.tensor.parallel_type(axis): axis
            for axis in self.axes
            if axis not in self.bound
            and self.tensor.parallel_type(axis).is_launched
            and (axis in self.carried and axis.is_reduction) == carried
        }

    def demand(self, reader: Stage, index: Index) -> dict[Axis, Expr]:
        """The iteration of each loop that computes the element which `reader` reads."""
        key = reader.conditions, index
        if key not in self._demands:
            self._demands[key] = iteration_of(self.tensor, index, reader.conditions)
        return self._demands[key]

    def build(self, outer: list[Loop], fresh_name: Callable[[str], str]) -> None:
        """Give every axis its index, inside the loops `outer`, and find what is read."""
        tensor = self.tensor
        self.nest, self.loops = list(outer), {}
        known = dict.fromkeys(tensor.loop, ZERO)
        limits: dict[Axis, Facts] = {}
        for axis in self.axes:
            kind = tensor.parallel_type(axis)
            if axis in self.bound or kind.is_launched:
                known[axis] = self.bound.get(axis, self.launch.index(kind))
                if axis in self.bound or axis.extent != self.launch.extent(kind):
                    limits[axis] = guard(within(known[axis], axis.extent))
            else:
                name = f"loop.{len(self.nest)}"
                known[axis] = symbol(name, limit=axis.extent)
                self.loops[axis] = Loop(name, axis.extent, self._loop_kind(axis), known[axis])
                self.nest.append(self.loops[axis])
        self.tiles = list(self._scan_tiles()) if self.op.direction else []
        conditions = tuple(each for some in limits.values() for each in some)
        results = tuple(c for axis, some in limits.items() if not axis.is_reduction for c in some)
        # A pad has elements where its root has none, so its root puts no condition on the loops.
        through_root = tensor.scatter_loop is None and not isinstance(self.op, Pad)
        wanted = (*tensor.initial_loop, *(tensor.root if through_root else ()))
        for transform, forward in find_path(tensor.transforms, tensor.loop, wanted):
            # A result's index may rely only on conditions that hold when it is stored.
            sources, targets = transform.ends(forward)
            reduced = targets[-1].is_reduction
            found = follow([(transform, forward)], known, conditions if reduced else results)
            conditions += found
            results += () if reduced else found
            if len(sources) == 1 and sources[0].is_reduction:
                # Part of a split broadcast was merged in: only its first iteration is absorbed.
                for axis in filter(lambda each: each.is_broadcast, targets):
                    conditions += guard([-known[axis]])
                    known[axis] = ZERO
        self.conditions, self.result_conditions = conditions, results
        self.reduced_conditions = tuple(each for each in conditions if each not in results)
        self.indices = dict.fromkeys(wanted, ZERO) | known
        self.retrace(fresh_name)

    def retrace(self, fresh_name: Callable[[str], str]) -> None:
        axes = self.tensor.axes
        index = tuple(ZERO if a.is_broadcast else self.indices.get(a, ZERO) for a in axes)
        top = Use(self.tensor.name, index)
        padded = isinstance(self.op, Pad)
        top.roots = root_indices(self.tensor, index, self.conditions) if padded else self.indices
        self.uses = trace(self.fusion, top, self.conditions, fresh_name)

    def _loop_kind(self, axis: Axis) -> ParallelType:
        kind, extent = self.tensor.parallel_type(axis), axis.extent.constant
        unrolled = [loop.extent for loop in self.nest if loop.kind is not ParallelType.Serial]
        if kind is ParallelType.Serial or not extent:
            return ParallelType.Serial
        if (product(unrolled).constant or 1) * extent > MAX_UNROLL:
            return ParallelType.Serial
        own = [a for a in self.axes if not self.tensor.parallel_type(a).is_launched]
        if kind is ParallelType.Vectorize and (axis is not own[-1] or extent & (extent - 1)):
            return ParallelType.Unroll
        return kind

    def stored_axes(self, memory: Memory) -> list[Axis]:
        """The loop axes that a register or shared buffer spans."""
        return [
            axis
            for axis in self.axes
            if axis not in self.bound
            and not axis.is_reduction
            and (
                self.nest.index(self.loops[axis]) >= self.depth
                if axis in self.loops
                else memory is Memory.SHARED and self.tensor.parallel_type(axis).is_thread
            )
        ]

    def slot(self, memory: Memory, indices: Mapping[Axis, Expr]) -> tuple[Expr, Expr, Facts]:
        """In a register or shared buffer: one iteration's position, the size, and the bounds."""
        axes = [
            *self.stored_axes(memory),
            *self.tensor.logical[-1:] * isinstance(self.op, SortRuns),
        ]
        pairs = [(indices[axis], axis.extent) for axis in axes]
        if memory is Memory.SHARED:
            pairs[:0] = [(self.launch.index(k), self.launch.extent(k)) for k in self.bound_threads]
        at, extents = [at for at, _ in pairs], [extent for _, extent in pairs]
        return flatten(at, extents), product(extents), tuple(c for p in pairs for c in within(*p))

    @property
    def bound_threads(self) -> list[ParallelType]:
        names = {name for index in self.bound.values() for name in index.names}
        return [kind for kind in THREAD_TYPES if kind.value in names]

    def first_only(self, memory: Memory, but: ParallelType | None = None) -> Facts:
        """The conditions that pick one writer among the threads that hold the same value."""
        distinct = [*self.launched(carried=False), *self.bound_threads, but]
        return tuple(
            -index
            for kind, index in self.launch.indices.items()
            if kind not in distinct and (kind.is_thread or memory is Memory.GLOBAL)
        )
