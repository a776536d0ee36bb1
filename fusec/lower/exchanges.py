"""How threads pass states to each other: by shuffles, in shared memory, and across a cluster."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from fusec.ir.axes import ParallelType, flatten
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply, converted, position_in, shuffled, when
from fusec.lower.kernel_ir import Barrier, Buffer, IndexValue, Load, Store, Value
from fusec.lower.lanes import lane_condition
from fusec.lower.launch import THREAD_TYPES, Launch
from fusec.lower.reducers import State
from fusec.lower.stages import Loop
from fusec.symbolic import ONE, ZERO, Expr, as_expr, ceil_div, floor_div, guard, mod, product
from fusec.target import WARP

READ_BY_ALL = 4  # so few parts are read by every thread, with no second shuffle
BOARD_BYTES = 32 << 10  # the most for one exchange, so that several blocks fit an SM


class Digit(NamedTuple):
    """A factor of a thread's place in its cluster."""

    at: Expr
    extent: Expr
    kind: ParallelType
    stride: int = 0  # between its threads, if shuffles reach them; the extent is then a power of 2

    @property
    def width(self) -> int:
        return self.extent.constant or 1


def digits(launch: Launch, kind: ParallelType) -> list[Digit]:
    """A block or thread type as what shuffles cannot reach, then what they can; either may lack."""
    index, extent, width, stride = launch.index(kind), launch.extent(kind), 1, 0
    if kind.is_thread and (launch.threads.constant or 1) % WARP == 0:
        below = THREAD_TYPES[: THREAD_TYPES.index(kind)]
        stride, count = product(map(launch.extent, below)).constant or 1, extent.constant or 1
        width = 1 if WARP % stride else min(WARP // stride, count & -count)
    far = Digit(floor_div(index, width), floor_div(extent, width), kind)
    near = Digit(mod(index, width), as_expr(width), kind, stride)
    return [each for each in (far, near) if each.extent != 1]


def number(some: Sequence[Digit]) -> tuple[Expr, Expr]:
    """The number that digits make, the first being the highest, and how many there are."""
    extents = [each.extent for each in some]
    return flatten([each.at for each in some], extents), product(extents)


def narrowed(near: Sequence[Digit], parts: Expr) -> list[Digit]:
    """As many of the threads of a warp as are worth sharing the merge of `parts` among."""
    most, found = parts.constant or 0, []
    wanted = 1 if most <= READ_BY_ALL else 1 << (most - 1).bit_length()
    for digit in reversed(near):
        if (width := min(digit.width, wanted)) > 1:
            found.append(digit._replace(at=mod(digit.at, width), extent=as_expr(width)))
        wanted //= width
    return found[::-1]


def width_of(near: Iterable[Digit]) -> int:
    return prod(digit.width for digit in near)


def shifted(value: int, by: Expr) -> Value:
    return apply("lshift", Constant(value, DType.INT), IndexValue(by, DType.INT))


@contextmanager
def doubling(code: Code, digit: Digit) -> Iterator[Expr]:
    """Run over the bits of a digit, from the lowest."""
    loop = code.new_loop("step", as_expr(digit.width.bit_length() - 1))
    with code.loop(loop):
        yield loop.counter


def from_partner(value: Value, digit: Digit, bit: Expr) -> Value:
    """`value` as the thread has it that differs in one bit of a digit."""
    return shuffled(value, shifted(digit.stride, bit))


def has_bit(index: Expr, bit: Expr) -> Value:
    masked = apply("bitwise_and", IndexValue(index, DType.INT), shifted(1, bit))
    return apply("ne", masked, Constant(0, DType.INT), dtype=DType.BOOL)


@contextmanager
def rounds(code: Code, name: str, first: Expr, step: Expr, count: Expr) -> Iterator[Expr]:
    """Run over first, first + step, ... below `count`."""
    times = ceil_div(count, step)
    loops = [code.new_loop(name, times)] if times != 1 else []
    mine = first + (loops[0].counter * step if loops else ZERO)
    with code.loops(loops), code.guarded(lane_condition(code, (count - 1 - mine,))):
        yield mine


class Board:
    """Shared memory in which threads leave their states for each other to read.

    Threads that differ in `parts` each leave one state for each iteration of `loops`. Those that
    differ in `alike` hold the same states. Those that differ in `outer`, or along a thread type
    that no digit is of, have nothing to do with each other.
    """

    def __init__(
        self,
        code: Code,
        states: Sequence[State],
        loops: Sequence[Loop],
        parts: Sequence[Digit],
        alike: Sequence[Digit],
        outer: Sequence[Digit] = (),
    ) -> None:
        self.code, self.states, self.loops, self.alike = code, states, loops, alike
        self.blocks = [digit.kind for digit in parts if digit.kind.is_block]
        self.part, self.parts = number(parts)
        apart = _apart(code.launch, outer, {digit.kind for digit in (*parts, *alike, *outer)})
        group, groups = number(apart)
        self.count = groups * self.parts * product(loop.extent for loop in loops)
        # Neighbouring threads touch neighbouring slots.
        by_group = bool(apart) and apart[-1].kind is ParallelType.TIDx
        self.step, start = (groups, group) if by_group else (ONE, group * self.parts)
        self.start = start + position_in(loops) * groups * self.parts
        # In a loop, slots are rewritten. Two sets, used in turn, save the barrier that this needs.
        around = [frame.loop for frame in code.frames if frame.loop]
        self.start += mod(position_in(around), 2) * self.count
        sets = 2 if around else 1
        self.buffers = [[self._slots(part, sets) for part, _ in each.slots] for each in states]

    def _slots(self, part: Buffer, sets: int) -> Buffer:
        narrow = self.blocks and part.dtype.size < 4  # blocks send each other whole words
        dtype = DType.INT if narrow else part.dtype
        return self.code.allocate_shared(f"{part.name}.parts", dtype, self.count * sets)

    @property
    def stores(self) -> list[Store]:
        return [
            Store(buffer, self.start + self.part * self.step, converted(value, buffer.dtype))
            for state, buffers in zip(self.states, self.buffers, strict=True)
            for buffer, value in zip(buffers, state.values, strict=True)
        ]

    def publish(self) -> None:
        """Leave this thread's states, and wait for those of the others."""
        code, stores = self.code, self.stores
        copy, copies = number([digit for digit in self.alike if digit.kind.is_thread])
        if not self.blocks:
            with code.loops(self.loops):
                code.add(*when(guard([-copy]), [*stores]))
            code.add(Barrier())
            return
        # Each store is made in every block; threads that hold the same states share that work.
        launch, mailbox = code.launch, _mailbox(code, self.blocks)
        count = product(map(launch.extent, self.blocks))
        with code.loops(self.loops), rounds(code, "peer", copy, copies, count) as peer:
            rank, stride = ZERO, 1
            for kind, extent in sorted(launch.cluster.items(), key=lambda item: item[0].name):
                rank += (mod(peer, extent) if kind in self.blocks else launch.index(kind)) * stride
                peer = floor_div(peer, extent) if kind in self.blocks else peer
                stride *= extent
            code.add(*(store._replace(rank=rank, mailbox=mailbox) for store in stores))
        incoming = self.count * sum(store.buffer.dtype.size for store in stores)
        code.add(Barrier(True, mailbox, incoming))

    def read(self, part: Expr) -> Iterator[tuple[State, list[Value]]]:
        """Each state, with what `part` has left for it."""
        at = self.start + part * self.step
        for state, buffers in zip(self.states, self.buffers, strict=True):
            pairs = zip(buffers, state.values, strict=True)
            yield state, [converted(Load(each, at), like.dtype) for each, like in pairs]


class Regrouping:
    """Shared memory in which states that `threads` hold in turn become runs, one for each thread.

    A thread has a state for each iteration of `loops`, and the last of those counts the turns.
    """

    def __init__(
        self, code: Code, like: State, loops: Sequence[Loop], threads: Sequence[Digit]
    ) -> None:
        self.code, self.loops = code, loops
        *outer, turn = loops
        thread, count = number(threads)
        group, groups = number(_apart(code.launch, (), {digit.kind for digit in threads}))

        def slot(place: Expr) -> Expr:
            return place + floor_div(place, WARP)  # a run starts in another bank than the last

        size = slot(count * turn.extent)
        start = (position_in(outer) * groups + group) * size
        self._in_turn = start + slot(turn.counter * count + thread)
        self._in_runs = start + slot(thread * turn.extent + turn.counter)
        size *= groups * product(loop.extent for loop in outer)
        parts = (part for part, _ in like.slots)
        self._buffers = [code.allocate_shared(f"{p.name}.runs", p.dtype, size) for p in parts]

    def forward(self, state: State) -> None:
        """Another barrier must come before the next call, unless that is to `backward`."""
        self._move(state, self._in_turn, self._in_runs)

    def backward(self, state: State) -> None:
        self._move(state, self._in_runs, self._in_turn)

    def _move(self, state: State, written: Expr, read: Expr) -> None:
        code, pairs = self.code, zip(self._buffers, state.values, strict=True)
        with code.loops(self.loops):
            code.add(*(Store(buffer, written, value) for buffer, value in pairs))
        code.add(Barrier())
        with code.loops(self.loops):
            state.assign(code, [Load(buffer, read) for buffer in self._buffers])


def _apart(launch: Launch, outer: Sequence[Digit], known: Collection[ParallelType]) -> list[Digit]:
    found = []
    for kind in reversed(THREAD_TYPES):
        if kind in known:
            found += [digit for digit in outer if digit.kind is kind]
        elif launch.extent(kind) != 1:
            found.append(Digit(launch.index(kind), launch.extent(kind), kind))
    return found


def _mailbox(code: Code, blocks: list[ParallelType]) -> Buffer:
    """Opening one waits for the whole cluster, so exchanges among the same blocks share it."""
    top, key = code.frames[0], ("mailbox", frozenset(blocks))
    if key not in top.buffers:
        top.buffers[key] = code.allocate_shared("arrivals", DType.UINT64, as_expr(2))
        top.head.append(Barrier(True, top.buffers[key]))
    return top.buffers[key]
