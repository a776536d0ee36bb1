"""The steps of one kernel."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

from fusec.auto.plans.counts import LARGE_TILE, UNPACKED_TILE
from fusec.auto.plans.plan import Plan, Staging
from fusec.auto.space import Member
from fusec.auto.steps.bands import Bands
from fusec.auto.steps.loops import Loops, Script
from fusec.auto.steps.tiles import turn
from fusec.cost.model import resident_blocks

_ROW_ENDS = 12  # registers that the ends of a ragged row may take
_BUSY = 0.4  # of the memory's time, spent on arithmetic; from times with and without, on an H100


class KernelSteps:
    def __init__(
        self, script: Script, plan: Plan, partials: Mapping[str, str], started: dict[str, Loops]
    ) -> None:
        """`partials` names each first stage; `started` has the loops of their second stages."""
        self.script, self.plan, self.partials, self.started = script, plan, partials, started
        self.layout, self.factors, self.bands = plan.layout, plan.factors, Bands(plan)
        self.stored: list[str] = []
        self.inlined: list[tuple[str, int]] = []  # written last: inlining fixes consumers' loops
        # A copy starts with its source's loops, so these come before any kernel is written.
        loads = (each for each in self.layout.stagings if not each.stream.is_store)
        self.tiles = [(each, self._tile_for(each)) for each in loads]

    def write(self) -> None:
        for staging, name in self.tiles:
            self._stage_load(staging, name)
        stores = {each.name: each for each in self.layout.stagings if each.stream.is_store}
        names = [
            self._member(each, stores.get(each.node.name)) for each in self.layout.space.members
        ]
        if resident := self._resident_blocks():
            self.script.step("resident-blocks", names[0], resident)
        self.script.step("segment", *self.stored)

    def _member(self, member: Member, staging: Staging | None) -> str:
        """Returns the tensor whose loops run in this kernel."""
        node, script, bands = member.node, self.script, self.bands
        runs = [(r.loops, sum((member.indices[i] for i in r.indices), ())) for r in node.runs]
        loops = self.started.pop(node.name, None)
        loops = loops or Loops(script, node.name, node.anchor.tensor.loop)
        partial = self.partials[node.name] if self.plan.partial_bands(member) else ""
        self.stored += [partial or node.name] * bool(partial or member.is_stored)
        if partial:
            self.started[node.name] = loops
        if staging:
            tile = Loops(script, script.fresh_name(f"{node.name}.tile"), loops.labels)
            script.step("cache-before", node.name, f"as={tile.name}")
            turn(bands, loops, runs, staging)
            loops = tile
        in_shared = bool(member.crossed or (staging and staging.in_shared))
        if in_shared or staging:
            script.step("set-memory", loops.name, "shared" if in_shared else "local")
        for axis, widths in node.paddings.items():
            loops.step("resize", axis, *widths)
        bands.gather(loops, runs)
        loops = bands.tile(loops, member, partial)
        if in_shared and not member.carried:  # a tile lies in memory as its loops nest
            outer = [(band, role) for role in ("serial", "blocks") for band in self.factors]
            inner = reversed((*self.layout.sides, *self.layout.bands))
            loops.reorder(*outer, *((b, r) for b in inner for r in ("unroll", "threads", "lanes")))
        if (member.is_read and not node.is_sort) or staging:
            self._inline(loops, member)
        return loops.name

    def _tile_for(self, staging: Staging) -> str:
        name = staging.name
        if name == staging.stream.name or name in self.script.context.fusion.outputs:
            name = self.script.fresh_name(f"{name}.tile")
            self.script.step("cache-after", staging.name, f"as={name}")
        return name

    def _stage_load(self, staging: Staging, name: str) -> None:
        axes = self.script.context.fusion[staging.name].axes
        self.script.step("set-memory", name, "shared" if staging.in_shared else "local")
        loops = Loops(self.script, name, axes)
        runs = [((axis,), run) for axis, run in zip(axes, staging.runs, strict=True) if run]
        turn(self.bands, loops, runs, staging)
        self._inline(loops, None)

    def _inline(self, loops: Loops, member: Member | None) -> None:
        if count := self.bands.shared_loops(loops, member):
            self.inlined.append((loops.name, count))

    def _resident_blocks(self) -> int:
        """How many blocks must share an SM; 0 where the compiler may choose.

        Told so, it takes all the registers that this leaves, and issues every load at once. That
        suits a kernel that mostly waits. One with much arithmetic gains more from further blocks.
        """
        plan, bands = self.plan, self.layout.bands
        threads = prod(self.factors[band].threads for band in bands)
        tile = prod(band.lanes * self.factors[band].unroll for band in bands)
        is_busy = plan.estimate.arithmetic_us > _BUSY * plan.estimate.memory_us
        if is_busy and not any(each.is_walked for each in self.factors.values()):
            return 0
        if plan.prefetch:
            return plan.estimate.resident_blocks
        if plan.registers >= LARGE_TILE:  # a short tile may wait unpacked
            waits = any(band.is_confined for band in bands) and tile <= UNPACKED_TILE
            more = tile // 2 * waits
        elif self.layout.slack:
            more = _ROW_ENDS
        else:
            return 0
        fitting = resident_blocks(threads, plan.registers + more, 0, self.script.context.target)
        return min(fitting, plan.estimate.resident_blocks)
