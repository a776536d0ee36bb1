"""Reductions, and normalizations, over axes that are not contiguous.

Threads along x hold neighbouring results; threads along y, and blocks, share the reduced axis.
"""

from __future__ import annotations

from fusec.auto.context import Context, ceil_ratio, power_of_two_above
from fusec.auto.layouts import Layout, address_in, counter, follows_lanes, streams
from fusec.auto.reduction import Reduction, is_used_again
from fusec.lower.target import MAX_THREADS, VECTOR_BYTES, WARP
from fusec.symbolic import Expr, as_expr, residue

_THREADS = 256
_SHORTEST_SHARE = 16  # elements that a thread reduces, below which more blocks do not pay


class Outer(Reduction):
    keeps_elements = False

    def __init__(self, context: Context, reference: Layout, partials: Expr | None = None) -> None:
        super().__init__(context, reference, partials)
        self.choose_shape()

    def choose_shape(self) -> None:
        context, reference = self.context, self.reference
        height, width = context.estimate(self.height), context.estimate(self.width)
        largest = [] if self.is_tail else streams(context, reference.anchor)[:1]
        size = max((context.fusion[read.name].dtype.size for read in largest), default=4)
        self.vector = VECTOR_BYTES // size if context.goal.vectors and largest else 1
        if height < self.vector or not follows_lanes(
            context, reference, largest, self.vector, True
        ):
            self.vector = 1
        dense = counter("column", self.width) * self.height + counter("row", self.height)
        self.misaligned = residue(self.height, self.vector) != 0 and all(
            address_in(context, reference.view(), read) == dense for read in largest
        )

        multiprocessors = context.target.multiprocessors
        threads = self.parameter("threads", 1024 if self.is_tail else _THREADS, (256, 512, 1024))
        vectors = ceil_ratio(height + (self.vector - 1) * self.misaligned, self.vector)
        # Narrower blocks are more blocks, down to one 32-byte sector of each row.
        narrowest = max(1, 32 // (size * self.vector)) * (1 if self.is_tail else 2)
        across = min(WARP, power_of_two_above(vectors))
        stays_whole = self.is_tail or (
            is_used_again(reference.anchor) and 2 * vectors >= narrowest * multiprocessors
        )
        while stays_whole and across > narrowest and 2 * vectors < across * multiprocessors:
            across //= 2
        if WARP // 2 < vectors < WARP and not stays_whole:
            across = vectors
        down = min(threads // across, power_of_two_above(ceil_ratio(width, 4)))
        across = max(
            across,
            min(_THREADS // down, power_of_two_above(vectors)) * (down * across <= _THREADS // 2),
        )
        self.across = self.parameter("threads_across", across, (8, 16, 32, 64, 128))
        self.down = max(1, min(down, threads // self.across))

        tiles = ceil_ratio(vectors, self.across)

        def parts_for(resident: int) -> int:
            parts = min(multiprocessors * resident // tiles, width // (self.down * _SHORTEST_SHARE))
            # Rows of the input that lie a vector's lanes apart are misaligned alike.
            return parts - parts % self.vector * (self.misaligned and parts > self.vector)

        # All blocks run at once, so the fullest single wave is the fastest.
        most = max(1, MAX_THREADS // threads)
        fullest = max((most, max(1, most * 3 // 4)), key=lambda n: parts_for(n) / n)
        self.resident = self.parameter("resident", fullest, (1, 2, 3, 4, 6))
        self.parts = 1 if stays_whole else max(1, parts_for(self.resident))
        self.misaligned &= self.parts % self.vector == 0

    def add(self, layout: Layout) -> None:
        super().add(layout)
        if self.parts > 1 and layout.anchor.is_reduction:
            self.finish_in(Outer(self.context, layout, as_expr(self.parts)), layout)

    def write(self) -> None:
        streamed = max(1, len(self.streamed))
        share = ceil_ratio(self.context.estimate(self.width), self.down * self.parts)
        at_once = 16 if self.is_tail else (4 if self.vector > 1 else 8) // (1 + (self.parts > 1))
        wanted = min(max(1, at_once // streamed), share)
        unroll = self.parameter("unroll", wanted, (1, 2, 4, 8))
        for layout, loops in self.loops():
            order = [("part", self.parts), ("down", self.down)]
            for label, factor in order if self.misaligned else order[::-1]:
                loops.split("column", factor, label)
            loops.split("column", unroll, "unroll")
            if loops.name in self.unfinished:
                final, loops = loops, self.leave_to_tail(loops, ["column", "unroll", "down"])
                final.rename(part="column")
            if self.misaligned:
                loops.pair("align", "part", "row", self.vector)
            loops.split("row", self.vector, "lane")
            loops.split("row", self.across, "across")
            loops.arrange(
                row="BIDx",
                across="TIDx",
                part="BIDy",
                down="TIDy",
                column="Serial",
                unroll="Unroll",
                lane="Vectorize",
            )
            if layout.anchor.readers and loops.name == layout.anchor.name:
                loops.inline("row", "across")
            if layout is self.reference and self.parts > 1:
                if self.parameter("prefetch", 1, (0, 1)):
                    loops.step("prefetch", "column")
                self.context.step("resident-blocks", loops.name, self.resident)

    def cannot_read(self, layout: Layout) -> str:
        if self.misaligned and not layout.columns:
            return f"{layout.anchor.name} has no rows to align by"
        return super().cannot_read(layout)
