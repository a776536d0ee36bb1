"""A kernel that reads a buffer which it overwrites; see Note [Read before it is replaced]."""

from collections.abc import Iterable, Iterator, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from fusec.analysis.homes import any_element, are_equal
from fusec.analysis.in_place import Read, reads_of
from fusec.analysis.ownership import iteration_of
from fusec.analysis.uses import Index, bounds
from fusec.ir.axes import Axis
from fusec.ir.ops import Scatter
from fusec.ir.tensor import Tensor
from fusec.lower.code import Code
from fusec.lower.kernel_ir import (
    Barrier,
    Buffer,
    Declare,
    For,
    Holds,
    If,
    LetIndex,
    Load,
    Space,
    Statement,
    Store,
    VectorStore,
    walk,
)
from fusec.lower.partition import Part
from fusec.lower.repeats import MOST_ROWS, Rows, run_repeats_in_turn, stores_the_row_it_reads
from fusec.lower.stages import Stage
from fusec.lower.storage import Storage
from fusec.symbolic import ONE, ZERO, Expr, Facts, as_expr, symbol

_MOST_HELD = 128  # elements that a thread keeps until it may store them


class Unsafe(Exception):
    """These tensors may replace an element before the same kernel has read it."""

    def __init__(self, *names: str, only_if_repeated: Set[str] = frozenset()) -> None:
        super().__init__(*names)
        self.only_if_repeated = only_if_repeated  # scatters that are safe if their rows differ


class _Scope(IntEnum):
    THREAD = 0
    BLOCK = 1
    CLUSTER = 2
    GRID = 3


class StageRead(NamedTuple):
    stage: Stage
    read: Read


def reads_of_shared_buffers(storage: Storage, stages: list[Stage]) -> list[StageRead]:
    """What the stages load from buffers in which something is stored over another.

    Each read has the facts that hold wherever any stage needs that element, and guard its load.
    """
    computed = {name for stage in stages for name in stage.op.results}

    def is_wanted(name: str) -> bool:
        return name not in computed and storage.owner(name) in storage.overwritten

    found = [
        (stage, read)
        for stage in stages
        if any(is_wanted(use.name) for use in stage.uses)
        for read in reads_of(stage.fusion, stage.uses)
        if is_wanted(read.name)
    ]
    common: dict[tuple[str, Index], Facts] = {}
    for stage, (name, at, facts) in found:
        # A test of another loop's counter would keep the load in that loop.
        names = _varying(at) | {kind.value for kind in stage.launch.indices}
        own = [each for each in facts + stage.conditions if _varying([each]) <= names]
        common[name, at] = tuple(each for each in common.get((name, at), own) if each in own)
    return [StageRead(stage, read._replace(facts=common[read[:2]])) for stage, read in found]


def _varying(indices: Iterable[Expr]) -> set[str]:
    return {each.name for index in indices for each in index.symbols if each.varies}


def store_after_loads(
    storage: Storage,
    part: Part,
    code: Code,
    stages: list[Stage],
    reads: list[StageRead],
    body: list[Statement],
    narrow: bool,
) -> tuple[list[Statement], Rows | None]:
    """`body`, with no store before a load of its element; and the rows that it takes in turn.

    If the variant is `narrow`, it may leave it to another to have more than MOST_ROWS of those.
    """
    writers: dict[str, dict[str, Stage]] = {}
    by_result = {name: stage for stage in stages for name in stage.op.results}
    for name in filter(storage.homes.__contains__, part.stored):
        writers.setdefault(storage.owner(name), {})[name] = by_result[name]
    unsafe: list[str] = []
    scattered: dict[str, Rows] = {}
    for buffer, own in writers.items():
        order = _Order(buffer, code)
        for name, writer in own.items():
            for reader, read in reads:
                if storage.owner(read.name) == buffer and (over := storage.stored_over(read, name)):
                    order.add(name, writer, reader, read, *over)
        try:
            body = order.apply(body)
            scattered |= {n: rows for n, rows in order.rows.items() if n not in storage.distinct}
        except Unsafe:
            unsafe += order.writers
    if unsafe:
        raise Unsafe(*unsafe)
    if not scattered:
        return body, None
    rows = Rows.joined(list(scattered.values()))
    is_short = rows and rows.length.range[0 if narrow else 1] <= MOST_ROWS
    if rows and is_short and (taken := run_repeats_in_turn(code, rows, set(writers), body)):
        return taken, rows
    counted = {name for name, each in scattered.items() if stores_the_row_it_reads(body, each)}
    raise Unsafe(*scattered, only_if_repeated=counted)


class _Order:
    """The loads and the stores of one buffer."""

    def __init__(self, buffer: str, code: Code) -> None:
        self.buffer, self.code = buffer, code
        self.writers: dict[str, None] = {}  # those that replace something that is read
        self.scope = _Scope.THREAD  # the least unit that has both each reader and its writer
        self.loops: dict[str, bool] = {}  # whether each element is read in its store's iteration
        self.rows: dict[str, Rows] = {}

    def add(
        self, name: str, writer: Stage, reader: Stage, read: Read, index: Index, there: Facts
    ) -> None:
        """`writer` stores its element at `index` over what is read, where `there` holds."""
        self.writers[name], tensor, launch = None, writer.tensor, writer.launch
        if isinstance(op := writer.op, Scatter):
            # Taken for the writer's own row, which `run_repeats_in_turn` goes on to make sure of.
            row, picks = tensor.initial_loop[op.axis], {use.picked for use in reader.uses} - {ZERO}
            if op.accumulate or index[op.axis] not in picks:
                self.scope = _Scope.GRID
                return
            earlier = self.rows[name].picks if name in self.rows else {writer.uses[-1].picked}
            others = [writer.indices[axis] for axis in tensor.initial_loop if axis is not row]
            picked = frozenset({*earlier, index[op.axis]})
            self.rows[name] = Rows(
                writer.indices[row],
                row.extent,
                writer.uses[-1].picked,
                picked,
                others,
                {self.buffer},
            )
            index = (*index[: op.axis], writer.indices[row], *index[op.axis + 1 :])
            tensor = tensor._replace(logical=tensor.initial_loop)
        known = (*bounds(reader.fusion[read.name], read.at), *read.facts, *there)
        facts = tuple(each for each in known if each.range[0] < 0)
        ways = [iteration_of(tensor, each, facts) for each in _loosened(tensor, index, writer)]

        def is_own(axis: Axis | None, ours: Expr) -> bool:
            return any(are_equal(each[axis] if axis else ZERO, ours, facts) for each in ways)

        own = writer.launched(carried=False)
        for kind, at in launch.indices.items():
            if not is_own(own.get(kind), at):
                far = _Scope.CLUSTER if kind in launch.cluster else _Scope.GRID
                self.scope = max(self.scope, far if kind.is_block else _Scope.BLOCK)
        for axis, loop in writer.loops.items():
            if not axis.is_reduction:
                together = loop not in reader.nest or is_own(axis, loop.counter)
                self.loops[loop.name] = self.loops.get(loop.name, True) and together

    def apply(self, body: list[Statement]) -> list[Statement]:
        if self.scope is _Scope.GRID:
            raise Unsafe
        return self._ordered(body) if self.writers else body

    def _ordered(self, body: Sequence[Statement]) -> list[Statement]:
        body, counts = list(body), [self._count(each) for each in body]
        loads, stores = ([n for n, each in enumerate(counts) if each[k]] for k in (0, 1))
        if not loads or not stores:
            return body
        last = loads[-1]
        early, late = [n for n in stores if n <= last], [n for n in stores if n > last]
        if early and not (early == [last] and self._may_enter(body[last])):
            held: list[Statement] = []
            replayed: list[Statement] = []
            saving: list[Statement] = []
            for each in body[: last + 1]:  # one by one, as the indices defined here stay in scope
                saves, storing = self._hold([each], ZERO, ONE, held)
                saving += saves
                replayed += storing
            return [*held, *saving, *self._barrier(), *replayed, *body[last + 1 :]]
        if late:
            body[late[0] : late[0]] = self._barrier(body[last + 1 : late[0]])
        if early:
            both = body[last]
            if isinstance(both, For | If):
                both = both._replace(body=self._ordered(both.body))
            if isinstance(both, If):
                both = both._replace(otherwise=self._ordered(both.otherwise))
            before = self._barrier(body[loads[-2] + 1 : last]) if len(loads) > 1 else []
            body[last : last + 1] = [*before, both]
        return body

    def _count(self, statement: Statement) -> tuple[int, int]:
        """Its loads and its stores."""
        nodes = list(walk([statement]))
        stores = sum(map(self._is_store, nodes))
        return sum(isinstance(n, Buffer) and self._is_it(n) for n in nodes) - stores, stores

    def _is_it(self, buffer: Buffer) -> bool:
        return buffer.name == self.buffer and buffer.space is Space.GLOBAL

    def _is_store(self, node: object) -> bool:
        return isinstance(node, Store | VectorStore) and self._is_it(node[0])

    def _may_enter(self, statement: Statement) -> bool:
        """Whether its loads and stores can be put in order inside it."""
        if isinstance(statement, For):
            all_meet = self.scope is _Scope.THREAD or not statement.extent.varies
            return all_meet and self.loops.get(statement.name, False)
        return self.scope is _Scope.THREAD

    def _barrier(self, between: Sequence[Statement] = ()) -> list[Statement]:
        wanted = Barrier(cluster=self.scope is _Scope.CLUSTER)
        has_one = any(isinstance(each, Barrier) and each == wanted for each in between)
        return [] if self.scope is _Scope.THREAD or has_one else [wanted]

    def _hold(
        self, body: Sequence[Statement], at: Expr, count: Expr, held: list[Statement]
    ) -> tuple[list[Statement], list[Statement]]:
        """`body` with its stores made to registers, which `held` gets; and those stores."""
        saving: list[Statement] = []
        storing: list[Statement] = []
        for each in body:
            if not self._count(each)[1]:
                saving.append(each)
            elif isinstance(each, For) and (extent := each.extent.constant) is not None:
                inner = at * extent + symbol(each.name, limit=each.extent)
                saves, stores = self._hold(each.body, inner, count * extent, held)
                saving.append(each._replace(body=saves, unroll=True))
                storing.append(each._replace(body=stores, unroll=True))
            elif isinstance(each, If) and isinstance(each.condition, Holds):
                arms = [self._hold(arm, at, count, held) for arm in (each.body, each.otherwise)]
                saving.append(If(each.condition, arms[0][0], arms[1][0]))
                storing.append(If(each.condition, arms[0][1], arms[1][1]))
            elif isinstance(each, Store):
                kept = self._registers(each.buffer, count, held)
                saving.append(Store(kept, at, each.value))
                storing.append(each._replace(value=Load(kept, at)))
            elif isinstance(each, VectorStore):
                kept, first = (
                    self._registers(each.source, count * each.width, held),
                    at * each.width,
                )
                lanes = (Load(each.source, each.source_at + k) for k in range(each.width))
                saving += [Store(kept, first + k, lane) for k, lane in enumerate(lanes)]
                storing.append(each._replace(source=kept, source_at=first))
            else:
                raise Unsafe
        inner_names = {each.name for each in body if isinstance(each, LetIndex)}
        if any(not index.names.isdisjoint(inner_names) for index in _indices(storing)):
            raise Unsafe
        return saving, storing

    def _registers(self, like: Buffer, count: Expr, held: list[Statement]) -> Buffer:
        if count.range[1] > _MOST_HELD:
            raise Unsafe
        size = as_expr(max(1, count.constant or 1))
        kept = Buffer(self.code.name(f"{self.buffer}.new"), like.dtype, size, Space.REGISTER)
        held.append(Declare(kept))
        return kept


def _loosened(tensor: Tensor, index: Index, writer: Stage) -> Iterable[Index]:
    """`index`, and the same with any position along some axes, which the algebra finds easier."""
    anywhere, own = any_element(tensor.axes), [writer.indices.get(a, ZERO) for a in tensor.axes]
    differing = {n for n, at in enumerate(index) if at != own[n]}
    innermost = {max(differing, default=0)}
    return dict.fromkeys(
        tuple(anywhere[n] if n in loose else at for n, at in enumerate(index))
        for loose in (set(), differing & innermost, differing)
    )


def _indices(body: Sequence[Statement]) -> Iterator[Expr]:
    return (node for node in walk(body) if isinstance(node, Expr))
