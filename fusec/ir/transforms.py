"""Making transforms: each function creates the new axes and returns the link to the old."""

from collections.abc import Sequence
from math import gcd

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, Domain, Transform, TransformKind
from fusec.ir.fusion import Fusion
from fusec.symbolic import Expr, as_expr, ceil_div, product


def split(fusion: Fusion, axis: Axis, factor: Expr, outer: bool = False) -> Transform:
    rest = ceil_div(axis.extent, factor)
    extents = (factor, rest) if outer else (rest, factor)
    parts = tuple(fusion.new_axis(axis.kind.plain, extent) for extent in extents)
    kind = TransformKind.OUTER_SPLIT if outer else TransformKind.SPLIT
    return Transform(kind, (axis,), parts, (factor,))


def merge(fusion: Fusion, outer: Axis, inner: Axis, rfactor: bool = False) -> Transform:
    kinds = {axis.kind.plain for axis in (outer, inner) if not axis.is_broadcast}
    if len(kinds) > 1:
        raise Refusal("a reduction axis cannot be merged with an iteration axis")
    kind = kinds.pop() if kinds else AxisKind.BROADCAST
    merged = fusion.new_axis(kind, outer.extent * inner.extent, rfactor=rfactor)
    return Transform(TransformKind.MERGE, (outer, inner), (merged,))


def resize(fusion: Fusion, axis: Axis, left: Expr, right: Expr) -> Transform:
    kind = AxisKind.REDUCTION if axis.is_reduction else AxisKind.ITERATION
    resized = fusion.new_axis(kind, axis.size + left + right)
    return Transform(TransformKind.RESIZE, (axis,), (resized,), (left, right))


def swizzle(fusion: Fusion, row: Axis, column: Axis) -> Transform:
    width = column.extent.constant
    if not width or width & (width - 1) or row.is_reduction != column.is_reduction:
        raise Refusal(
            "a swizzle needs two axes of one kind, the second with a constant power of two "
            f"as its extent, which is {column.extent}"
        )
    if column.is_broadcast:
        raise Refusal("the second axis of a swizzle is a broadcast, which has no loop to swizzle")
    outputs = tuple(fusion.new_axis(axis.kind.plain, axis.extent) for axis in (row, column))
    return Transform(TransformKind.SWIZZLE, (row, column), outputs)


def align(fusion: Fusion, row: Axis, column: Axis, width: int) -> Transform:
    """Start each row early, at the last multiple of `width` elements in row-major order."""
    if row.is_reduction and not column.is_reduction:
        raise Refusal("columns cannot be aligned by rows that are reduced: rfactor the rows first")
    step = gcd(width, *[coefficient for _, coefficient in column.extent.terms])
    extents = row.extent, column.extent + (width - step)
    outputs = tuple(map(fusion.new_axis, (row.kind.plain, column.kind.plain), extents))
    return Transform(TransformKind.ALIGN, (row, column), outputs, (as_expr(width),))


def reshape(
    fusion: Fusion, old: Sequence[Expr], new: Sequence[Expr]
) -> tuple[Domain, Domain, tuple[Transform, ...]]:
    """The root domain, logical domain and transforms of a row-major reshape.

    Neither shape is empty. Each run of axes that changes is flattened, then split.
    """
    root: list[Axis] = []
    logical: list[Axis] = []
    transforms: list[Transform] = []

    def axis_of(extent: Expr, rfactor: bool = True) -> Axis:
        return fusion.new_axis(AxisKind.ITERATION, extent, rfactor=rfactor)

    for before, after in _matching_runs(list(old), list(new)):
        axes = [axis_of(extent, before != after) for extent in before]
        root += axes
        flat = axes[0]
        for axis in axes[1:]:
            transforms.append(merge(fusion, flat, axis, rfactor=True))
            flat = transforms[-1].outputs[0]
        for position, extent in enumerate(after[:-1]):
            parts = axis_of(extent), axis_of(product(after[position + 1 :]))
            transforms.append(Transform(TransformKind.OUTER_SPLIT, (flat,), parts, (extent,)))
            logical.append(parts[0])
            flat = parts[1]
        if flat.extent != after[-1]:  # equal only by a condition on the sizes
            renamed = axis_of(after[-1])
            if len(axes) > 1:
                transforms[-1] = Transform(TransformKind.MERGE, transforms[-1].inputs, (renamed,))
            else:
                root[-1] = renamed
            flat = renamed
        logical.append(flat)
    return tuple(root), tuple(logical), tuple(transforms)


def _matching_runs(old: list[Expr], new: list[Expr]) -> list[tuple[list[Expr], list[Expr]]]:
    """Both shapes cut into the shortest runs that are known to hold equally many elements."""
    ends: list[list[tuple[list[Expr], list[Expr]]]] = [[], []]
    for found, step in zip(ends, (1, -1), strict=True):
        old, new = old[::step], new[::step]
        while cut := next(
            (
                (i, j)
                for i in range(1, len(old))
                for j in range(1, len(new))
                if product(old[:i]) == product(new[:j]) != 0
            ),
            None,
        ):
            found.append((old[: cut[0]][::step], new[: cut[1]][::step]))
            old, new = old[cut[0] :], new[cut[1] :]
    return [*ends[0], (old[::-1], new[::-1]), *ends[1][::-1]]
