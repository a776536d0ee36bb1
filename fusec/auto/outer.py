"""Reductions, and normalizations, over axes that are not contiguous.

Threads along x hold neighbouring results; threads along y, and blocks, share the reduced axis.
"""

from __future__ import annotations

from fusec.auto.context import Context, ceil_ratio, power_of_two_above
from fusec.auto.layouts import Layout, address_in, counter, streams, widest_vector
from fusec.auto.reduction import Reduction, is_used_again
from fusec.lower.target import MAX_THREADS, VECTOR_BYTES, WARP
from fusec.symbolic import Expr, as_expr, residue

_THREADS = 256
_SECTOR_BYTES = 32
_SHORTEST_SHARE = 16  # elements that a thread reduces, below which more blocks do not pay


class Outer(Reduction):
    keeps_elements = is_inner = False

    def __init__(self, context: Context, reference: Layout, partials: Expr | None = None) -> None:
        super().__init__(context, reference, partials)
        self.choose_shape()

    def choose_shape(self) -> None:
        context, reference = self.context, self.reference
        multiprocessors = context.target.multiprocessors
        largest = [] if self.is_tail else streams(context, reference.anchor)[:1]
        size = max((context.fusion[read.name].dtype.size for read in largest), default=4)
        lanes = VECTOR_BYTES // size if context.goal.vectors and largest else 1
        if context.estimate(self.height) < lanes and residue(self.height, 2) != 0:
            lanes = 1
        self.vector = widest_vector(context, reference, largest, lanes, along_rows=True)
        dense = counter("column", self.width) * self.height + counter("row", self.height)
        self.misaligned = residue(self.height, self.vector) != 0 and all(
            address_in(context, reference.view(), read) == dense for read in largest
        )
        height = context.estimate(self.height) + (self.vector - 1) * self.misaligned
        vectors, width = ceil_ratio(height, self.vector), context.estimate(self.width)

        # Results that this kernel uses stay within a block. Narrower blocks are then more blocks,
        # down to a sector or two of each row.
        narrowest = max(1, _SECTOR_BYTES // (size * self.vector)) * (1 if self.is_tail else 2)
        enough = 2 * vectors >= narrowest * multiprocessors
        stays_whole = self.is_tail or (is_used_again(reference.anchor) and enough)
        across = min(WARP, power_of_two_above(vectors) if vectors <= WARP // 2 else vectors)
        while stays_whole and across > narrowest and 2 * vectors < across * multiprocessors:
            across = power_of_two_above(across) // 2
        few_blocks = stays_whole and (self.is_tail or vectors <= 2 * across * multiprocessors)
        threads = self.parameter(
            "threads", MAX_THREADS if few_blocks else _THREADS, (256, 512, 1024)
        )
        down = min(threads // across, power_of_two_above(ceil_ratio(width, 4)))
        if 2 * down * across <= _THREADS:  # too little to reduce for so many threads
            across = max(across, min(_THREADS // down, power_of_two_above(vectors)))
        self.across = self.parameter("threads_across", across, (8, 16, 32, 64, 128))
        self.down = max(1, min(down, threads // self.across))

        def parts_for(resident: int) -> int:
            room = multiprocessors * resident // ceil_ratio(vectors, self.across)
            parts = min(room, width // (self.down * _SHORTEST_SHARE))
            # Rows of the input that lie a vector's lanes apart are misaligned alike.
            return parts - parts % self.vector * (self.misaligned and parts > self.vector)

        # All blocks run at once, so the fullest single wave is the fastest.
        most = max(1, MAX_THREADS // threads // (2 if self.has_wide_state else 1))
        fullest = max((most, max(1, most * 3 // 4)), key=lambda n: parts_for(n) / n)
        self.resident = 0 if stays_whole else self.parameter("resident", fullest, (1, 2, 3, 4, 6))
        self.parts = max(1, parts_for(self.resident))
        self.misaligned &= self.parts % self.vector == 0

    @property
    def has_wide_state(self) -> bool:
        """Whether a state has several parts: more registers, and a merge that is paid per tile."""
        loaded = self.reference.anchor.reads[:1]
        readers = [each.anchor for read in loaded for each in self.context.graph.reads[read.name]]
        return any(len(anchor.op.results) > 1 for anchor in readers)

    def add(self, layout: Layout) -> None:
        super().add(layout)
        if self.parts > 1 and layout.anchor.is_reduction:
            self.finish_in(Outer(self.context, layout, as_expr(self.parts)), layout)

    def write(self) -> None:
        streamed = max(1, len(self.streamed))
        share = ceil_ratio(self.context.estimate(self.width), self.down * self.parts)
        prefetch = self.parts > 1 and self.parameter("prefetch", not self.has_wide_state, (0, 1))
        at_once = 16 if self.is_tail else 8 if self.vector == 1 else 4
        at_once = (
            at_once // 2 if prefetch else at_once * (1 + (self.has_wide_state and self.parts > 1))
        )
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
                if prefetch:
                    loops.step("prefetch", "column")
                self.context.step("resident-blocks", loops.name, self.resident)

    def cannot_read(self, layout: Layout) -> str:
        if self.misaligned and not layout.columns:
            return f"{layout.anchor.name} has no rows to align by"
        return super().cannot_read(layout)
