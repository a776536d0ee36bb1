"""Axes (nvFuser's IterDomains), the transforms between them, and how indices cross those."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fusec.ir.enums import Word
from fusec.symbolic import ONE, ZERO, Expr, Facts, floor_div, mod, recombine, within, xor


class AxisKind(Word):
    ITERATION = "i"
    REDUCTION = "r"
    BROADCAST = "b"
    GATHER_SCATTER = "n"  # behaves as ITERATION
    SYMBOLIC = "?"  # broadcasts if its extent turns out to be 1

    @property
    def plain(self) -> AxisKind:
        """The kind of what a split or a merge makes of such an axis."""
        return self if self in (AxisKind.REDUCTION, AxisKind.BROADCAST) else AxisKind.ITERATION


class ParallelType(Word):
    """Each value is the spelling in a dump; each name, the spelling in a step."""

    Serial = "S"
    BIDx = "blockIdx.x"
    BIDy = "blockIdx.y"
    BIDz = "blockIdx.z"
    TIDx = "threadIdx.x"
    TIDy = "threadIdx.y"
    TIDz = "threadIdx.z"
    Vectorize = "V"
    Unroll = "UR"
    Unswitch = "US"

    def __init__(self, spelling: str) -> None:
        self.is_block = spelling.startswith("blockIdx")
        self.is_thread = spelling.startswith("threadIdx")
        self.is_launched = self.is_block or self.is_thread


@dataclass(frozen=True, eq=False, slots=True)
class Axis:
    """One axis of one tensor. Axes compare by identity; `number` is unique in a fusion."""

    number: int
    kind: AxisKind
    extent: Expr
    expanded: Expr | None = None
    rfactor: bool = False
    # What follows from those is stored, since it is read far more often than an axis is made.
    size: Expr = field(init=False)  # the logical one: more than an expanded broadcast's extent
    is_broadcast: bool = field(init=False)
    is_reduction: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", self.expanded or self.extent)
        object.__setattr__(self, "is_broadcast", self.kind is AxisKind.BROADCAST)
        object.__setattr__(self, "is_reduction", self.kind is AxisKind.REDUCTION)


Domain = tuple[Axis, ...]


class TransformKind(Word):
    SPLIT = "Split"  # x -> (outer, inner); parameters: (factor,), the extent of inner
    OUTER_SPLIT = "Outer split"  # the same; the factor is the extent of outer
    MERGE = "Merge"  # (outer, inner) -> z
    RESIZE = "Resize"  # x -> y = x + left; parameters: (left, right)
    SWIZZLE = "Xor(2D)"  # (x, y) -> (x, y ^ x % extent(y))
    ALIGN = "Align"  # (x, y) -> (x, y + x * extent(y) % width); parameters: (width,)


@dataclass(frozen=True, eq=False, slots=True)
class Transform:
    kind: TransformKind
    inputs: Domain
    outputs: Domain
    parameters: tuple[Expr, ...] = ()

    def ends(self, forward: bool) -> tuple[Domain, Domain]:
        """(from, to) when crossed in the given direction."""
        return (self.inputs, self.outputs) if forward else (self.outputs, self.inputs)

    def cross(self, forward: bool, given: Sequence[Expr], facts: Facts) -> tuple[Expr, ...]:
        """The indices of the axes on one side, from those on the other."""
        sign = 1 if forward else -1
        if self.kind is TransformKind.RESIZE:
            return (given[0] + self.parameters[0] * sign,)
        if self.kind is TransformKind.SWIZZLE:
            return given[0], xor(given[1], mod(given[0], self.inputs[1].extent, facts))
        if self.kind is TransformKind.ALIGN:
            shift = mod(given[0] * self.inputs[1].extent, self.parameters[0], facts)
            return given[0], given[1] + shift * sign
        inner = (self.inputs if self.kind is TransformKind.MERGE else self.outputs)[1].extent
        if len(given) == 2:
            return (recombine(given[0] * inner + given[1], facts),)
        return floor_div(given[0], inner, facts), mod(given[0], inner, facts)


Path = list[tuple[Transform, bool]]
"""Transforms in the order in which they are crossed, each with whether it is crossed forward."""


def find_path(transforms: Sequence[Transform], start: Iterable[Axis], goal: Iterable[Axis]) -> Path:
    """The crossings that lead from `start` to as much of `goal` as can be reached.

    A broadcast holds one value, so a crossing need not wait for one that nothing leads to.
    """
    if not transforms:
        return []
    known = set(start)
    needed = set(goal) - known
    if not needed:
        return []
    path: Path = []
    waiting = list(transforms)
    lenient = False
    while waiting and not needed <= known:
        before = len(path)
        for transform in list(waiting):
            for forward in (True, False):
                sources, targets = transform.ends(forward)
                if known.issuperset(targets):
                    continue
                if all(axis in known or (lenient and axis.is_broadcast) for axis in sources):
                    path.append((transform, forward))
                    known.update(targets)
                    waiting.remove(transform)
                    lenient = False
                    break
        if len(path) == before:
            if lenient:
                break
            lenient = True
        waiting.reverse()  # lists run from logical to loop, and paths run either way
    useful: Path = []
    for transform, forward in reversed(path):
        sources, targets = transform.ends(forward)
        # An axis on both sides, such as the row of an rfactored Align, needs no crossing.
        if any(axis in needed and axis not in sources for axis in targets):
            useful.append((transform, forward))
            needed.update(sources)
    return useful[::-1]


def reached(transforms: Sequence[Transform], start: Domain, goal: Domain) -> set[Axis]:
    """`start`, and the axes on the way from it to `goal`."""
    path = find_path(transforms, start, goal)
    return {*start, *(axis for each, forward in path for axis in each.ends(forward)[1])}


def follow(path: Path, indices: dict[Axis, Expr], facts: Facts = ()) -> Facts:
    """Add the indices along `path` to `indices`; return the conditions for all to be in range.

    Each index is simplified on the assumption that `facts` and the earlier conditions hold.
    """
    conditions: Facts = ()
    for transform, forward in path:
        sources, targets = transform.ends(forward)
        given = [indices.get(axis, ZERO) for axis in sources]
        found = transform.cross(forward, given, facts + conditions)
        # The conditions below exclude the idle iterations that a split adds to a lone element.
        lone = len(sources) > len(targets) and targets[0].extent == 1
        for axis, index in zip(targets, found, strict=True):
            indices.setdefault(axis, ZERO if lone else index)
        if len(sources) >= len(targets) and transform.kind is not TransformKind.SWIZZLE:
            resized = transform.kind is TransformKind.RESIZE
            extent = targets[-1].size if resized else targets[-1].extent
            if len(targets) == len(sources) or extent != sources[0].extent * sources[1].extent:
                conditions += tuple(c for c in within(found[-1], extent) if c.range[0] < 0)
    return conditions


def flatten(indices: Sequence[Expr], extents: Sequence[Expr], facts: Facts = ()) -> Expr:
    """The row-major position of `indices`."""
    position = ZERO
    for index, extent in zip(indices, extents, strict=True):
        position = recombine(position * extent + index, facts)
    return position


def unflatten(position: Expr, extents: Sequence[Expr], facts: Facts = ()) -> list[Expr]:
    """The inverse of `flatten`, in the form that a chain of merges gives."""
    indices = []
    for extent in reversed(extents[1:]):
        indices.append(mod(position, extent, facts))
        position = floor_div(position, extent, facts)
    return [position, *reversed(indices)] if extents else []


def sizes_of(domain: Iterable[Axis]) -> tuple[Expr, ...]:
    return tuple(axis.size for axis in domain)


def stored_extent(axis: Axis) -> Expr:
    """How many elements memory holds along a logical axis."""
    return ONE if axis.is_broadcast or axis.is_reduction else axis.extent
