"""Where a scheduled tensor has the axes of a guide: a tensor that an elementwise op joins it to.

Its own loops do not show that: they may be reordered, and an extent may not show that it was
merged with 1. But both tensors most often went through the same steps, so the right placement
is the one of which the guide's transforms make the tensor's loops.
"""

from collections.abc import Sequence
from itertools import combinations, islice, permutations
from typing import NamedTuple

from fusec.ir.axes import AxisKind, TransformKind
from fusec.ir.size_arithmetic import apply_to_sizes
from fusec.ir.tensor import Tensor
from fusec.symbolic import ONE, Expr, ceil_div
from fusec.text.recovery import Recovery
from fusec.text.syntax import Node
from fusec.text.undo import State

_PLACEMENTS = 720

Placement = tuple[Expr | None, ...]
"""For each axis of the guide, the tensor's own extent there, or None where it broadcasts."""


class _Loop(NamedTuple):
    extent: Expr
    is_broadcast: bool
    factors: tuple[Expr, ...]  # what was merged into it, in order


def _replayed(guide: Tensor, placement: Placement) -> list[_Loop]:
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
    return [made[axis] for axis in guide.loop if axis in made]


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
        made = _replayed(guide, placement)
        pairs = list(zip(made, shown, strict=False))
        alike = len(made) == len(shown) and all(
            a.is_broadcast == b.is_broadcast and recovery.agree(a.extent, b.extent)
            for a, b in pairs
        )
        if alike or named == len(stored):
            spelled = sum(
                len(a.factors) == len(b.factors) and all(map(recovery.agree, a.factors, b.factors))
                for a, b in pairs
            )
            score = named == len(stored), alike, spelled, named, list(places) == sorted(places)
            scores[placement] = max(score, scores.get(placement, score))
    best = max(scores.values(), default=None)
    return [placement for placement, score in scores.items() if score == best]
