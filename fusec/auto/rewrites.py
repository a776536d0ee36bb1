"""Rewrites that may or may not pay. Each is proposed from the plans so far, and cost decides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from math import prod
from typing import NamedTuple

from fusec.auto.context import AUTOMATIC
from fusec.auto.plans.counts import Work
from fusec.auto.plans.plan import Plan, Scope
from fusec.auto.space import Member
from fusec.ir.axes import Axis
from fusec.ir.fusion import Fusion, StepText
from fusec.schedule import apply_steps, hoist_candidates, one_pass_candidates
from fusec.target import VECTOR_BYTES

_BUSY = 0.6  # arithmetic that takes this part of a kernel's time begins to hold it up
_MOST_HOISTS = 64
_LINE = 8 * VECTOR_BYTES


class Rewrite(NamedTuple):
    steps: tuple[StepText, ...]
    kept: frozenset[str] = frozenset()  # tensors that get loops, though they could be recomputed

    def then(self, steps: Sequence[StepText]) -> Rewrite:
        return self._replace(steps=(*self.steps, *steps))


def _members(plans: Sequence[Plan]) -> Iterator[tuple[Plan, Member]]:
    members = ((plan, member) for plan in plans for member in plan.layout.space.members)
    return ((plan, member) for plan, member in members if not member.node.origins)


def _in_one_pass(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """A sum need not wait for a maximum or a mean; on a row in a block's registers, it may."""
    waiting = [(plan, m) for plan, m in _members(plans) if m.node.is_reduction and m.node.links]
    candidates = one_pass_candidates(apply_steps(math, so_far.steps)) if waiting else {}
    steps = []
    for plan, member in waiting:
        carried = [each for band, each in plan.factors.items() if member in band.carriers]
        is_local = all(each.is_held and each.scope is Scope.BLOCK for each in carried)
        is_local &= bool(member.sources) and sum(each.threads for each in carried) <= 512
        is_used_again = any(
            member.carried & each.dimensions
            for each in plan.layout.space.members
            if member in each.sources
        )
        if member.node.name in candidates and not (is_local and is_used_again):
            steps.append(StepText("one-pass", (member.node.name,), AUTOMATIC))
    if steps:
        yield so_far.then(steps)


def _with_factors_hoisted(
    so_far: Rewrite, math: Fusion, plans: Sequence[Plan]
) -> Iterator[Rewrite]:
    """A sum that no longer waits for a factor can share the pass that finds that factor."""
    if not any(m.node.is_reduction and m.node.links for _, m in _members(plans)):
        return
    fusion, steps = apply_steps(math, so_far.steps), list[StepText]()
    sizes = plans[0].layout.space.context.fusion
    for name in hoist_candidates(fusion):
        if (
            all(axis.size.range[0] > 0 for axis in sizes[name].logical)
            and len(steps) < _MOST_HOISTS
        ):
            steps.append(StepText("hoist", (name,), AUTOMATIC))
    if steps:
        yield so_far.then(steps)
        sums = one_pass_candidates(apply_steps(fusion, steps))
        if merged := [StepText("one-pass", (name,), AUTOMATIC) for name in sums]:
            yield so_far.then(steps + merged)


def _in_two_stages(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """Where what is reduced lies in memory as many runs, reduce across them or along them first."""
    across, along = list[StepText](), list[StepText]()
    for plan, member in _members(plans):
        tensor = member.node.anchor.tensor
        streams = [s for s in plan.layout.space.streams if member in s.members and not s.is_store]
        is_slow = plan.estimate.us > 1.25 * plan.estimate.memory_us or len(plans) > 1
        if not (member.node.is_reduction and streams and is_slow) or tensor.root != tensor.loop:
            continue
        stream = max(streams, key=lambda each: each.moved)
        run = set(takewhile(member.carried.__contains__, stream.strides))
        loops = {
            r.loops[0]: {d for index in r.indices for d in member.indices[index]}
            for r in member.node.runs
            if len(r.loops) == 1 and isinstance(r.loops[0], Axis) and r.loops[0].is_reduction
        }
        inner = [axis for axis, dimensions in loops.items() if dimensions <= run]
        outer = [axis for axis, dimensions in loops.items() if not dimensions & run]
        length = prod(each.size for each in run) * stream.element_bytes
        is_ragged = prod(each.multiple for each in run) * stream.element_bytes % VECTOR_BYTES
        if inner and outer and (length < _LINE or is_ragged):
            for steps, axes in ((across, outer), (along, inner))[: 1 + (length >= _LINE)]:
                places = (str(tensor.loop.index(axis)) for axis in axes)
                name = plan.layout.space.context.fusion.fresh_name(f"{tensor.name}.runs")
                steps.append(StepText("rfactor", (tensor.name, *places, f"as={name}"), AUTOMATIC))
    yield from (so_far.then(steps) for steps in (across, along) if steps)


def _kept_for_later(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """Keep the last values that several passes over a row would each compute."""
    kept: set[str] = set()
    for plan in plans:
        space = plan.layout.space
        if plan.estimate.arithmetic_us < _BUSY * plan.estimate.us:
            continue
        levels, fusion = Work(space).levels, space.context.fusion
        passes: dict[str, set[int]] = {}
        largest = max(member.elements for member in space.members)
        for (name, way), member, _, dimensions in space.work():
            if not way and prod(each.size for each in dimensions) == largest:
                passes.setdefault(name, set()).add(levels[member])
        repeated = {name for name, found in passes.items() if len(found) > 1}
        for name in repeated:
            is_last = all(
                len(passes.get(each, ())) < len(passes[name]) for each in fusion.consumers(name)
            )
            if is_last and not any(each in repeated for each in fusion.consumers(name)):
                kept.add(name)
    if kept:
        yield so_far._replace(kept=frozenset(kept))


PROPOSALS: tuple[Callable[[Rewrite, Fusion, Sequence[Plan]], Iterator[Rewrite]], ...] = (
    _with_factors_hoisted,
    _in_one_pass,
    _in_two_stages,
    _kept_for_later,
)
