"""A plan in words: the name of its region of the space of plans, its numbers, and its cuts."""

from __future__ import annotations

from collections.abc import Sequence

from fusec.auto.choice import SCHEDULERS, KernelChoice
from fusec.auto.plans.plan import Plan, Scope
from fusec.auto.plans.search import RUNNERS_UP
from fusec.auto.segment.segmenter import Segment, Segmenter


def explain_kernels(
    segments: Sequence[Segment], segmenter: Segmenter, stored: Sequence[Sequence[str]]
) -> tuple[KernelChoice, ...]:
    choices = []
    for segment, names in zip(segments, stored, strict=True):
        assert segment.plan
        scheduler, references, rejected = _region(segment.plan)
        members = segment.plan.layout.space.members
        merges = [member for member in members if member.node.origins]
        choices.append(
            KernelChoice(
                scheduler,
                tuple(names),
                references,
                rejected,
                _cuts(segment, segmenter),
                _parameters(segment.plan),
                {segment.name: tuple(range(RUNNERS_UP))},
                bool(merges),
            )
        )
    return tuple(choices)


def _region(plan: Plan) -> tuple[str, tuple[str, ...], dict[str, str]]:
    """The scheduler's name, its references, and why it is none of the others."""
    layout = plan.layout
    members = sorted(layout.space.members, key=lambda each: -each.elements)
    if ordered := [member.node for member in members if member.node.is_ordered]:
        name, verb = ordered[0].name, ordered[0].anchor.op.verb
        reason = f"{name} is {verb} along an axis, so its elements depend on their order"
        return "sort" if ordered[0].is_sort else "scan", (name,), dict.fromkeys(SCHEDULERS, reason)
    if reductions := [member for member in members if member.node.is_reduction]:
        name = reductions[0].node.name
        rejected = dict.fromkeys(("pointwise", "transpose"), f"{name} is a reduction")
        for reader in members:
            for source in reader.sources:
                if source.node.is_reduction and source.carried & reader.dimensions:
                    reason = f"{source.node.name} is used again along the axes that it reduces"
                    return "normalization", (name,), rejected | {"reduction": reason}
        reason = "no result is used again along the axes that it reduces"
        return "reduction", (name,), rejected | {"normalization": reason}
    name = members[0].node.name
    rejected = dict.fromkeys(("reduction", "normalization"), "the kernel reduces nothing")
    if layout.turned:
        reason = f"{layout.turned.name} is contiguous along another axis than the rest"
        return "transpose", (name, layout.turned.name), {"pointwise": reason} | rejected
    reason = "no large tensor is contiguous along another axis, or a tile for it would not pay"
    return "pointwise", (name,), {"transpose": reason} | rejected


def _parameters(plan: Plan) -> dict[str, int]:
    """Band 0 is the innermost."""
    found: dict[str, int] = {}
    for number, band in enumerate(plan.layout.bands):
        each = plan.factors[band]
        blocks = "cluster" if each.scope is Scope.CLUSTER else "grid" if each.is_walked else ""
        factors = {"lanes": band.lanes, "threads": each.threads, "unroll": each.unroll}
        factors |= {blocks: each.blocks} if blocks else {}
        found |= {f"{name}{number}": value for name, value in factors.items() if value > 1}
    return found


def _cuts(segment: Segment, segmenter: Segmenter) -> dict[str, str]:
    cuts: dict[str, str] = {}
    for node in segment.nodes:
        for link in node.links:
            producer = segmenter.nodes[link.producer]
            if segmenter.homes[link.producer] is segment:
                continue
            why = segmenter.reasons.get((link.producer, node.name))
            if node.origins or (producer.origins and not why):
                why = f"{node.name if node.origins else producer.name} is reduced across blocks"
            why = why or f"{node.name} also needs what another kernel computes"
            kept = producer.anchor.reason
            cuts.setdefault(link.producer, f"{kept}, and {why}" if kept else why)
    return cuts
