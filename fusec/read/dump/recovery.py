"""Recovering a tensor's logical domain and transforms from its loop domain alone."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fusec.ir.axes import Axis, AxisKind, Domain, Transform, TransformKind
from fusec.ir.fusion import Fusion
from fusec.ir.size_arithmetic import apply_to_sizes, is_manageable
from fusec.read.dump.numbering import Numbering
from fusec.read.dump.undo import Part, State, Undoer
from fusec.symbolic import ONE, Expr, Symbol, ceil_div, substitute

_ASSIGNMENTS = 20_000
_ORDERS = 24  # of axes with equal extents


class Recovered(NamedTuple):
    origin: Domain  # the axes that were scheduled, in the order that was asked for
    transforms: tuple[Transform, ...]
    is_certain: bool = True  # whether it is known which of them are reduced


class Recovery:
    def __init__(self, fusion: Fusion, undoer: Undoer) -> None:
        self.fusion = fusion
        self.undoer = undoer
        self.numbering = Numbering(undoer.shown)
        self._equal: dict[str, Expr] = {}  # sizes that the ops so far have tied to others
        self._budget = 0

    def canonical(self, size: Expr) -> Expr:
        while names := size.names & self._equal.keys():
            simpler = substitute(size, {name: self._equal[name] for name in names})
            if not is_manageable(simpler):
                break
            size = simpler
        return size

    def agree(self, one: Expr, other: Expr) -> bool:
        return one == other or self.canonical(one) == self.canonical(other)

    def tie(self, one: Expr, other: Expr) -> None:
        if one != other:
            one, other = self.canonical(one), self.canonical(other)
            for a, b in ((other, one), (one, other)):
                if (
                    isinstance(atom := a.atom, Symbol)
                    and atom.name not in b.names
                    and b.weight < 99
                ):
                    self._equal[atom.name] = b
                    return

    def matches(self, axis: Axis | Part, wanted: Axis) -> bool:
        if axis.kind is AxisKind.BROADCAST:
            return wanted.is_broadcast or wanted.size == 1
        return self.agree(axis.extent, wanted.size)

    def alone(self, loop: State, inherited: Sequence[Expr] = ()) -> State | None:
        """The axes that `loop` was made of, judged by its own spelling."""
        states = self.undoer.states(loop)
        return next((each for each in states if self.undoer.is_undone(each, loop, inherited)), None)

    def toward(self, loop: State, wanted: Sequence[Axis], rfactor: bool) -> Recovered | None:
        """Transforms that make `loop` of axes like `wanted`, if the search finds any."""
        self._budget = _ASSIGNMENTS
        for state in self.undoer.states(loop, through_rfactor=rfactor):
            if len(state) <= len(wanted) and self._budget > 0:
                options = list(islice(self._assignments(state, wanted, []), _ORDERS))
                if best := self._likeliest(state, options):
                    reduced = {tuple(state[o].kind is AxisKind.REDUCTION for o in b) for b in best}
                    return self.build(state, wanted, best[0])._replace(is_certain=len(reduced) == 1)
        return None

    def _likeliest(self, state: State, options: list[list[int]]) -> list[list[int]]:
        supports = [
            self.numbering.support(
                [state[o].axis if owners.count(o) == 1 else None for o in owners]
            )
            for owners in options
        ]
        return [each for each, own in zip(options, supports, strict=True) if own == max(supports)]

    def _assignments(
        self, state: State, wanted: Sequence[Axis], owners: list[int]
    ) -> Iterator[list[int]]:
        """For each wanted axis, the part into which it was merged; in order, where that fits."""
        self._budget -= 1
        if len(state) - len(set(owners)) > len(wanted) - len(owners) or self._budget < 0:
            return
        if len(owners) == len(wanted):
            groups = [
                [w for w, o in zip(wanted, owners, strict=True) if o == i]
                for i in range(len(state))
            ]
            if all(map(self._holds, state, groups)):
                yield owners
            return
        axis, last = wanted[len(owners)], owners[-1] if owners else -1
        for owner in sorted(range(len(state)), key=lambda i: (i != last + 1, i != last)):
            part = state[owner]
            if axis.is_broadcast or (
                part.kind is not AxisKind.BROADCAST
                and (part.kind is AxisKind.REDUCTION or not axis.is_reduction)
                and self.canonical(axis.extent).names <= self.canonical(part.extent).names
                and not 0 < (part.extent.constant or 0) < (axis.extent.constant or 0)
            ):
                yield from self._assignments(state, wanted, [*owners, owner])

    def _holds(self, part: Part, group: list[Axis]) -> bool:
        extent: Expr | None = ONE
        for axis in group:
            size = axis.size if part.kind is AxisKind.REDUCTION else axis.extent
            extent = extent and apply_to_sizes("mul", [extent, size])
        stored = not all(axis.is_broadcast for axis in group)
        if part.kind is AxisKind.ITERATION and not stored and not part.merge:
            return False
        return extent is not None and self._fits(part, extent)

    def _fits(self, part: Part, extent: Expr) -> bool:
        return self.agree(part.extent, extent) if part.exact else bool(self._split(part, extent))

    def _split(self, part: Part, extent: Expr) -> tuple[TransformKind, Expr, Expr] | None:
        """The kind of split that gives `part` its halves, and their extents."""
        assert part.halves
        outer, inner = part.halves
        if self._fits(outer, rest := ceil_div(extent, inner.extent)):
            return TransformKind.SPLIT, rest, inner.extent
        if self._fits(inner, rest := ceil_div(extent, outer.extent)):
            return TransformKind.OUTER_SPLIT, outer.extent, rest
        return None

    def build(self, state: State, wanted: Sequence[Axis], owners: Sequence[int]) -> Recovered:
        """Make the axes that the dump does not show, and the transforms down to the loop."""
        origin = []
        for axis, owner in zip(wanted, owners, strict=True):
            part, lone = state[owner], owners.count(owner) == 1
            if lone and part.axis:
                origin.append(part.axis)
            elif part.kind is AxisKind.REDUCTION:
                origin.append(self.fusion.new_axis(part.kind, axis.size))
            else:
                extent = (
                    part.extent if lone and part.exact and not axis.is_broadcast else axis.extent
                )
                origin.append(self.fusion.new_axis(axis.kind, extent, axis.expanded))
        transforms: list[Transform] = []
        made: dict[Part, Axis] = {}

        def merged(outer: Axis, inner: Axis, part: Part | None) -> Axis:
            kind = inner.kind if outer.is_broadcast else outer.kind
            axis = (part and part.axis) or self.fusion.new_axis(kind, outer.extent * inner.extent)
            transforms.append(Transform(TransformKind.MERGE, (outer, inner), (axis,)))
            return axis

        for position, part in enumerate(state):
            axis, *others = (
                a for a, owner in zip(origin, owners, strict=True) if owner == position
            )
            for other in others:
                axis = merged(axis, other, part if other is others[-1] else None)
            made[part] = axis
        waiting = list(state)
        for part in waiting:
            if part.halves:
                axis, (outer, inner) = made[part], part.halves
                fallback = TransformKind.SPLIT, outer.extent, inner.extent
                kind, *extents = self._split(part, axis.extent) or fallback
                for half, extent in zip(part.halves, extents, strict=True):
                    plain = AxisKind.BROADCAST if axis.is_broadcast else half.kind
                    made[half] = half.axis or self.fusion.new_axis(plain, extent)
                factor = extents[kind is TransformKind.SPLIT]
                transforms.append(Transform(kind, (axis,), (made[outer], made[inner]), (factor,)))
                waiting += part.halves
            elif part.merge and part.merge.merged not in made:
                outer, inner, whole = part.merge
                if outer in made and inner in made:
                    made[whole] = merged(made[outer], made[inner], whole)
                    waiting.append(whole)
        return Recovered(tuple(origin), tuple(transforms))


def template(part: Part) -> Axis:
    """An axis like `part`, to ask for; it belongs to no tensor."""
    if part.axis:
        return part.axis
    broadcast = part.kind is AxisKind.BROADCAST
    return Axis(-1, part.kind, ONE if broadcast else part.extent)


def rfactor_domain(found: Recovered, loop: Domain) -> Domain:
    """The logical domain of a partial reduction: what the transforms marked `rf` lead to."""
    early = {axis for axis in loop if axis.rfactor}
    for each in reversed(found.transforms):
        if len({axis.is_reduction for axis in each.outputs}) > 1 or early & {*each.outputs}:
            early.update(each.inputs + each.outputs)
    logical = list(found.origin)
    for each in found.transforms:
        if early.issuperset(each.outputs):
            logical = [axis for axis in logical if axis not in each.inputs[1:]]
            at = logical.index(each.inputs[0])
            logical[at : at + 1] = each.outputs
    return tuple(logical)
