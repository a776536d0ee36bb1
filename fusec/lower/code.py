"""A kernel body under construction: its open loops, its names and its buffers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

from fusec.ir.axes import ParallelType, flatten
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.guards import gather_guards
from fusec.lower.invariants import hoist_invariants
from fusec.lower.kernel_ir import (
    Apply,
    Barrier,
    Buffer,
    Declare,
    For,
    Holds,
    If,
    IndexValue,
    Let,
    LetIndex,
    Shuffle,
    Space,
    Statement,
    Store,
    Value,
    Variable,
    assuming,
    walk,
)
from fusec.lower.launch import Launch
from fusec.lower.rewriting import rewritten
from fusec.lower.stages import Loop
from fusec.lower.titles import value_title
from fusec.symbolic import ZERO, Expr, Facts, Guard, as_expr, guard, product, symbol
from fusec.target import MAX_REGISTER_BYTES

_UNROLLED_ITERATIONS = 64
_UNROUNDED = ("cast", "bit_cast", "where", "max", "min", "clamp", "relu", "abs", "neg")
_HOLD_VALUES = {list, tuple, Let, LetIndex, Store, For, If, Variable, Apply, Shuffle}
_USUAL_TESTS = 16  # that one version of a loop takes for granted


class Placed(NamedTuple):
    """A value, and the depth of the outermost open loop body in which it can be computed."""

    value: Value
    depth: int
    size: int = 0  # the operations in it that have no name yet
    if_true: Guard = ()  # of a mask: what holds wherever it is set
    if_false: Guard = ()


class Frame:
    """The body of an open loop. What is added to an outer frame comes before the inner loop."""

    def __init__(self, loop: Loop | None, prefetched: bool = False, backward: bool = False) -> None:
        self.loop, self.prefetched, self.backward = loop, prefetched, backward
        self.descending = False
        self.before: list[Statement] = []  # just before the loop, so after all loads for it
        self.head: list[Statement] = []  # first in each iteration
        self.body: list[Statement] = []
        self.foot: list[Statement] = []  # last in each iteration
        self.after: list[Statement] = []  # after the loop
        self.values: dict[Hashable, Placed] = {}
        self.buffers: dict[Hashable, Buffer] = {}
        self.usual: dict[Value, list[Expr]] = {}  # tests, and when they hold in all iterations
        self.skip: tuple[Value, bool, Guard] | None = None  # see `Code.skipping`
        self.loads: list[Statement] | None = None  # the place of the loads for its next loop
        self.passes: set[Loop] = set()  # the loops that have run in it
        self.streams = False  # it loads tiles from global memory
        self.kept = 0.0  # the words of the buffers that its stages fill for their readers
        self.copies = 1  # how many times unrolling repeats its innermost statement


class Code:
    def __init__(self, launch: Launch, taken: Iterable[str]) -> None:
        self.launch = launch
        self.frames = [Frame(None)]
        self.shared: list[Buffer] = []
        self.private: list[Buffer] = []  # workspace that stands in for registers
        self.index_depths: dict[str, int] = {}
        self.same_picks: dict[str, Expr] = {}  # indices from memory that equal an earlier one
        self.needed: Facts = ()  # see `only_where`
        self.vectorized = False  # some stage has a Vectorize loop, so buffers may need alignment
        self.finishers: list[Callable[[], None]] = []  # fill the places, and `resolved`
        self.resolved: dict[Variable, Value] = {}  # what variables with no `Let` stand for
        self.zeroed: set[Value] = set()  # those of them that are 0 outside their tensors
        self.paddings: dict[Value, Value] = {}  # selects that do no more, and the read in each
        self.titles: dict[tuple[str, Expr], str] = {}  # of loops, by name and extent
        self._places: dict[str, list[Statement]] = {}
        self._loop_names: set[str] = set()
        self._counts = dict.fromkeys(taken, 1)

    @property
    def depth(self) -> int:
        return len(self.frames) - 1

    @property
    def lane(self) -> Loop | None:
        """The innermost open loop, if it is a Vectorize loop."""
        loop = self.frames[-1].loop
        return loop if loop and loop.kind is ParallelType.Vectorize else None

    @property
    def tile_depth(self) -> int:
        """The depth just outside the innermost loops that are unrolled."""
        depth = self.depth
        while (loop := self.frames[depth].loop) and loop.kind is not ParallelType.Serial:
            depth -= 1
        return depth

    @property
    def rereading(self) -> bool:
        """Whether this is a second pass, which lives on what the first left in L2."""
        return any(frame.backward for frame in self.frames)

    def usually(self, test: Value, conditions: Guard, unasked: bool = False) -> Value:
        """Under an Unswitch loop, vectors in whose every lane `test` holds do not make it."""
        lane, kinds = self.lane, [frame.loop.kind for frame in self.frames if frame.loop]
        if lane and (unasked or ParallelType.Unswitch in kinds):
            ends = [end for each in conditions if (end := lane.throughout(each)) is not None]
            is_new = len(ends) == len(conditions) and len(self.frames[-1].usual) < _USUAL_TESTS
            if is_new and self.depth_of(*ends) < self.depth:
                self.frames[-1].usual[test] = ends
        return test

    def skipping(self, test: Value, outcome: bool, conditions: Guard) -> None:
        """Vectors where `conditions` give `test` this outcome throughout, which spares work,
        get a loop of their own: past its end, a ragged row then costs next to nothing.
        """
        lane, frame = self.lane, self.frames[-1]
        ends = [end for each in conditions if lane and (end := lane.throughout(each)) is not None]
        if ends and len(ends) == len(conditions) and self.depth_of(*ends) < self.depth:
            frame.skip = frame.skip or (test, outcome, guard(ends))

    def name(self, wanted: str) -> str:
        """A new name. The printer drops its count, where no other in scope is spelled alike."""
        name = wanted = value_title(self.launch.fusion, wanted)
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}#{self._counts[wanted]}"
        self._counts[name] = 1
        return name

    def add(self, *statements: Statement, depth: int = -1) -> None:
        self.frames[depth].body.extend(statements)

    def place(self, statements: list[Statement]) -> list[Statement]:
        """A place at the end of `statements`, which may be filled until the code is finished."""
        marker = Declare(Buffer(self.name("<place>"), DType.BOOL, ZERO, Space.REGISTER))
        statements.append(marker)
        return self._places.setdefault(marker.buffer.name, [])

    def picked(self, names: frozenset[str]) -> frozenset[str]:
        """Those of the `names` that are indices read from memory."""
        return frozenset(n for n in names if n in self.index_depths and n not in self._loop_names)

    def picks(self, names: frozenset[str], depth: int) -> bool:
        """Whether an index that was read from memory is defined at `depth`."""
        return any(self.index_depths[name] == depth for name in self.picked(names))

    def let(self, name: str, value: Value, depth: int = -1) -> Value:
        if isinstance(value, (Variable, Constant)):
            return value
        variable = Variable(self.name(name), value.dtype)
        self.add(Let(variable, value), depth=depth)
        return variable

    def depth_of(self, *indices: Expr) -> int:
        return self.depth_of_names(name for index in indices for name in index.names)

    def depth_of_names(self, names: Iterable[str]) -> int:
        return max([self.index_depths.get(name, 0) for name in names], default=0)

    @contextmanager
    def loop(
        self, loop: Loop, prefetched: bool = False, backward: bool = False, descending: bool = False
    ) -> Iterator[None]:
        """A `backward` loop is a second pass, in any order; a `descending` one must count down."""
        self.frames.append(Frame(loop, prefetched, backward))
        self.frames[-1].descending = descending
        self.index_depths[loop.name] = self.depth
        self._loop_names.add(loop.name)
        yield
        frame, outer = self.frames.pop(), self.frames[-1]
        # Short loops are unrolled unasked, which keeps the indices of registers constant.
        copies = frame.copies * loop.extent.range[1]
        unroll = loop.extent.constant is not None and (
            loop.kind is not ParallelType.Serial or copies <= _UNROLLED_ITERATIONS
        )
        # Unrolled, a later pass would keep all that the first loaded, and not read it again.
        if unroll and loop.kind is ParallelType.Serial and loop in outer.passes and frame.streams:
            unroll = _indexes_registers(frame.body + frame.foot, loop)
        outer.passes.add(loop)
        outer.streams |= frame.streams
        outer.copies = max(outer.copies, int(copies) if unroll else _UNROLLED_ITERATIONS)
        self.add(*frame.before)
        outer.loads = None
        whole = For(
            loop.name,
            loop.extent,
            frame.head + frame.body + frame.foot,
            unroll,
            descending or (backward and not unroll),
        )
        versions: list[Statement] = [whole] if whole.body else []
        may_branch = frame.usual or frame.skip
        if may_branch and not any(isinstance(n, (Barrier, Shuffle)) for n in walk(whole.body)):
            if frame.skip:
                test, outcome, conditions = frame.skip
                versions = [If(Holds(conditions), [assuming(whole, {test: outcome})], versions)]
            if frame.usual:
                usual = guard(each for some in frame.usual.values() for each in some)
                fast = assuming(whole, dict.fromkeys(frame.usual, True))
                versions = [If(Holds(usual), [fast], versions)]
        self.add(*versions)
        self.add(*frame.after)

    @contextmanager
    def loops(self, loops: Sequence[Loop]) -> Iterator[None]:
        if not loops:
            yield
            return
        with self.loop(loops[0]), self.loops(loops[1:]):
            yield

    @contextmanager
    def guarded(self, condition: Value | None) -> Iterator[None]:
        """Put what is added to the innermost frame under a condition."""
        body = self.frames[-1].body
        start = len(body)
        yield
        if condition is not None:
            body[start:] = [If(condition, body[start:])]

    @contextmanager
    def only_where(self, needed: Facts) -> Iterator[None]:
        """What is loaded meanwhile may be anything where these conditions fail."""
        self.needed = needed
        yield
        self.needed = ()

    def finish(self) -> list[Statement]:
        """The kernel's statements, as they are printed and simulated."""
        (frame,) = self.frames
        for finisher in self.finishers:
            finisher()
        body = self._completed(frame.head + frame.body, set())
        if (hoisted := hoist_invariants(body, self.name)) != body:
            body = self._completed(hoisted, set())
        body = gather_guards(body)
        # Which products the compiler fuses depends on the code around them.
        return rewritten(body, _unfused) if self.launch.target.batch_invariant else body

    def _completed(self, node: Any, read: set[str]) -> Any:
        """With its places filled, and without the values that nothing has `read` after them."""
        kind = type(node)
        if kind is Variable:
            read.add(node.name)
            return self.resolved.get(node, node)
        if kind is list:
            statements: list[Statement] = []
            for each in reversed(node):
                if type(each) is Declare and each.buffer.name in self._places:
                    statements += reversed(self._completed(self._places[each.buffer.name], read))
                elif type(each) is not Let or each.variable.name in read:
                    statements.append(self._completed(each, read))
            return statements[::-1]
        if kind is Apply and node.function == "where" and self.paddings.get(node) in self.zeroed:
            return self._completed(node.operands[1], read)
        if kind not in _HOLD_VALUES:
            return node
        if kind is For:
            node = node._replace(title=self.titles.get((node.name, node.extent), ""))
        parts = [self._completed(p, read) if type(p) in _HOLD_VALUES else p for p in node]
        return tuple(parts) if kind is tuple else kind(*parts)

    def new_loop(self, name: str, extent: Expr) -> Loop:
        name = self.name(name)
        return Loop(name, extent, ParallelType.Serial, symbol(name, limit=extent))

    def new_index(
        self, name: str, value: Value, extent: Expr, depth: int, is_within: bool = False
    ) -> Expr:
        """A value as an index; see `LetIndex`."""
        name = self.name(name)
        self.add(LetIndex(name, value, extent, is_within), depth=depth)
        self.index_depths[name] = depth
        return symbol(name, low=0 if is_within else -1, limit=extent)

    def registers(
        self, name: str, dtype: DType, size: Expr, depth: int = -1, fill: Constant | None = None
    ) -> Buffer:
        """For a `size` that is known to be small."""
        buffer = Buffer(self.name(name), dtype, as_expr(max(1, int(size.range[1]))), Space.REGISTER)
        self.add(Declare(buffer, fill), depth=depth)
        return buffer

    def allocate(
        self, name: str, dtype: DType, size: Expr, depth: int, fill: Constant | None = None
    ) -> tuple[Buffer, Expr]:
        """A buffer for each thread, and where this thread's part of it starts."""
        if size.range[1] * dtype.size <= MAX_REGISTER_BYTES:
            return self.registers(name, dtype, size, depth, fill), ZERO
        indices, extents = list(self.launch.indices.values()), list(self.launch.extents.values())
        buffer = Buffer(self.name(name), dtype, size * product(extents), Space.GLOBAL)
        self.private.append(buffer)
        start = flatten(indices, extents) * size
        if fill is not None:
            each = self.new_loop("slot", size)
            self.add(For(each.name, size, [Store(buffer, start + each.counter, fill)]), depth=depth)
        return buffer, start

    def allocate_shared(self, name: str, dtype: DType, size: Expr) -> Buffer:
        self.shared.append(Buffer(self.name(name), dtype, size, Space.SHARED))
        return self.shared[-1]


def _unfused(node: Any) -> Any:
    is_float = isinstance(node, Apply) and node.dtype.is_float
    return node._replace(unfused=True) if is_float and node.function not in _UNROUNDED else node


def _indexes_registers(body: list[Statement], loop: Loop) -> bool:
    for buffer, at in pairwise(walk(body)):
        in_registers = isinstance(buffer, Buffer) and buffer.space is Space.REGISTER
        if in_registers and isinstance(at, Expr) and loop.name in at.names:
            return True
    return False


def when(conditions: Guard, body: list[Statement]) -> list[Statement]:
    return [If(Holds(conditions), body)] if conditions and body else body


def over(loops: Sequence[Loop], body: list[Statement]) -> list[Statement]:
    """`body` inside unrolled copies of `loops`."""
    for loop in reversed(loops):
        body = [For(loop.name, loop.extent, body, unroll=True)]
    return body


def position_in(loops: Sequence[Loop]) -> Expr:
    return flatten([loop.counter for loop in loops], [loop.extent for loop in loops])


def apply(function: str, *operands: Value, dtype: DType | None = None) -> Value:
    """`function` with the type of its last operand, unless given one."""
    return Apply(function, operands, dtype or operands[-1].dtype)


def shuffled(value: Value, amount: Value) -> Value:
    return Shuffle(value, amount, value.dtype)


def converted(value: Value, dtype: DType) -> Value:
    if value.dtype is dtype:
        return value
    if isinstance(value, Constant) and _keeps_its_number(value, dtype):
        return Constant(float(value.value) if dtype.is_float else value.value, dtype)
    if isinstance(value, IndexValue) and dtype.is_integer and dtype.holds(*value.expr.range):
        return IndexValue(value.expr, dtype)
    return _before_widening(value, dtype) or Apply("cast", (value,), dtype)


def _keeps_its_number(constant: Constant, dtype: DType) -> bool:
    """A constant is rounded to its own type only where it is used, which a cast must not skip."""
    number, own = constant
    if dtype in (DType.FLOAT, DType.DOUBLE):
        return own is DType.DOUBLE or not own.is_float or (number == 0 and own is not DType.E8M0)
    if dtype.is_float:
        return own.is_integer and number == 0
    return own.is_integer and dtype.is_integer and dtype.limits[0] <= number <= dtype.limits[1]


def before_rounding(value: Value) -> Value | None:
    """The float of which `value` is the cast to a narrower floating type."""
    if not isinstance(value, Apply) or value.function != "cast":
        return None
    is_narrow = value.dtype.is_float and value.dtype.size < 4
    return value.operands[0] if is_narrow and value.operands[0].dtype is DType.FLOAT else None


def _before_widening(value: Value, dtype: DType) -> Value | None:
    """A float that only chooses among 16-bit floats, as one of those: it needs no rounding."""
    if not isinstance(value, Apply) or (value.dtype, dtype.size) != (DType.FLOAT, 2):
        return None
    if value.function == "cast" and value.operands[0].dtype is dtype:
        return value.operands[0]
    if value.function != "where":
        return None
    first, second = (_before_widening(each, dtype) for each in value.operands[1:])
    return apply("where", value.operands[0], first, second) if first and second else None
