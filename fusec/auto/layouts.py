"""An anchor seen as rows and columns, and what its reads look like from there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import gcd, inf
from typing import NamedTuple

from fusec.analysis.uses import Index
from fusec.auto.anchors import Anchor, Read
from fusec.auto.context import Context
from fusec.auto.loops import Loops
from fusec.ir.axes import Axis, flatten, unflatten
from fusec.lower.memory import address
from fusec.symbolic import (
    ONE,
    ZERO,
    Expr,
    ceil_div,
    exact_quotient,
    floor_div,
    mod,
    product,
    recombine,
    substitute,
    symbol,
)


def _extents(axes: Sequence[Axis]) -> list[Expr]:
    return [axis.extent for axis in axes]


def counter(name: str, extent: Expr) -> Expr:
    return ZERO if extent == 1 else symbol(name, limit=extent)


def alignment_of(length: Expr, lanes: int) -> int:
    """The widest vector, up to `lanes`, of which `length` is sure to be a multiple."""
    return gcd(lanes, *[coefficient for _, coefficient in length.terms])


class Layout(NamedTuple):
    """The axes that are merged into the row and into the column, outermost first."""

    anchor: Anchor
    rows: tuple[Axis, ...]
    columns: tuple[Axis, ...]
    borrowed: Expr = ONE  # a factor of the merged columns that counts as rows, as after a reshape

    @property
    def height(self) -> Expr:
        return product(_extents(self.rows)) * self.borrowed

    @property
    def width(self) -> Expr:
        return ceil_div(product(_extents(self.columns)), self.borrowed)

    def view(self, row: Expr | None = None, column: Expr | None = None) -> dict[str, Expr]:
        """The anchor's own indices at a row and a column; by default, at any."""
        row = counter("row", self.height) if row is None else row
        column = counter("column", self.width) if column is None else column
        extents = _extents(self.rows)
        if self.borrowed != 1:
            *rows, lent = unflatten(row, [*extents, self.borrowed])
            column += lent * self.width
        else:
            rows = unflatten(row, extents)
        found = zip(
            (*self.rows, *self.columns),
            (*rows, *unflatten(column, _extents(self.columns))),
            strict=True,
        )
        return {str(self.anchor.indices[axis]): index for axis, index in found}

    def locate(self, at: Index) -> tuple[Expr, Expr]:
        """The row and column of an element of the anchor; a reduced axis counts as 0."""
        known = dict(zip(self.anchor.tensor.axes, at, strict=True))
        row, column = (
            flatten([known.get(axis, ZERO) for axis in axes], _extents(axes))
            for axes in (self.rows, self.columns)
        )
        if self.borrowed == 1:
            return row, column
        lent = floor_div(column, self.width)
        return recombine(row * self.borrowed + lent), mod(column, self.width)

    def loops(self, context: Context) -> Loops:
        """Write the steps that leave the anchor with the loops "row" and "column"."""
        loops = axis_loops(context, self.anchor)
        loops.reorder(*labels_of(self.rows + self.columns))
        loops.merge(labels_of(self.columns), "column")
        loops.split("column", self.borrowed, "lent", outer=True)
        loops.merge([*labels_of(self.rows), "lent"], "row")
        return loops


def labels_of(axes: Sequence[Axis]) -> list[str]:
    return [f"axis{axis.number}" for axis in axes]


def axis_loops(context: Context, anchor: Anchor) -> Loops:
    return Loops(context, anchor.name, labels_of(anchor.tensor.loop))


def seen_from(view: dict[str, Expr], read: Read) -> Index:
    return tuple(recombine(substitute(at, view)) for at in read.at)


def address_in(context: Context, view: dict[str, Expr], read: Read) -> Expr:
    return address(context.fusion[read.name], seen_from(view, read))


def by_size(context: Context, reads: Sequence[Read]) -> list[Read]:
    """The reads of the largest tensor first."""
    return sorted(reads, key=lambda read: -context.bytes_of(context.fusion[read.name]))


def streams(context: Context, anchor: Anchor) -> list[Read]:
    """The reads that bring new data with each element, the largest first."""
    fresh = [read for read in anchor.reads if not read.repeated and any(a.varies for a in read.at)]
    return by_size(context, fresh)


def strides(context: Context, read: Read) -> dict[Axis, int]:
    """How far one step along each of its anchor's axes moves a read, at the sample sizes."""
    at = address(context.fusion[read.name], read.at)
    # A run-time stride is likely to follow the declared order; 2 says it is not known to be 1.
    origin = {each.name: 2 * (not each.varies) for each in at.symbols} | context.sample
    start = at.evaluate(origin)
    return {
        axis: abs(at.evaluate(origin | {str(index): 1}) - start)
        for axis, index in read.anchor.indices.items()
    }


def memory_order(context: Context, anchor: Anchor) -> tuple[Axis, ...]:
    """The anchor's axes, outermost first, in the tensor that it moves most of."""
    if not anchor.is_reduction:
        order = anchor.tensor.scatter_loop or anchor.tensor.memory_order
        return tuple(axis for axis in order if axis in anchor.indices)
    if anchor.name not in context.memory_orders:
        largest = [r for r in streams(context, anchor) if not context.fusion[r.name].strided]
        steps = strides(context, largest[0]) if largest else {}
        found = sorted(anchor.indices, key=lambda axis: -(steps.get(axis) or inf))
        context.memory_orders[anchor.name] = tuple(found)
    return context.memory_orders[anchor.name]


def reads_turned(context: Context, anchor: Anchor) -> bool:
    """Whether what the anchor reads most of is contiguous along another axis than it is."""
    order = memory_order(context, anchor)
    found = (strides(context, read) for read in streams(context, anchor)[:1] if order)
    return any(steps[order[-1]] > 1 and 1 in steps.values() for steps in found)


def reduces_innermost(context: Context, anchor: Anchor) -> bool:
    order = memory_order(context, anchor)
    return not order or order[-1].is_reduction


def reduction_layout(context: Context, anchor: Anchor) -> Layout:
    """A row for each result, a column for each element that goes into it."""
    order = memory_order(context, anchor)
    kept = tuple(axis for axis in order if not axis.is_reduction)
    return Layout(anchor, kept, tuple(axis for axis in order if axis.is_reduction))


def layouts_of_height(
    context: Context, anchor: Anchor, height: Expr, rows: Sequence[Expr]
) -> Iterator[Layout]:
    """Ways to give a pointwise anchor `height` rows. `rows` are what it needs its row to be."""
    order = memory_order(context, anchor)
    choices = []
    for row in rows:
        used = [axis for axis in order if anchor.indices[axis].names <= row.names]
        sample = dict.fromkeys(row.names, 0) | context.sample
        choices.append(
            sorted(used, key=lambda a: -row.evaluate(sample | {str(anchor.indices[a]): 1}))
        )
    choices += [list(order[:count]) for count in range(len(order) + 1)]
    choices += [list(order[count:]) for count in range(1, len(order))]
    for chosen in dict.fromkeys(map(tuple, choices)):
        if product(_extents(chosen)) == height:
            yield Layout(anchor, chosen, tuple(axis for axis in order if axis not in chosen))
    for count in reversed(range(len(order))):
        borrowed = exact_quotient(height, product(_extents(order[:count])))
        if borrowed is not None and borrowed != 1 and borrowed.range[0] > 0:
            yield Layout(anchor, order[:count], order[count:], borrowed)
            return


def follows_lanes(
    context: Context, layout: Layout, reads: Sequence[Read], lanes: int, along_rows: bool = False
) -> bool:
    """Whether each read is consecutive, or the same, across the lanes of a vector."""
    extent = layout.height if along_rows else layout.width
    lane = symbol("lane", limit=ONE * lanes)
    position = symbol("vector", limit=ceil_div(extent, lanes)) * lanes + lane
    view = layout.view(row=position) if along_rows else layout.view(column=position)
    found = (address_in(context, view, read) for read in reads)
    return all("lane" not in at.names or "lane" not in (at - lane).names for at in found)


def widest_vector(
    context: Context, layout: Layout, reads: Sequence[Read], lanes: int, along_rows: bool = False
) -> int:
    """The most lanes, up to `lanes`, that `follows_lanes` and the extent allow."""
    extent = context.estimate(layout.height if along_rows else layout.width)
    while lanes > 1 and (
        lanes >= 2 * extent or not follows_lanes(context, layout, reads, lanes, along_rows)
    ):
        lanes //= 2
    return lanes
