"""Reductions of short groups within a row, such as the scales of a block-wise quantization.

The threads along x share a group, and those along y take neighbouring groups of the row.
"""

from __future__ import annotations

from collections.abc import Iterator

from fusec.auto.anchors import Anchor
from fusec.auto.context import Context, power_of_two_above
from fusec.auto.layouts import Layout, layouts_of_height, reduction_layout
from fusec.auto.loops import Loops
from fusec.symbolic import Expr, floor_div
from fusec.target import MAX_THREADS, VECTOR_BYTES


def grouping_layouts(
    context: Context, anchor: Anchor, height: Expr, width: Expr
) -> Iterator[Layout]:
    """Ways to see a reduction as one of groups in rows of this shape."""
    own = reduction_layout(context, anchor)
    group = own.width.constant or 0
    is_tiled = VECTOR_BYTES <= group <= MAX_THREADS and group == power_of_two_above(group)
    if is_tiled and (width.constant or 0) > group and own.height * group == height * width:
        for layout in layouts_of_height(context, anchor, height, ()):
            if layout.rows + layout.columns == own.rows + own.columns and group_of(layout):
                yield layout


def group_of(layout: Layout) -> int:
    """The elements in each group, or 0 if this is no reduction of groups."""
    reduced = [axis for axis in layout.columns if axis.is_reduction]
    if not 0 < len(reduced) < len(layout.columns):
        return 0
    return Layout(layout.anchor, (), tuple(reduced)).width.constant or 0


def grouping_loops(context: Context, layout: Layout) -> Loops:
    """Write the steps that leave a reduction of groups with the loops row, column and within."""
    loops = reduction_layout(context, layout.anchor).loops(context)
    loops.rename(column="within")
    loops.split("row", floor_div(layout.width, group_of(layout)), "column")
    return loops
