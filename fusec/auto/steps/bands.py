"""A tensor's loops under a plan. A band's loops are labelled (band, factor)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from fusec.auto.plans.plan import Band, Plan, Ragged, Scope
from fusec.auto.plans.tilings import grid_axes
from fusec.auto.segment.partials import PARTS
from fusec.auto.space import Dimension, Dimensions, Member
from fusec.auto.steps.loops import Label, Loops
from fusec.symbolic import product
from fusec.target import WARP

Runs = Sequence[tuple[Sequence[Label], Dimensions]]
"""Loops of a tensor, and the dimensions that they are when merged."""

_BLOCK_TYPES, _THREAD_TYPES = ("BIDx", "BIDy", "BIDz"), ("TIDx", "TIDy", "TIDz")
_LONG_ROW = 16 * WARP  # vectors


class Bands:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.layout, self.factors = plan, plan.layout, plan.factors
        self.grid = grid_axes(self.layout, self.factors)
        threaded = [band for band in self.layout.bands if self.factors[band].threads > 1]
        self.thread_types = dict(zip(threaded, _THREAD_TYPES, strict=False))
        for side in self.layout.sides:
            if side.lender and side.lender in self.thread_types:
                self.thread_types[side] = self.thread_types[side.lender]

    def gather(self, loops: Loops, runs: Runs, apart: Sequence[Dimensions] = ()) -> None:
        """Leave one loop for each band; or for each of `apart`, where those are given."""
        groups: dict[Label, Dimensions] = {each: each for each in apart}
        for band in self.factors:
            if not any(each[0] in band.dimensions for each in apart):
                row = self.layout.row if band is self.layout.bands[0] else 0
                groups[band] = band.dimensions[-row:]
                groups[band, "rows"] = band.dimensions[: -row or 0]
        after = {a: b for group in groups.values() for a, b in pairwise(group)}
        for labels, dimensions in runs:
            pieces: list[list[Dimension]] = []
            for each in dimensions:
                if pieces and after.get(pieces[-1][-1]) is each:
                    pieces[-1].append(each)
                else:
                    pieces.append([each])
            loops.merge(labels, pieces[0][0])
            for piece in reversed(pieces[1:]):
                loops.split(pieces[0][0], product(each.extent for each in piece), piece[0])
        for label, group in groups.items():
            loops.merge(group, label)

    def tile(
        self, loops: Loops, member: Member | None, partial: str = "", inner: Band | None = None
    ) -> Loops:
        """Cut each band into its factors; `inner` is the one whose lanes are a vector.

        With `partial`, returns the loops of that first stage, and leaves `loops` to merge it.
        """
        layout, first = self.layout, self.layout.bands[0]
        reduced = [band for band in self.factors if partial and member in band.carriers]
        rows = layout.bands[1] if len(layout.bands) > 1 else first
        # Columns that are kept can be aligned only by rows that are, so after the rfactor.
        aligns = layout.ragged is Ragged.ALIGN and not layout.row
        aligns_late = aligns and rows in reduced and first not in reduced
        if aligns and not aligns_late:
            loops.pair("align", rows, first, first.lanes)
        loops.split(rows, layout.phases, "phase")
        for band in reduced:
            self._cut(loops, band)
        if partial:
            parts = [*((b, "blocks") for b in reduced if self.factors[b].is_spread), "phase"]
            inside = [k for k in loops.labels if isinstance(k, tuple) and k[0] in reduced]
            final, loops = loops, loops.rfactor([k for k in inside if k not in parts], partial)
            final.merge(parts, PARTS)
        if aligns_late:
            loops.pair("align", (rows, "blocks"), first, first.lanes)
        loops.merge(["phase", first], first)
        for band in self.factors:
            self._cut(loops, band)
        self._arrange(loops, inner)
        return loops

    def _cut(self, loops: Loops, band: Band) -> None:
        if band not in loops and (band, "rows") not in loops:
            return
        each, layout = self.factors[band], self.layout
        is_first = band is layout.bands[0]
        if is_first and layout.row:
            loops.pair("align", (band, "rows"), band, band.lanes)
        if each.is_held and not each.is_spread and band.extent.constant is None:
            whole = each.blocks * each.unroll * each.threads * band.lanes
            loops.step("resize", band, 0, whole - layout.slack * is_first - band.extent)
        loops.split(band, band.lanes, (band, "lanes"))
        loops.merge([(band, "rows"), band], band)
        # Rows that are a whole grid apart are misaligned alike.
        interleaves = each.is_walked and layout.grid_step(band) > 1
        if interleaves:
            loops.split(band, self.plan.blocks(band), (band, "blocks"))
        # A thread that scans neighbours exchanges one state for all of them.
        is_blocked = band.is_scanned and not is_first
        loops.split(band, each.unroll if is_blocked else 1, (band, "unroll"))
        loops.split(band, each.threads, (band, "threads"))
        if each.is_held and not each.is_spread and not is_blocked:
            loops.split(band, each.blocks, (band, "blocks"), outer=True)
            loops.rename(band, (band, "unroll"))
            return
        loops.split(band, 1 if is_blocked else each.unroll, (band, "unroll"))
        if each.scope is not Scope.GRID and not interleaves:
            loops.split(band, self.plan.blocks(band), (band, "blocks"))
        loops.rename(band, (band, "blocks" if each.scope is Scope.GRID else "serial"))

    def blocks(self, loops: Loops) -> list[tuple[Label, str]]:
        """Leave one loop for each axis of the grid; returns them with their types."""
        for bands in self.grid:
            loops.merge([(band, "blocks") for band in bands], (bands[0], "blocks"))
        return [((b[0], "blocks"), kind) for b, kind in zip(self.grid, _BLOCK_TYPES, strict=False)]

    def _arrange(self, loops: Loops, inner: Band | None) -> None:
        """Serial loops come first, since only they are inlined."""
        serial = [((band, "serial"), "Serial") for band in self.factors]
        bands = [*reversed(self.layout.bands), *self.layout.sides]
        bands.sort(key=lambda band: (band is inner, band is self.layout.bands[0]))
        unroll = [((band, "unroll"), self._unrolling(band)) for band in bands]
        threads = [((band, "threads"), kind) for band, kind in self.thread_types.items()]
        lanes = [((band, "lanes"), "Unroll") for band in bands if (band, "lanes") in loops]
        if lanes and self.layout.space.context.goal.vectors:
            lanes[-1] = lanes[-1][0], "Vectorize"
        loops.arrange([*serial, *self.blocks(loops), *unroll, *reversed(threads), *lanes])
        for band, each in self.factors.items():
            if each.scope is Scope.CLUSTER:
                loops.step("cluster", (band, "blocks"))
            if self.plan.prefetch and band.carriers and not each.is_held:
                loops.step("prefetch", (band, "serial"))

    def _unrolling(self, band: Band) -> str:
        """Where few vectors meet an end, a path that tests no lane is worth its code."""
        each, layout = self.factors[band], self.layout
        is_wide = any(len(member.node.stores) > 1 for member in band.carriers)
        if layout.phases > 1:
            return "Unswitch" if is_wide else "Unroll"
        if band is not layout.bands[0] or not band.carriers:
            return "Unroll"
        is_long = not each.is_held and layout.vectors(band) >= _LONG_ROW
        is_ragged = layout.slack and (each.blocks > 1 or (is_wide and layout.vectors(band) > 8))
        return "Unswitch" if is_long or is_ragged else "Unroll"

    def shared_loops(self, loops: Loops, member: Member | None) -> int:
        """How many serial loops a tensor shares with its readers: those outside its reduction."""
        count = 0
        for band in self.factors:
            if (band, "serial") in loops:
                if member and member.node.is_reduction and member in band.carriers:
                    break
                count += 1
        return count
