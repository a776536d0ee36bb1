"""Sums whose order follows from their own length alone, for --batch-invariant.

A band that such a member carries takes its factors from here, and no knob moves them. The other
bands stay free, since lowering then computes an element alike under any schedule.
"""

from __future__ import annotations

from math import gcd, isqrt

from fusec.auto.context import ceil_ratio
from fusec.auto.plans.plan import Band, Factors, Scope
from fusec.auto.space import Member
from fusec.target import WARP, power_of_two_above

_MOST_LANES, _TILE = 8, 32  # elements of a thread
_THREADS = 256  # of a block that takes a row in turns
LONGEST_ROW = 1 << 15  # that one block takes
_LONGEST_COLUMN = 256  # that one thread sums
_MOST_BLOCKS = 1024  # that share a row


def runs_along_rows(member: Member) -> bool:
    """By its axes, not their sizes: a column is summed alike if it is the only one."""
    tensor = member.node.anchor.tensor
    return tensor.logical[-1] in member.node.anchor.op.carried(tensor)


def fixed_lanes(band: Band) -> int:
    if not runs_along_rows(band.in_fixed_order[0]):
        return 1
    most = _MOST_LANES if band.size <= WARP else power_of_two_above(band.size // WARP)
    return gcd(band.size, most, _MOST_LANES)


def fixed_factors(band: Band, may_hold: bool) -> Factors | None:
    """None if its members want different ones, or the kernel cannot run with them."""
    each, *others = {_factors(band, member) for member in band.in_fixed_order}
    each = each._replace(is_held=each.is_held and (may_hold or bool(band.extent.constant)))
    fits = (each.is_held or not band.must_hold) and not (each.is_spread and band.is_confined)
    return each if fits and not others else None


def _factors(band: Band, member: Member) -> Factors:
    """Threads are one or whole warps, so that they merge alike in a block of any shape."""
    count = ceil_ratio(band.size, band.lanes)
    may_spread = member.node.is_reduction and not member.node.origins
    threads = blocks = 1
    if runs_along_rows(member):
        depth = min(_TILE // band.lanes, _TILE // 2)
        if band.size > WARP:
            wanted = max(WARP, power_of_two_above(ceil_ratio(count, depth)))
            threads = wanted if wanted <= 2 * _THREADS and may_spread else min(wanted, _THREADS)
        if may_spread and band.size > LONGEST_ROW:
            blocks = min(_MOST_BLOCKS, ceil_ratio(band.size, LONGEST_ROW // 2))
    else:
        depth = 16 if member.node.origins else 4
        if may_spread and band.size > _LONGEST_COLUMN:
            blocks = power_of_two_above(isqrt(band.size))
    unroll = min(depth, ceil_ratio(count, threads))
    serial = ceil_ratio(count, blocks * threads * unroll)
    scope = Scope.FIXED_GRID if blocks > 1 else Scope.BLOCK
    return Factors(scope, blocks, serial, unroll, threads, blocks == serial == 1)
