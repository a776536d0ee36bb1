"""Where a scheduled tensor has the axes of a guide: a tensor that an elementwise op joins it to.

Its own loops do not show that: they may be reordered, and an extent may not show that it was
merged with 1. But both tensors most often went through the same steps, so the right placement
is the one of which the guide's transforms make the tensor's loops.
"""

from collections.abc import Sequence
from itertools import combinations, islice, permutations
from typing import NamedTuple

from fusec.ir.axes import Axis, AxisKind, Domain, Transform, TransformKind
from fusec.ir.size_arithmetic import apply_to_sizes
from fusec.ir.tensor import Tensor
from fusec.read.dump.recovery import Recovered, Recovery
from fusec.read.dump.undo import State
from fusec.read.syntax import Node
from fusec.symbolic import ONE, Expr, ceil_div

_PLACEMENTS = 720

Placement = tuple[Expr | None, ...]
"""For each axis of the guide, the tensor's own extent there, or None where it broadcasts."""


class _Loop(NamedTuple):
    extent: Expr
    is_broadcast: bool
    factors: tuple[Expr, ...]  # what was merged into it, in order


def _replayed(guide: Tensor, placement: Placement) -> dict[Axis, _Loop]:
    """What the tensor has for each of the guide's axes, if it went through the same steps."""
    made = {
        axis: _Loop(own or ONE, own is None, (own or ONE,))
        for axis, own in zip(guide.axes, placement, strict=True)
    }
    for each in guide.transforms:
        if not all(axis in made for axis in each.inputs):
            continue
        first, last = made[each.inputs[0]], made[each.inputs[-1]]
        if each.kind is TransformKind.MERGE:
            if product := apply_to_sizes("mul", [first.extent, last.extent]):
                broadcast = first.is_broadcast and last.is_broadcast
                made[each.outputs[0]] = _Loop(product, broadcast, first.factors + last.factors)
        elif each.kind in (TransformKind.SPLIT, TransformKind.OUTER_SPLIT):
            (factor,) = each.parameters
            rest, fixed = each.outputs[:: 1 if each.kind is TransformKind.SPLIT else -1]
            made[rest] = first._replace(extent=ceil_div(first.extent, factor))
            made[fixed] = _Loop(factor, first.is_broadcast, (factor,))
    return made


def _alike(recovery: Recovery, made: Sequence[_Loop], shown: Sequence[_Loop | Axis]) -> bool:
    return len(made) == len(shown) and all(
        a.is_broadcast == b.is_broadcast and recovery.agree(a.extent, b.extent)
        for a, b in zip(made, shown, strict=True)
    )


def _factors(spelling: Node | None) -> list[Node]:
    stack, found = [spelling] if spelling else [], []
    while stack:
        node = stack.pop()
        if node.text in ("*", "ceilDiv"):
            stack += node.args[::-1] if node.text == "*" else node.args[:1]
        else:
            found.append(node)
    return found


def placements(
    recovery: Recovery, guide: Tensor, loops: State, stored: Sequence[Expr], in_order: bool
) -> list[Placement]:
    """The likeliest places of the `stored` extents; none if neither names nor loops show any."""
    shown = [
        _Loop(
            part.extent,
            part.kind is AxisKind.BROADCAST,
            tuple(map(recovery.undoer.size, _factors(part.spelling))),
        )
        for part in loops
        if part.kind is not AxisKind.REDUCTION
    ]
    scores: dict[Placement, tuple[int, ...]] = {}
    choices = (combinations if in_order else permutations)(range(len(guide.axes)), len(stored))
    for places in islice(choices, _PLACEMENTS):
        own = dict(zip(places, stored, strict=True))
        placement = tuple(map(own.get, range(len(guide.axes))))
        named = sum(recovery.agree(guide.axes[at].size, extent) for at, extent in own.items())
        replayed = _replayed(guide, placement)
        made = [replayed[axis] for axis in guide.loop if axis in replayed]
        alike = _alike(recovery, made, shown)
        if alike or named == len(stored):
            spelled = sum(
                len(a.factors) == len(b.factors) and all(map(recovery.agree, a.factors, b.factors))
                for a, b in zip(made, shown, strict=False)
            )
            score = named == len(stored), alike, spelled, named, list(places) == sorted(places)
            scores[placement] = max(score, scores.get(placement, score))
    best = max(scores.values(), default=None)
    return [placement for placement, score in scores.items() if score == best]


def followed(
    recovery: Recovery, guide: Tensor, loop: Domain, wanted: Sequence[Axis]
) -> Recovered | None:
    """The guide's transforms on axes like `wanted`, if they give `loop`."""
    if len(guide.axes) != len(wanted):
        return None
    made = _replayed(guide, tuple(None if a.is_broadcast else a.extent for a in wanted))
    if any(axis not in made for axis in guide.loop) or any(axis.is_reduction for axis in loop):
        return None
    if not _alike(recovery, [made[axis] for axis in guide.loop], loop):
        return None
    twins = dict(zip(guide.loop, loop, strict=True))
    likes = dict(zip(guide.axes, wanted, strict=True))
    for axis, each in made.items():
        if axis not in twins:
            kind = AxisKind.BROADCAST if each.is_broadcast else AxisKind.ITERATION
            like = likes.get(axis, Axis(-1, kind, each.extent))
            twins[axis] = recovery.fusion.twin(like)

    def own(axes: Domain) -> Domain:
        return tuple(twins[axis] for axis in axes)

    transforms = [
        Transform(each.kind, own(each.inputs), own(each.outputs), each.parameters)
        for each in guide.transforms
        if all(axis in made for axis in each.inputs + each.outputs)
    ]
    return Recovered(own(guide.axes), tuple(transforms))
