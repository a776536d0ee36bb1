"""Reductions across rows, made by the kernel that works along those rows.

A fixed grid walks the rows, so that each thread keeps its columns' sums in registers. Where the
sums keep some of the rows' axes, as a gradient for each sample or head does, a thread meets only
rows that agree in those.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import dropwhile, takewhile
from typing import TYPE_CHECKING, NamedTuple

from fusec.auto.anchors import Anchor
from fusec.auto.context import Context
from fusec.auto.layouts import Layout, axis_loops, labels_of, layouts_of_height, reduction_layout
from fusec.auto.loops import Loops
from fusec.auto.row_tiling import Tiling
from fusec.ir.axes import Axis
from fusec.symbolic import Expr, as_expr, floor_div, maximum, minimum, product

if TYPE_CHECKING:
    from fusec.auto.inner import Inner

FEWEST_TURNS = 16  # rows for a thread, below which partial sums cost much of the pass they save
_WAVES = 8  # where one wave of blocks cannot be nearly full, so many hide an uneven end


class Walk(NamedTuple):
    """The rows as three extents, outermost first."""

    batch: Expr
    summed: Expr
    beside: Expr

    @property
    def kept(self) -> Expr:
        return self.batch * self.beside


def sums_columns(layout: Layout) -> bool:
    return any(axis.is_reduction for axis in layout.rows)


def _parts(rows: tuple[Axis, ...]) -> tuple[list[Axis], list[Axis], list[Axis]]:
    batch = list(takewhile(lambda axis: not axis.is_reduction, rows))
    beside = list(dropwhile(lambda axis: axis.is_reduction, rows[len(batch) :]))
    return batch, list(rows[len(batch) : len(rows) - len(beside)]), beside


def walk_of(layout: Layout) -> Walk:
    return Walk(*(product(axis.extent for axis in axes) for axes in _parts(layout.rows)))


def summing_layouts(
    context: Context, anchor: Anchor, height: Expr, width: Expr
) -> Iterator[Layout]:
    """Ways to see a reduction as one across rows of this shape."""
    own = reduction_layout(context, anchor)
    if (own.width, own.height) == (height, width) and own.rows and own.columns:
        yield Layout(anchor, own.columns, own.rows)
    for layout in layouts_of_height(context, anchor, height, ()):
        if layout.columns and layout.width == width and layout.borrowed == 1:
            summed = _parts(layout.rows)[1]
            if 0 < len(summed) == len(own.columns) < len(layout.rows):
                yield layout


def shares_of(context: Context, walk: Walk, room: int) -> Expr:
    """Into how many shares the summed rows go, if the GPU works on `room` rows at once."""
    one_wave = context.estimate(walk.kept) * _WAVES <= room
    room, turns = (room, FEWEST_TURNS // 4) if one_wave else (room * _WAVES, FEWEST_TURNS)
    shares = minimum(floor_div(as_expr(room), walk.kept), floor_div(walk.summed, turns))
    return maximum(shares, as_expr(2))


def batched_loops(context: Context, layout: Layout) -> Loops:
    """Write the steps that leave a column sum with the loops batch, row, beside and column."""
    loops = axis_loops(context, layout.anchor)
    loops.reorder(*labels_of(layout.rows + layout.columns))
    labels = "batch", "row", "beside", "column"
    for label, axes in zip(labels, (*_parts(layout.rows), layout.columns), strict=True):
        loops.merge(labels_of(axes), label)
    return loops


def walk_rows(kernel: Inner, loops: Loops, tiling: Tiling, grid: Expr) -> Loops:
    """Leave the loops block, down and turn. A column sum is left to the tail from there."""
    if walk := kernel.batches:
        if loops.name not in kernel.sums:
            loops.split("row", walk.beside, "beside")
            loops.split("row", walk.batch, "batch", outer=True)
        loops.split("row", grid, "share")
        loops.rename(row="turn")
        if loops.name in kernel.sums:
            final, loops = loops, kernel.leave_to_tail(loops, ["turn"])
            final.merge(["batch", "beside", "column"], "row")
            final.rename(share="column")
        loops.merge(["batch", "share", "beside"], "block")
        loops.split("block", tiling.down, "down")
        return loops
    order = [("block", grid), ("down", as_expr(tiling.down))]
    for label, factor in order if tiling.slack else order[::-1]:
        loops.split("row", factor, label)
    loops.rename(row="turn")
    if loops.name in kernel.sums:
        final, loops = loops, kernel.leave_to_tail(loops, ["turn", "down"])
        final.rename(column="row", block="column")
    return loops
