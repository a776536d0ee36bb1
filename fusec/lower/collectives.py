"""Reductions and scans across threads, as shuffles, shared memory and barriers.

Every thread takes part and every thread gets the result, so a broadcast costs nothing more.
The order of merges depends only on the launch, so results are the same bits on every run.
"""

from __future__ import annotations

from collections.abc import Collection

from fusec.ir.axes import ParallelType, flatten
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply, when
from fusec.lower.kernel_ir import Barrier, Holds, Load, Shuffle, Store, Value
from fusec.lower.launch import THREAD_TYPES, Launch
from fusec.lower.reducers import State
from fusec.lower.target import WARP
from fusec.symbolic import ONE, ZERO, as_expr, ceil_div, floor_div, guard, mod, product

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
    alternate = len(loops) == 1 and not blocks
    start += mod(loops[0].counter, 2) * groups * parts if alternate else ZERO
    size = groups * parts * (2 if alternate else 1)
    slots = [
        [code.allocate_shared(f"{buffer.name}.parts", buffer.dtype, size) for buffer, _ in s.slots]
        for s in states
    ]
    if blocks or len(loops) > 1:
        code.add(Barrier(cluster=bool(blocks)))  # a cluster's blocks must also have started

    lane = mod(launch.index(TIDX), width)
    stores = [
        Store(buffer, start + part * part_stride, value)
        for state, buffers in zip(states, slots, strict=True)
        for buffer, value in zip(buffers, state.values, strict=True)
    ]
    if blocks:
        _send_to_cluster(code, stores, blocks, width)
    else:
        code.add(*when(guard([-lane]), [*stores]))
    code.add(Barrier(cluster=bool(blocks)))

    most = parts.constant or 0
    width = 1 if most <= _READ_BY_ALL else min(width, 1 << (most - 1).bit_length())
    for state in states:
        state.assign(code, state.identity)
    rounds = ceil_div(parts, width)
    loops = [code.new_loop("part", rounds)] if rounds != 1 else []
    mine = mod(launch.index(TIDX), width) + (loops[0].counter * width if loops else ZERO)
    with code.loops(loops), code.guarded(guard([parts - 1 - mine])):
        for state, buffers in zip(states, slots, strict=True):
            state.absorb(code, [Load(buffer, start + mine * part_stride) for buffer in buffers])
    _butterfly(code, states, width)


def _send_to_cluster(
    code: Code, stores: list[Store], blocks: list[ParallelType], width: int
) -> None:
    """Make each store in every block that differs only in `blocks`; the lanes share the work."""
    launch = code.launch
    count = product(map(launch.extent, blocks))
    rounds = ceil_div(count, width)
    loops = [code.new_loop("peer", rounds)] if rounds != 1 else []
    peer = mod(launch.index(TIDX), width) + (loops[0].counter * width if loops else ZERO)
    rank, rest, stride = ZERO, peer, 1
    for kind, extent in sorted(launch.cluster.items(), key=lambda item: item[0].name):
        rank += (mod(rest, extent) if kind in blocks else launch.index(kind)) * stride
        rest = floor_div(rest, extent) if kind in blocks else rest
        stride *= extent
    with code.loops(loops), code.guarded(guard([count - 1 - peer])):
        code.add(*(store._replace(rank=rank) for store in stores))


def _butterfly(code: Code, states: list[State], width: int) -> None:
    for step in reversed(range(width.bit_length() - 1)):
        for state in states:
            state.absorb(code, [Shuffle(v, "xor", 1 << step, v.dtype) for v in state.values])


def warp_scan(code: Code, carry: State, value: Value) -> Value:
    """The inclusive scan of `value` along a warp, after `carry`, which moves past the warp."""
    dtype, lane = value.dtype, code.launch.index(TIDX)
    value = code.let("prefix", value)
    for step in range(WARP.bit_length() - 1):
        below = code.let("below", Shuffle(value, "up", 1 << step, dtype))
        inside = Holds((lane - as_expr(1 << step),))
        nothing: Constant = carry.identity[0]
        value = code.let(
            "prefix", apply(carry.reducer, apply("where", inside, below, nothing), value)
        )
    value = code.let("prefix", apply(carry.reducer, carry.values[0], value))
    carry.assign(code, [Shuffle(value, "index", WARP - 1, dtype)])
    return value
