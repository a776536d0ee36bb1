"""Reductions and scans across threads, as shuffles, shared memory and barriers.

Every thread takes part and every thread gets the result, so a broadcast costs nothing more.
The order of merges depends only on the launch, so results are the same bits on every run.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from fusec.ir.axes import ParallelType, flatten
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply, converted, when
from fusec.lower.kernel_ir import Barrier, Buffer, If, IndexValue, Load, Shuffle, Store, Value
from fusec.lower.lanes import lane_condition
from fusec.lower.launch import THREAD_TYPES, Launch
from fusec.lower.reducers import State
from fusec.symbolic import ONE, ZERO, Expr, as_expr, ceil_div, floor_div, guard, mod, product
from fusec.target import WARP

TIDX = ParallelType.TIDx
_READ_BY_ALL = 4  # so few partial results are read by every thread, with no second shuffle


def shuffle_width(launch: Launch) -> int:
    """How many neighbours along TIDx are sure to be lanes of one full warp."""
    threads, across = launch.threads.constant, launch.extent(TIDX).constant
    if not threads or not across or threads % WARP:
        return 1
    return min(WARP, across & -across)


def all_reduce(code: Code, states: list[State], kinds: Collection[ParallelType]) -> None:
    """Merge each state across the threads, and blocks of a cluster, that differ in `kinds`."""
    launch = code.launch
    width = shuffle_width(launch) if TIDX in kinds else 1
    _butterfly(code, states, width)

    blocks = [kind for kind in reversed(launch.cluster) if kind in kinds]
    across = [*blocks, *(kind for kind in reversed(THREAD_TYPES) if kind in kinds)]
    apart = [kind for kind in reversed(THREAD_TYPES) if kind not in kinds]
    scale = {kind: width if kind is TIDX else 1 for kind in across}
    counts = [floor_div(launch.extent(kind), scale[kind]) for kind in across]
    part = flatten([floor_div(launch.index(kind), scale[kind]) for kind in across], counts)
    parts = product(counts)
    if parts == 1:
        return
    group = flatten([*map(launch.index, apart)], [*map(launch.extent, apart)])
    groups = product(map(launch.extent, apart))
    # Neighbouring threads touch neighbouring slots.
    part_stride, start = (ONE, group * parts) if TIDX in kinds else (groups, group)

    # In a loop, slots are rewritten. Two sets, used in turn, save the barrier that this needs.
    loops = [frame.loop for frame in code.frames if frame.loop]
    alternate = len(loops) == 1
    start += mod(loops[0].counter, 2) * groups * parts if alternate else ZERO
    size = groups * parts * (2 if alternate else 1)

    def slot_for(part: Buffer) -> Buffer:
        narrow = blocks and part.dtype.size < 4  # blocks send each other whole words
        return code.allocate_shared(f"{part.name}.parts", DType.INT if narrow else part.dtype, size)

    slots = [[slot_for(buffer) for buffer, _ in state.slots] for state in states]
    if loops and not alternate:
        code.add(Barrier(cluster=bool(blocks)))

    lane = mod(launch.index(TIDX), width)
    stores = [
        Store(buffer, start + part * part_stride, converted(value, buffer.dtype))
        for state, buffers in zip(states, slots, strict=True)
        for buffer, value in zip(buffers, state.values, strict=True)
    ]
    if blocks:
        _send_to_cluster(code, stores, blocks, width, groups * parts)
    else:
        code.add(*when(guard([-lane]), [*stores]), Barrier())

    def gather(first: Expr, step: int, count: Expr, lanes: int) -> None:
        """Merge the parts first, first + step, ... below `count`, and then across `lanes`."""

        def loaded(mine: Expr) -> Iterator[tuple[State, list[Value]]]:
            for state, buffers in zip(states, slots, strict=True):
                at, pairs = start + mine * part_stride, zip(buffers, state.values, strict=True)
                yield state, [converted(Load(each, at), like.dtype) for each, like in pairs]

        for state in states:
            state.assign(code, state.identity)
        with _rounds(code, "part", first, step, count) as mine:
            for state, values in loaded(mine):
                state.absorb_centre(code, values)
        _agree_on_centres(code, states, lanes)
        if spreads := [part for state in states for part in state.spreads]:
            with _rounds(code, "part", first, step, count) as mine:
                for state, values in loaded(mine):
                    state.absorb_spreads(code, state.spreads_of(code, values))
            _exchange(code, spreads, lanes)

    # With no warp to shuffle in, a few threads first shorten a long list of parts.
    while width == 1 and (parts.constant or 0) > 2 * _READ_BY_ALL and not blocks:
        fewer = max(_READ_BY_ALL, (parts.constant or 0) // (2 * _READ_BY_ALL))
        with code.guarded(lane_condition(code, (fewer - 1 - part,))):
            gather(part, fewer, parts, 1)
            code.add(*stores)
        code.add(Barrier())
        parts = as_expr(fewer)
    most = parts.constant or 0
    width = 1 if most <= _READ_BY_ALL else min(width, 1 << (most - 1).bit_length())
    gather(mod(launch.index(TIDX), width), width, parts, width)


@contextmanager
def _rounds(code: Code, name: str, first: Expr, step: int, count: Expr) -> Iterator[Expr]:
    """Run over first, first + step, ... below `count`."""
    rounds = ceil_div(count, step)
    loops = [code.new_loop(name, rounds)] if rounds != 1 else []
    mine = first + (loops[0].counter * step if loops else ZERO)
    with code.loops(loops), code.guarded(lane_condition(code, (count - 1 - mine,))):
        yield mine


def _send_to_cluster(
    code: Code, stores: list[Store], blocks: list[ParallelType], width: int, senders: Expr
) -> None:
    """Make each store in every block that differs only in `blocks`; the lanes share the work."""
    launch = code.launch
    count = product(map(launch.extent, blocks))
    mailbox = code.allocate_shared("arrivals", DType.UINT64, as_expr(2))
    code.frames[0].head.append(Barrier(True, mailbox))
    with _rounds(code, "peer", mod(launch.index(TIDX), width), width, count) as peer:
        rank, stride = ZERO, 1
        for kind, extent in sorted(launch.cluster.items(), key=lambda item: item[0].name):
            rank += (mod(peer, extent) if kind in blocks else launch.index(kind)) * stride
            peer = floor_div(peer, extent) if kind in blocks else peer
            stride *= extent
        code.add(*(store._replace(rank=rank, mailbox=mailbox) for store in stores))
    code.add(Barrier(True, mailbox, senders * sum(store.buffer.dtype.size for store in stores)))


@contextmanager
def _doubling(code: Code, width: int) -> Iterator[Value]:
    """Run over the distances 1, 2, 4, ... below `width`."""
    loop = code.new_loop("step", as_expr(width.bit_length() - 1))
    with code.loop(loop):
        yield apply("lshift", Constant(1, DType.INT), IndexValue(loop.counter, DType.INT))


def _exchange(code: Code, parts: list[State], width: int) -> None:
    """Reduce states of one part across `width` lanes."""
    if parts and width > 1:
        with _doubling(code, width) as distance:
            for part in parts:
                part.absorb(code, [Shuffle(v, "xor", distance, v.dtype) for v in part.values])


def _agree_on_centres(code: Code, states: list[State], width: int) -> None:
    _exchange(code, [part for state in states for part in state.centres], width)
    for state in states:
        state.settle(code)


def _butterfly(code: Code, states: list[State], width: int) -> None:
    """Merge each state across `width` lanes; see Note [Centre, then spread]."""
    if width == 1:
        return
    owned = [(state, state.saved(code)) for state in states if len(state.slots) > 1]
    for state, own in owned:
        if (first := state.centres_of(code, own)[0]) is not own[0]:
            state.centres[0].assign(code, [first])
    _agree_on_centres(code, states, width)
    for state, own in owned:
        state.start_spreads(code, own)
    _exchange(code, [part for state in states for part in state.spreads], width)


def warp_scan(code: Code, carry: State, value: Value) -> Value:
    """The inclusive scan of `value` along a warp, after `carry`, which moves past the warp."""
    dtype, lane = value.dtype, IndexValue(code.launch.index(TIDX), DType.INT)
    buffer, at = code.allocate("prefix", dtype, ONE, code.depth)
    prefix = Load(buffer, at)
    code.add(Store(buffer, at, value))
    with _doubling(code, WARP) as distance:
        below = code.let("below", Shuffle(prefix, "up", distance, dtype))
        has_below = apply("ge", lane, distance, dtype=DType.BOOL)
        code.add(If(has_below, [Store(buffer, at, apply(carry.row.name, below, prefix))]))
    code.add(Store(buffer, at, apply(carry.row.name, carry.values[0], prefix)))
    carry.assign(code, [Shuffle(prefix, "index", Constant(WARP - 1, DType.INT), dtype)])
    return prefix
