"""Reductions across the threads of a warp, a block or a cluster.

Every thread takes part and every thread gets the result, so a broadcast costs nothing more.
The order of merges depends only on the launch, so results are the same bits on every run.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from fusec.ir.axes import ParallelType
from fusec.lower.code import Code
from fusec.lower.exchanges import (
    BOARD_BYTES,
    READ_BY_ALL,
    Board,
    Digit,
    digits,
    doubling,
    from_partner,
    narrowed,
    number,
    rounds,
    width_of,
)
from fusec.lower.kernel_ir import Barrier
from fusec.lower.lanes import lane_condition
from fusec.lower.launch import THREAD_TYPES
from fusec.lower.reducers import State
from fusec.lower.stages import Loop
from fusec.symbolic import Expr, as_expr, floor_div, product

_MOST_ROUNDS = 2 * READ_BY_ALL  # parts that one thread merges; more are first made fewer


def all_reduce(
    code: Code, states: list[State], kinds: Collection[ParallelType], loops: Sequence[Loop]
) -> None:
    """Merge each state across the threads, and blocks of a cluster, that differ in `kinds`.

    There is a state for each iteration of `loops`, which are not open yet.
    """
    launch = code.launch
    order = (*reversed(launch.cluster), *reversed(THREAD_TYPES))
    every = [digit for kind in order if kind in kinds for digit in digits(launch, kind)]
    near, far = ([each for each in every if bool(each.stride) is side] for side in (True, False))
    slots = floor_div(launch.threads, width_of(near)) * product(loop.extent for loop in loops)
    size = slots.range[1] * sum(part.dtype.size for state in states for part, _ in state.slots)
    if far and loops and size > BOARD_BYTES:
        with code.loop(loops[0]):
            all_reduce(code, states, kinds, loops[1:])
        return
    with code.loops(loops):
        _butterfly(code, states, near)
    warps = [digit for digit in far if digit.kind.is_thread]
    if warps and far != warps and number(far)[1].range[1] > _MOST_ROUNDS * width_of(near):
        _merge_parts(Board(code, states, loops, warps, near), near)
        _merge_parts(Board(code, states, loops, far[: -len(warps)], [*warps, *near]), near)
    elif far:
        _merge_parts(Board(code, states, loops, far, near), near)


def _merge_parts(board: Board, near: list[Digit]) -> None:
    code, parts = board.code, board.parts
    board.publish()
    # With no warp to shuffle in, a few threads first shorten a long list of parts.
    while not near and (parts.constant or 0) > _MOST_ROUNDS and not board.blocks:
        fewer = as_expr(max(READ_BY_ALL, (parts.constant or 0) // _MOST_ROUNDS))
        with code.loops(board.loops), code.guarded(lane_condition(code, (fewer - 1 - board.part,))):
            _gather(board, board.part, fewer, parts, [])
            code.add(*board.stores)
        code.add(Barrier())
        parts = fewer
    near = narrowed(near, parts)
    with code.loops(board.loops):
        _gather(board, *number(near), parts, near)


def _gather(board: Board, first: Expr, step: Expr, count: Expr, near: list[Digit]) -> None:
    """Merge the parts first, first + step, ... below `count`, and then across `near`."""
    code, states = board.code, board.states
    for state in states:
        state.assign(code, state.identity)
    with rounds(code, "part", first, step, count) as mine:
        for state, values in board.read(mine):
            state.absorb_centre(code, values)
    _agree_on_centres(code, states, near)
    if spreads := [part for state in states for part in state.spreads]:
        with rounds(code, "part", first, step, count) as mine:
            for state, values in board.read(mine):
                state.absorb_spreads(code, state.spreads_of(code, values))
        _exchange(code, spreads, near)


def _exchange(code: Code, parts: list[State], near: list[Digit]) -> None:
    """Reduce states of one part within a warp."""
    for digit in reversed(near if parts else []):
        with doubling(code, digit) as bit:
            for part in parts:
                part.absorb(code, [from_partner(part.values[0], digit, bit)])


def _agree_on_centres(code: Code, states: Sequence[State], near: list[Digit]) -> None:
    _exchange(code, [part for state in states for part in state.centres], near)
    for state in states:
        state.settle(code)


def _butterfly(code: Code, states: list[State], near: list[Digit]) -> None:
    """Merge each state within a warp; see Note [Centre, then spread]."""
    if not near:
        return
    owned = [(state, state.saved(code)) for state in states if state.spreads]
    for state, own in owned:
        if (first := state.centres_of(code, own)[0]) is not own[0]:
            state.centres[0].assign(code, [first])
    _agree_on_centres(code, states, near)
    for state, own in owned:
        state.start_spreads(code, own)
    _exchange(code, [part for state in states for part in state.spreads], near)
