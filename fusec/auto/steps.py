"""Plans, spelled as the steps that a user could type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod

from fusec.auto.loops import Label, Loops, Script
from fusec.auto.plans.counts import LARGE_TILE
from fusec.auto.plans.plan import Band, Plan, Ragged, Scope, Staging
from fusec.auto.plans.tiles import innermost
from fusec.auto.plans.tilings import grid_axes
from fusec.auto.segment.partials import PARTS
from fusec.auto.space import Dimension, Dimensions, Member
from fusec.cost.model import resident_blocks
from fusec.symbolic import Expr, as_expr, product, residue
from fusec.target import VECTOR_BYTES, WARP

Runs = Sequence[tuple[Sequence[Label], Dimensions]]
"""Loops of a tensor, and the dimensions that they are when merged."""

_BLOCK_TYPES, _THREAD_TYPES = ("BIDx", "BIDy", "BIDz"), ("TIDx", "TIDy", "TIDz")
_ROW_ENDS = 12  # registers that the ends of a ragged row may take


class KernelSteps:
    """Writes one kernel's steps. A band's loops are labelled (band, role)."""

    def __init__(
        self, script: Script, plan: Plan, partials: Mapping[str, str], started: dict[str, Loops]
    ) -> None:
        """`partials` names each first stage; `started` has the loops of their second stages."""
        self.script, self.plan, self.partials, self.started = script, plan, partials, started
        self.layout, self.factors = plan.layout, plan.factors
        self.grid = grid_axes(self.layout, self.factors)
        threaded = [band for band in self.layout.bands if self.factors[band].threads > 1]
        self.thread_types = dict(zip(threaded, _THREAD_TYPES, strict=False))
        for side in self.layout.sides:
            if side.lender in self.thread_types and side.lender:
                self.thread_types[side] = self.thread_types[side.lender]
        self.stored: list[str] = []
        self.inlined: list[tuple[str, int]] = []  # written last: inlining fixes consumers' loops

    def write(self) -> None:
        for staging in self.layout.stagings:
            if not staging.stream.is_store:
                self._stage_load(staging)
        stores = {each.name: each for each in self.layout.stagings if each.stream.is_store}
        names = [
            self._member(each, stores.get(each.node.name)) for each in self.layout.space.members
        ]
        if resident := self._resident_blocks():
            self.script.step("resident-blocks", names[0], resident)
        self.script.step("segment", *self.stored)

    def _member(self, member: Member, staging: Staging | None) -> str:
        """Returns the tensor whose loops run in this kernel."""
        node, script = member.node, self.script
        runs = [(r.loops, sum((member.indices[i] for i in r.indices), ())) for r in node.runs]
        loops = self.started.pop(node.name, None)
        loops = loops or Loops(script, node.name, node.anchor.tensor.loop)
        if member.is_stored and not self.plan.partial_bands(member):
            self.stored.append(node.name)
        if staging:
            tile = Loops(script, script.fresh_name(f"{node.name}.tile"), loops.labels)
            script.step("cache-before", node.name, f"as={tile.name}")
            self._turned(loops, runs, staging)
            script.step("set-memory", tile.name, "shared" if staging.in_shared else "local")
            loops = tile
        elif member.crossed:
            script.step("set-memory", node.name, "shared")
        loops = self._tile(self._banded(loops, runs), member)
        if (member.is_read and not node.is_sort) or staging:
            self._inline(
                loops, member, in_shared=bool(member.crossed or (staging and staging.in_shared))
            )
        return loops.name

    def _banded(self, loops: Loops, runs: Runs, apart: Sequence[Dimensions] = ()) -> Loops:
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
        return loops

    def _tile(self, loops: Loops, member: Member | None, inner: Band | None = None) -> Loops:
        """Cut each band into its factors. `inner` is the band whose lanes are a vector."""
        layout, first = self.layout, self.layout.bands[0]
        spread = self.plan.partial_bands(member) if member else []
        reduced = [band for band in self.factors if spread and member in band.carriers]
        rows = layout.bands[1] if len(layout.bands) > 1 else first
        # Columns that are kept can be aligned only by rows that are, so after the rfactor.
        aligns = layout.ragged is Ragged.ALIGN and not layout.row
        aligns_late = aligns and rows in reduced and first not in reduced
        if aligns and not aligns_late:
            loops.pair("align", rows, first, first.lanes)
        loops.split(rows, layout.phases, "phase")
        for band in reduced:
            self._cut(loops, band)
        if spread:
            final = loops
            parts = [*((band, "blocks") for band in spread), "phase"]
            inside = [k for k in loops.labels if isinstance(k, tuple) and k[0] in reduced]
            loops = final.rfactor([k for k in inside if k not in parts], self.partials[final.name])
            final.merge(parts, PARTS)
            self.started[final.name] = final
            self.stored.append(loops.name)
        elif layout.phases > 1 or aligns_late:
            self._cut(loops, rows)
        if aligns_late:
            loops.pair("align", (rows, "blocks"), first, first.lanes)
        loops.merge(["phase", first], first)
        for band in self.factors:
            self._cut(loops, band)
        self._arrange(loops, member, inner)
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
        interleaves = each.is_walked and layout.ragged is Ragged.ALIGN and not is_first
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

    def _outer(self, loops: Loops, member: Member | None) -> list[tuple[Label, str]]:
        """The loops that a tensor shares with its readers: those outside all that it carries."""
        kept = [band for band in self.factors if member not in band.carriers]
        found: list[tuple[Label, str]] = [
            ((bands[0], "blocks"), kind)
            for bands, kind in zip(self.grid, _BLOCK_TYPES, strict=False)
            if bands[0] in kept
        ]
        found += [((b, "threads"), kind) for b, kind in self.thread_types.items() if b in kept]
        for band, each in self.factors.items():
            if not each.is_held:
                if band not in kept and member and member.node.is_reduction:
                    break
                found += [((band, "serial"), "Serial")] if band in kept else []
        return [(label, kind) for label, kind in found if label in loops]

    def _arrange(self, loops: Loops, member: Member | None, inner: Band | None) -> None:
        for bands in self.grid:
            loops.merge([(band, "blocks") for band in bands], (bands[0], "blocks"))
        blocks = [
            ((b[0], "blocks"), kind) for b, kind in zip(self.grid, _BLOCK_TYPES, strict=False)
        ]
        serial = [((band, "serial"), "Serial") for band in self.factors]
        bands = [*reversed(self.layout.bands), *self.layout.sides]
        bands.sort(key=lambda band: (band is inner, band is self.layout.bands[0]))
        unroll = [((band, "unroll"), self._unrolling(band)) for band in bands]
        threads = [((band, "threads"), kind) for band, kind in self.thread_types.items()]
        lanes = [((band, "lanes"), "Unroll") for band in bands if (band, "lanes") in loops]
        if lanes:
            lanes[-1] = lanes[-1][0], "Vectorize"
        is_blocked = all(each.is_held for each in self.factors.values())
        rest = (*blocks, *serial) if is_blocked else (*serial, *blocks)
        loops.arrange(
            list(dict([*self._outer(loops, member), *rest, *unroll, *threads, *lanes]).items())
        )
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
        is_long = not each.is_held and layout.vectors(band) >= 16 * WARP
        is_ragged = layout.slack and (each.blocks > 1 or (is_wide and layout.vectors(band) > 8))
        return "Unswitch" if is_long or is_ragged else "Unroll"

    def _inline(self, loops: Loops, member: Member | None, in_shared: bool) -> None:
        shared = [label for label, _ in self._outer(loops, member)]
        if in_shared:  # all threads fill it, for any to read
            threads = [each for each in shared if isinstance(each, tuple) and each[1] == "threads"]
            shared = [each for each in shared if each not in threads]
            tile = [
                (b, role)
                for b in reversed(self.layout.bands)
                for role in ("unroll", "threads", "lanes")
            ]
            is_carried = member is not None and bool(member.carried)
            loops.reorder(*shared, *([] if is_carried else tile))
        elif member and member.node.is_ordered:
            serial = [(band, "serial") for band in self.factors if (band, "serial") in loops]
            shared = list(dict.fromkeys([*shared, *serial]))
        if shared:
            self.inlined.append((loops.name, len(shared)))

    def _stage_load(self, staging: Staging) -> None:
        fusion, name = self.script.context.fusion, staging.name
        axes = fusion[name].axes
        if name == staging.stream.name or name in fusion.outputs:
            name = self.script.fresh_name(f"{name}.tile")
            self.script.step("cache-after", staging.name, f"as={name}")
        self.script.step("set-memory", name, "shared" if staging.in_shared else "local")
        loops = Loops(self.script, name, axes)
        runs = [((axis,), run) for axis, run in zip(axes, staging.runs, strict=True) if run]
        self._turned(loops, runs, staging)
        self._inline(
            loops, None, in_shared=False
        ) if not staging.in_shared else self.inlined.append(
            (name, sum((bands[0], "blocks") in loops for bands in self.grid))
        )

    def _turned(self, loops: Loops, runs: Runs, staging: Staging) -> None:
        """Give a tensor the loops that follow its own stream through the kernel's tiles."""
        stream, layout = staging.stream, self.layout
        along = next(
            (b for b in layout.bands if innermost(stream) in b.dimensions), layout.bands[0]
        )
        if not staging.in_shared:
            self._tile(self._banded(loops, runs), None, along)
            return
        whole = [b for b in layout.bands if self.factors[b].scope is Scope.BLOCK and b.is_crossed]
        apart = [(each,) for band in whole for each in band.dimensions]
        self._banded(loops, runs, apart)
        sides: dict[Label, tuple[int, Expr]] = {
            e: (stream.strides.get(e[0], 0), e[0].extent) for e in apart
        }
        for band in (each for each in layout.bands if each not in whole and each in loops):
            each = self.factors[band]
            length = as_expr(each.unroll * each.threads * band.lanes)
            if each.scope is Scope.BLOCK and band.extent.constant:
                length = band.extent
                loops.rename(band, (band, "tile"))
            else:
                loops.split(band, length, (band, "tile"))
                loops.rename(band, (band, "blocks"))
            sides[band, "tile"] = stream.strides.get(band.dimensions[-1], 0), length
        order = sorted((k for k in sides if k in loops), key=lambda label: -sides[label][0])
        lanes = self._flat_lanes(staging, [sides[label] for label in order])
        first, across = layout.bands[0], (layout.bands[0], "tile")
        row = sides[order[-1]][1].constant or 0 if order else 0
        vectors = row // lanes
        if (
            not stream.is_store
            and across in order[:-1]
            and vectors & (vectors - 1) == 0 < vectors
            and row % lanes == 0
        ):
            # The rows that one warp reads together have their vectors rotated into different banks.
            loops.split(order[-1], lanes, "lanes")
            loops.split(across, first.lanes, "row")
            loops.pair("swizzle", across, order[-1])
            loops.merge(["row", *order], "flat")
        else:
            loops.merge(order, "flat")
            loops.split("flat", lanes, "lanes")
        threads = [(b, kind) for b, kind in self.thread_types.items() if b in layout.bands]
        for band, kind in threads:
            loops.split("flat", self.factors[band].threads, kind)
        for bands in self.grid:
            loops.merge([(band, "blocks") for band in bands], (bands[0], "blocks"))
        blocks = [
            ((b[0], "blocks"), kind) for b, kind in zip(self.grid, _BLOCK_TYPES, strict=False)
        ]
        kinds = [(kind, kind) for _, kind in reversed(threads)]
        loops.arrange([*blocks, ("flat", "Unroll"), *kinds, ("lanes", "Vectorize")])

    def _flat_lanes(self, staging: Staging, sides: list[tuple[int, Expr]]) -> int:
        """The widest vector of which each run of a tile is a whole number."""
        stream = staging.stream
        lanes = (
            VECTOR_BYTES // max(2, stream.element_bytes) if self.script.context.goal.vectors else 1
        )
        length, count = 1, 0
        for stride, extent in reversed(sides):
            if stride != length:
                break
            length, count = length * (extent.constant or 0), count + 1
        inside = [each for each, stride in stream.strides.items() if stride < length]
        outside = [each for each in stream.strides if each not in inside]
        while lanes > 1 and (
            residue(as_expr(length), lanes) != 0
            or any(stream.multiples[d] % lanes for d in outside)
        ):
            lanes //= 2
        return lanes

    def _resident_blocks(self) -> int:
        """How many blocks must share an SM; 0 where the compiler may choose.

        Left to itself, it spills a few registers wherever that gains a block.
        """
        plan = self.plan
        is_tight = plan.prefetch or plan.registers >= LARGE_TILE
        if is_tight or not self.layout.slack:
            return plan.estimate.resident_blocks * is_tight
        threads = prod(self.factors[band].threads for band in self.layout.bands)
        return resident_blocks(threads, plan.registers + _ROW_ENDS, 0, self.script.context.target)
