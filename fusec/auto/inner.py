"""Reductions and normalizations along contiguous rows, and column sums in the same pass.

A row is shared by part of a warp, a block, or a cluster of blocks. If its results are used along
it again, it stays in those threads' registers; one too long for that is read twice.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd, log2

from fusec.auto.anchors import Anchor
from fusec.auto.context import Context, ceil_ratio, power_of_two_above
from fusec.auto.layouts import Layout, address_in, counter, follows_lanes, reduction_layout, streams
from fusec.auto.loops import Loops
from fusec.auto.outer import Outer
from fusec.auto.reduction import Reduction, is_used_again
from fusec.lower.target import MAX_THREADS, VECTOR_BYTES, WARP
from fusec.symbolic import Expr, as_expr, residue

_MOST_VECTORS = 8  # that a thread holds at once, over all the tensors that it loads
_BLOCK_VECTORS = 2048  # a row of more is spread over a cluster, where there are clusters
_COLUMN_VECTORS = 1024  # the longest row whose column sums fit in a block's registers
_PORTABLE_CLUSTER = 8


class Inner(Reduction):
    def __init__(self, context: Context, reference: Layout, partials: Expr | None = None) -> None:
        super().__init__(context, reference, partials)
        target, rows = context.target, context.estimate(self.height)
        self.largest = [] if self.is_tail else streams(context, reference.anchor)
        self.sums: list[str] = []  # members that reduce across rows
        size = max((context.fusion[read.name].dtype.size for read in self.largest), default=4)
        vectors = ceil_ratio(context.estimate(self.width) * size, VECTOR_BYTES)
        loaded = vectors * max(1, len(self.largest))
        bounded = self.width.constant is not None or not context.goal.any_size
        again = not self.is_tail and is_used_again(reference.anchor)

        most = min(target.max_cluster, _PORTABLE_CLUSTER)
        self.keeps_elements = (bounded and loaded <= most * MAX_THREADS * _MOST_VECTORS // 2) or (
            bounded and loaded <= MAX_THREADS * _MOST_VECTORS
        )
        self.cluster = 1
        few_rows = rows < target.multiprocessors * 4 and vectors > 4 * MAX_THREADS
        if again and self.keeps_elements:
            self.cluster = min(most, power_of_two_above(ceil_ratio(loaded, _BLOCK_VECTORS)))
        elif (
            again
            and rows * target.max_cluster * 2 >= target.multiprocessors
            and bounded
            and not context.tuning.get("split")
        ):
            self.cluster = target.max_cluster
        elif few_rows and not self.is_tail and (not again or rows < target.multiprocessors):
            blocks = target.multiprocessors * self.parameter("waves", 8, (4, 8, 16))
            self.parts = max(1, min(ceil_ratio(blocks, rows), vectors // MAX_THREADS))
        if again and target.max_cluster > 1 and self.parts == 1:
            sizes = [n for n in (1, 2, 4, 8, 16) if n <= target.max_cluster and n <= vectors]
            self.cluster = self.parameter("cluster", self.cluster, sizes)
        if not again:
            self.keeps_elements &= self.parts == 1 and loaded <= _BLOCK_VECTORS

    def layouts(self, anchor: Anchor) -> Iterator[Layout]:
        yield from super().layouts(anchor)
        if anchor.is_reduction:
            own = reduction_layout(self.context, anchor)
            if (own.width, own.height) == (self.height, self.width) and own.rows and own.columns:
                yield Layout(anchor, own.columns, own.rows)

    def refuses(self, layout: Layout) -> str:
        context, name = self.context, layout.anchor.name
        if _sums_columns(layout):
            vectors = ceil_ratio(context.estimate(self.width), max(4, self.lanes()))
            if (
                self.is_tail
                or not self.keeps_elements
                or self.cluster > 1
                or vectors > _COLUMN_VECTORS
            ):
                return f"a row is too long for a block to keep the column sums of {name}"
            return ""
        scattered = layout.columns[-1:] != layout.anchor.tensor.memory_order[-1:]
        if layout.columns and not layout.anchor.is_reduction and scattered and layout.rows:
            order = [a for a in layout.anchor.tensor.memory_order if a in layout.anchor.indices]
            if order[-1] in layout.rows and context.estimate(order[-1].extent) >= 16:
                return f"{name} is stored across these rows, not along them"
        return super().refuses(layout)

    def add(self, layout: Layout) -> None:
        super().add(layout)
        anchor = layout.anchor
        if _sums_columns(layout):
            self.sums.append(anchor.name)
            turned = Layout(anchor, layout.columns, layout.rows)
            blocks = as_expr(2 * self.context.target.multiprocessors)
            self.finish_in(Outer(self.context, turned, blocks), turned)
        elif self.parts > 1 and anchor.is_reduction:
            self.finish_in(Inner(self.context, layout, as_expr(self.parts)), layout)

    def write(self) -> None:
        context, target = self.context, self.context.target
        lanes = self.lanes() if not self.is_tail else 1
        if not follows_lanes(context, self.reference, self.largest[:1], lanes):
            lanes = 1
        lanes = min(lanes, power_of_two_above(context.estimate(self.width)))
        dense = counter("row", self.height) * self.width + counter("column", self.width)
        view = self.reference.view()
        aligning = (
            bool(self.reference.rows)
            and residue(self.width, lanes) != 0
            and any(address_in(context, view, read) == dense for read in self.largest)
        )
        slack = lanes - _alignment_step(self.width, lanes) if aligning else 0
        vectors = ceil_ratio(context.estimate(self.width) + slack, lanes)
        persistent = self.keeps_elements and (self.passes_within or bool(self.sums))
        across, unroll = self._share(
            ceil_ratio(vectors, self.cluster * self.parts), lanes, persistent
        )
        whole_row = self.cluster * unroll * across * lanes
        down = self.parameter("rows", max(1, (256 if self.sums else 128) // across), (1, 2, 4, 8))
        down = max(1, min(down, MAX_THREADS // across))
        down = min(down, max(WARP // across, power_of_two_above(context.estimate(self.height))))

        blocks = 0
        resident = self.parameter("resident", 0, (0, 1, 2, 3, 4, 6, 8))
        if self.sums:
            held = unroll * (lanes * (len(self.sums) + 2) + 8 * len(self.streamed))
            fit = max(1, target.registers // (across * down * (held + 32)))
            resident = self.parameter(
                "resident", min(fit, 2048 // (across * down), 32), (1, 2, 3, 4, 6)
            )
            needed = ceil_ratio(context.estimate(self.height), down)
            step = lanes if aligning else 1  # rows this far apart are misaligned alike
            blocks = max(2, step, min(target.multiprocessors * resident, needed) // step * step)
            assert isinstance(self.tail, Outer)
            self.tail.width = as_expr(blocks)
            self.tail.choose_shape()

        for layout, loops in self.loops():
            same_width = layout.width == self.width
            anchor = layout.anchor
            if self.sums:
                loops = self._take_turns(loops, blocks, down, aligning)
            else:
                loops.rename(row="block")
            if aligning and same_width:
                loops.pair("align", "block", "column", lanes)
            if persistent and same_width and self.width.constant is None:
                loops.step("resize", "column", 0, whole_row - slack - self.width)
            loops.split("column", lanes, "lane")
            loops.split("column", across, "across")
            if persistent and same_width:
                loops.split("column", self.cluster, "part", outer=True)
                loops.rename(column="unroll")
            else:
                loops.split("column", unroll, "unroll")
                loops.split("column", self.cluster * self.parts, "part")
            if self.parts > 1 and anchor.is_reduction:
                final, loops = (
                    loops,
                    self.leave_to_tail(loops, ["column", "unroll", "across", "lane"]),
                )
                final.rename(block="row", part="column")
            if not self.sums:
                loops.split("block", down, "down")
            loops.arrange(
                block="BIDx",
                down="TIDy",
                turn="Serial",
                part="BIDy",
                across="TIDx",
                column="Serial",
                unroll="Unroll",
                lane="Vectorize",
            )
            if self.cluster > 1:
                loops.step("cluster", "part")
            if anchor.readers and loops.name == anchor.name:
                loops.inline("block", "down", "turn")
            if layout is self.reference and self.parameter("prefetch", bool(self.sums), (0, 1)):
                loops.step("prefetch", "turn" if self.sums else "column")
            if layout is self.reference and resident:
                context.step("resident-blocks", loops.name, resident)

    def _take_turns(self, loops: Loops, blocks: int, down: int, aligning: bool) -> Loops:
        """A fixed grid walks the rows, so that each thread keeps its columns' sums in registers."""
        order = [("block", blocks), ("down", down)]
        for label, factor in order if aligning else order[::-1]:
            loops.split("row", factor, label)
        loops.rename(row="turn")
        if loops.name not in self.sums:
            return loops
        partial = self.leave_to_tail(loops, ["turn", "down"])
        loops.rename(column="row", block="column")
        return partial

    def _share(self, vectors: int, lanes: int, persistent: bool) -> tuple[int, int]:
        """The threads that share `vectors` of a row, and how many each loads at once."""
        context = self.context
        tensors = max(1, len(self.streamed))
        wanted = max(1, (4 if lanes > 1 else 8) // tensors)
        if context.estimate(self.height) * vectors < context.target.multiprocessors * 1024:
            wanted = 1  # too little work to fill the GPU, so use every thread there is

        def threads_for(unroll: int) -> int:
            threads = ceil_ratio(vectors, unroll)
            return (
                power_of_two_above(threads) if threads < WARP else ceil_ratio(threads, WARP) * WARP
            )

        def cost(unroll: int) -> float:
            idle = threads_for(unroll) * unroll / vectors
            return idle + 0.1 * abs(log2(unroll / wanted)) + 0.15 * (threads_for(unroll) > 512)

        if not persistent and threads_for(wanted) > 256:
            across = self.parameter(
                "threads", 512 if self.cluster > 1 else 256, (128, 256, 512, 1024)
            )
            return across, self.parameter("unroll", max(2, 4 // tensors), (1, 2, 4, 8))
        least = ceil_ratio(vectors, MAX_THREADS)
        possible = range(least, max(least, 2 * wanted) + 1)
        unroll = max(least, self.parameter("unroll", min(possible, key=cost), (1, 2, 3, 4, 6, 8)))
        return threads_for(unroll), unroll


def _sums_columns(layout: Layout) -> bool:
    return any(axis.is_reduction for axis in layout.rows)


def _alignment_step(width: Expr, lanes: int) -> int:
    return gcd(lanes, *[coefficient for _, coefficient in width.terms])
