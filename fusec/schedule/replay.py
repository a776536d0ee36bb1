"""Replay: making one tensor loop like its neighbour. Root and logical domains never change."""

from collections.abc import Mapping

from fusec.ir import transforms
from fusec.ir.axes import Axis, AxisKind, Domain, Transform, TransformKind, find_path
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Reduce
from fusec.ir.shared_loops import crossing_key
from fusec.ir.tensor import Tensor
from fusec.schedule.step import rely_on
from fusec.symbolic import ceil_div, maximum, minimum


def resizes_of(tensor: Tensor) -> list[Transform]:
    """The resizes of a pad or a slice."""
    return [each for each in tensor.structure if each.kind is TransformKind.RESIZE]


def with_loop(tensor: Tensor, loop: Domain, made: list[Transform]) -> Tensor:
    """`tensor` with a new loop domain, less the transforms and marks that no longer apply."""
    known = (*tensor.transforms, *made)
    used = {transform for transform, _ in find_path(known, tensor.initial_loop, loop)}
    used.update(tensor.structure)
    return tensor._replace(
        loop=loop,
        transforms=tuple([transform for transform in known if transform in used]),
        parallel={axis: kind for axis, kind in tensor.parallel.items() if axis in loop},
        cluster=tensor.cluster if tensor.cluster in loop else None,
        prefetch=tensor.prefetch if tensor.prefetch in loop else None,
    )


class Replay:
    """Carries the transforms of `source` over to `target`, from the domains that line up.

    `pairs` takes axes of `start`, a domain of the source, to axes of `onto`, one of the target.
    """

    def __init__(
        self, fusion: Fusion, target: Tensor, onto: Domain, pairs: Mapping[Axis, Axis]
    ) -> None:
        self.fusion, self.target, self.onto = fusion, target, onto
        self.pairs = dict(pairs)
        self.frontier = list(onto)  # always a complete loop domain of the target
        self.made: list[Transform] = []
        self.across_resize = False  # so paired axes may differ in extent
        self.lacks_axes = False  # of the source, or has broadcasts for them
        self.used: set[Transform] = set()  # of its own; none is crossed there and back
        # No loop may stay on the root side of these: that side has other elements.
        is_reduction = isinstance(fusion.definitions.get(target.name), Reduce)
        self.one_way = target.structure if is_reduction else resizes_of(target)
        if onto == target.root:
            for each in [] if is_reduction else self.one_way:
                self._advance(each.inputs, each.outputs)
                self.pairs = {
                    ours: each.outputs[0] if theirs is each.inputs[0] else theirs
                    for ours, theirs in self.pairs.items()
                }
        ahead = find_path(self.one_way, onto, target.logical) if is_reduction else []
        self.frozen = {axis for transform, _ in ahead for axis in transform.inputs}

    def run(self, source: Tensor, start: Domain, position: int) -> tuple[Tensor, int]:
        """The target, led by the source's first `position` loops, and how many loops those are."""
        passed = resizes_of(source)
        self.across_resize = bool(passed or resizes_of(self.target))
        twins = (self.pairs.get(axis) for axis in start if not axis.is_broadcast)
        self.lacks_axes = any(twin is None or twin.is_broadcast for twin in twins)
        for transform, forward in find_path(source.transforms, start, source.loop[:position]):
            self._cross(transform, forward, transform in passed)
        found = [self.pairs.get(axis) for axis in source.loop[:position]]
        shared = [a for a in found if a and a in self.frontier and a not in self.frozen]
        shared = list(dict.fromkeys(shared))
        # The other axes keep the transforms that they had, where those still apply.
        old = self.target.loop
        for transform, forward in find_path(self.target.transforms, self.onto, old):
            sources, targets = transform.ends(forward)
            if all(axis in self.frontier and axis not in shared for axis in sources):
                self._advance(sources, targets)
        rest = [axis for axis in self.frontier if axis not in shared]
        if tuple(shared) != old[: len(shared)]:
            later = [self.pairs.get(axis) for axis in source.loop[position:]]
            old = (*(axis for axis in later if axis), *old)
        rest.sort(key=lambda axis: old.index(axis) if axis in old else len(old))
        return with_loop(self.target, (*shared, *rest), self.made), len(shared)

    def _advance(self, sources: Domain, targets: Domain) -> None:
        place = self.frontier.index(sources[0])
        self.frontier = [axis for axis in self.frontier if axis not in sources]
        self.frontier[place:place] = targets

    def _cross(self, transform: Transform, forward: bool, passed: bool) -> None:
        sources, targets = transform.ends(forward)
        given = [self.pairs.get(axis) for axis in sources]
        present = tuple(axis for axis in given if axis and axis in self.frontier)
        found: tuple[Axis | None, ...] | None = None
        if passed or transform.kind is TransformKind.SWIZZLE:
            found = tuple(given)
        elif len(present) == len(sources):
            found = self._reuse(transform, forward, present)
            if found is None and self.frozen.isdisjoint(present):
                found = self._make(transform, forward, present)
            if found:
                self._advance(present, found)
            elif len(sources) == len(targets):
                found = present
        elif len(sources) == len(targets):
            found = tuple(given)
        elif present and not any(a.is_reduction and a not in self.pairs for a in sources):
            found = present  # a merge with an axis that the target lacks, or could not make
            self.lacks_axes = True
        self.pairs.update((a, twin) for a, twin in zip(targets, found or (), strict=False) if twin)

    def _reuse(self, transform: Transform, forward: bool, axes: Domain) -> Domain | None:
        key = crossing_key(transform, forward)
        for own in self.target.transforms:
            for direction in (True,) if own in self.one_way else (True, False):
                sources, targets = own.ends(direction)
                if sources == axes and crossing_key(own, direction) == key and own not in self.used:
                    self.used.add(own)
                    return targets
        return None

    def _keeps_elements(self, transform: Transform, forward: bool, axes: Domain) -> bool:
        """Whether a split's parts can hold the target's axis, as it must then check at run time.

        A part may have extent 0 where the source is empty, but a target that lacks or broadcasts
        one of the source's axes is not.
        """
        sources, targets = transform.ends(forward)
        if len(axes) > 1 or axes[0].extent == sources[0].extent or not self.lacks_axes:
            return True
        given = not forward or _has_given_extents(transform)
        for part in [axis.extent for axis in targets] if given else transform.parameters:
            if part == 0:
                return False
            reason = f"{self.target.name} is split as its neighbour is, into parts of at least 1"
            rely_on(self.fusion, Requirement(minimum(axes[0].extent, 1), "<=", part, reason))
        return True

    def _make(self, transform: Transform, forward: bool, axes: Domain) -> Domain | None:
        fusion, kind = self.fusion, transform.kind
        sources, targets = transform.ends(forward)
        resized = self.across_resize and [a.extent for a in axes] != [a.extent for a in sources]
        plain = not resized and not any(axis.is_broadcast for axis in axes + sources)
        reduced = {axis.is_reduction for axis in axes if not axis.is_broadcast}
        if kind is TransformKind.ALIGN or kind is TransformKind.RESIZE:
            if not forward or axes[-1].is_broadcast or (axes[0].is_reduction and False in reduced):
                return None
            if kind is TransformKind.RESIZE:
                if sources[0].is_broadcast:
                    return None
                left, right = transform.parameters
                made = transforms.resize(fusion, axes[0], left, right)
            else:
                made = transforms.align(fusion, axes[0], axes[1], transform.parameters[0].offset)
        elif len(reduced) > 1 or not (resized or self._keeps_elements(transform, forward, axes)):
            return None
        elif plain and (not forward or _has_given_extents(transform)):
            # A view's transform keeps its direction and extents, which say that it divides.
            own = AxisKind.REDUCTION if True in reduced else AxisKind.ITERATION
            new = tuple([fusion.new_axis(own, axis.extent) for axis in targets])
            ends = (axes, new) if forward else (new, axes)
            self.made.append(Transform(kind, *ends, transform.parameters))
            return new
        elif len(axes) == 2:
            made = transforms.merge(fusion, *axes)
        else:
            outer = kind is TransformKind.OUTER_SPLIT
            factor = transform.parameters[0] if outer else targets[1].extent
            # A factor may be 0 only where the axis is empty, which a pad of it is not.
            made = transforms.split(
                fusion, axes[0], maximum(factor, 1) if resized else factor, outer
            )
        self.made.append(made)
        return made.outputs


def _has_given_extents(transform: Transform) -> bool:
    """Whether a split's extents come from a reshape's shape, and not from its factor."""
    if transform.kind is TransformKind.MERGE:
        return False
    rest = transform.outputs[transform.kind is TransformKind.OUTER_SPLIT]
    return rest.extent != ceil_div(transform.inputs[0].extent, transform.parameters[0])


def copy_loops(fusion: Fusion, source: Tensor, copy: Tensor, pairs: Mapping[Axis, Axis]) -> Tensor:
    """`copy`, a new consumer of `source`, with its loops, parallel types and inline position."""
    replay = Replay(fusion, copy, copy.logical, pairs)
    copy, _ = replay.run(source, source.logical, len(source.loop))
    twins = {
        axis: replay.pairs[axis] for axis in source.loop if replay.pairs.get(axis) in copy.loop
    }
    return copy._replace(
        parallel={twins[axis]: kind for axis, kind in source.parallel.items() if axis in twins},
        compute_at=sum(axis in twins for axis in source.loop[: source.compute_at]),
        cluster=source.cluster and twins.get(source.cluster),
        prefetch=source.prefetch and twins.get(source.prefetch),
    )
