"""The loops of a tensor that follows its own stream through a kernel's tiles."""

from __future__ import annotations

from math import gcd

from fusec.auto.plans.plan import Scope, Staging
from fusec.auto.plans.tiles import innermost, staged_lanes
from fusec.auto.space import Stream
from fusec.auto.steps.bands import Bands, Runs
from fusec.auto.steps.loops import Label, Loops
from fusec.symbolic import Expr, as_expr

_BANK_BYTES = 4

_Sides = dict[Label, tuple[int, Expr]]
"""The loops of a block's tile, each with its stride in the stream and its extent."""


def turn(bands: Bands, loops: Loops, runs: Runs, staging: Staging) -> None:
    stream, layout = staging.stream, bands.layout
    if not staging.in_shared:  # the same elements for each thread, in another order
        bands.gather(loops, runs)
        along = (band for band in layout.bands if innermost(stream) in band.dimensions)
        bands.tile(loops, None, inner=next(along, None))
        return
    sides = _block_tile(bands, loops, runs, stream)
    order = sorted(sides, key=lambda label: -sides[label][0])
    lanes = (
        _lanes(stream, [sides[label] for label in order])
        if layout.space.context.goal.vectors
        else 1
    )
    across, row = (layout.bands[0], "tile"), sides[order[-1]][1].constant or 0 if order else 0
    grain = max(lanes, _BANK_BYTES // stream.element_bytes)
    if not stream.is_store and across in order[:-1] and row >= grain and row & (row - 1) == 0:
        # The rows that one warp reads together have their vectors rotated into different banks.
        loops.split(order[-1], grain, "grain")
        loops.split(across, layout.bands[0].lanes, "row")
        loops.pair("swizzle", across, order[-1])
        order = ["row", *order]
    if grain == lanes and "grain" in loops:
        loops.merge(order, "flat")
        loops.rename("grain", "lanes")
    else:
        loops.merge([*order, "grain"], "flat")
        loops.split("flat", lanes, "lanes")
    threads = [(band, kind) for band, kind in bands.thread_types.items() if band in layout.bands]
    for band, kind in threads:
        loops.split("flat", bands.factors[band].threads, kind)
    kinds = [(kind, kind) for _, kind in reversed(threads)]
    loops.arrange([*bands.blocks(loops), ("flat", "Unroll"), *kinds, ("lanes", "Vectorize")])


def _block_tile(bands: Bands, loops: Loops, runs: Runs, stream: Stream) -> _Sides:
    """A band that a block has whole is taken apart, since the stream may order it otherwise."""
    main, factors = bands.layout.bands, bands.factors
    whole = [band for band in main if factors[band].scope is Scope.BLOCK and band.is_crossed]
    apart = [(each,) for band in whole for each in band.dimensions]
    bands.gather(loops, runs, apart)
    sides: _Sides = {e: (stream.strides.get(e[0], 0), e[0].extent) for e in apart if e in loops}
    for band in (each for each in main if each not in whole and each in loops):
        each = factors[band]
        length = as_expr(each.unroll * each.threads * band.lanes)
        if each.scope is Scope.BLOCK and band.extent.constant:
            length = band.extent
            loops.rename(band, (band, "tile"))
        elif each.scope is Scope.BLOCK:
            loops.step("resize", band, 0, length - band.extent)
            loops.rename(band, (band, "tile"))
        else:
            loops.split(band, length, (band, "tile"))
            loops.rename(band, (band, "blocks"))
        if (band, "tile") in loops:
            sides[band, "tile"] = stream.strides.get(band.dimensions[-1], 0), length
    return sides


def _lanes(stream: Stream, sides: list[tuple[int, Expr]]) -> int:
    """The widest vector of which each run of a tile is a whole number."""
    length = 1
    for stride, extent in reversed(sides):
        if stride != length:
            break
        length *= extent.constant or 0
    starts = [stream.multiples[each] for each, stride in stream.strides.items() if stride >= length]
    return gcd(staged_lanes(stream), length, *starts)
