"""Reductions, and normalizations, over axes that are not contiguous.

Threads along x hold neighbouring results; threads along y, and blocks, share the reduced axis.

Note [Phases]. If N is no multiple of a vector, an [M, N] input is seen as [M / 8, 8 * N], whose
rows are all aligned. Each result then has 8 partial results, its phases, which the tail merges.
"""

from __future__ import annotations

from fusec.auto.anchors import Anchor, Read
from fusec.auto.context import Context, ceil_ratio, power_of_two_above
from fusec.auto.layouts import Layout, address_in, alignment_of, counter, streams, widest_vector
from fusec.auto.reduction import Reduction, is_used_again, tensors_in_row
from fusec.symbolic import ONE, Expr, as_expr, ceil_div, floor_div, maximum, minimum, residue
from fusec.target import MAX_THREADS, VECTOR_BYTES, WARP

_THREADS = 256
_SECTOR_BYTES = 32
_SHORTEST_SHARE = 16  # elements that a thread reduces, below which more blocks do not pay
# The loads that a thread keeps for a second pass, and the most threads that then share a result.
_HELD_VECTORS, _HELD_SCALARS = (16, 48), (4, 8)


class Outer(Reduction):
    keeps_elements = is_inner = False

    def __init__(self, context: Context, reference: Layout, partials: Expr | None = None) -> None:
        super().__init__(context, reference, partials)
        self.choose_shape()

    def choose_shape(self) -> None:
        context, reference = self.context, self.reference
        largest = [] if self.is_tail else streams(context, reference.anchor)[:1]
        size = max((context.fusion[read.name].dtype.size for read in largest), default=4)
        lanes = VECTOR_BYTES // size if context.goal.vectors and largest else 1
        self.vector, self.phases = lanes, lanes // alignment_of(self.height, lanes)
        if not (self.phases > 1 and self._folds(largest[0]) and self._share_among_blocks(size)):
            if context.estimate(self.height) < lanes and residue(self.height, 2) != 0:
                lanes = 1
            self.vector = widest_vector(context, reference, largest, lanes, along_rows=True)
            self.phases = 1
            self._share_among_blocks(size)

    def _folds(self, largest: Read) -> bool:
        """Whether vectors can run on from one phase to the next; see Note [Phases]."""
        context, view = self.context, self.reference.view()
        dense = counter("column", self.width) * self.height + counter("row", self.height)
        # Where N is not known, a value for each row of the input would be loaded lane by lane.
        repeated = (r for each in self._neighbours for r in each.reads if r.repeated)
        is_plain = self.height.constant is not None or not any(repeated)
        return is_plain and address_in(context, view, largest) == dense

    def _share_among_blocks(self, size: int) -> bool:
        """Choose the block and the grid. Return whether the GPU has room for the phases."""
        context, multiprocessors = self.context, self.context.target.multiprocessors
        vectors = ceil_ratio(context.estimate(self.height) * self.phases, self.vector)
        width = ceil_ratio(context.estimate(self.width), self.phases)

        # Results that this kernel uses stay within a block. Narrower blocks are then more blocks,
        # down to a sector or two of each row.
        narrowest = max(1, _SECTOR_BYTES // (size * self.vector)) * (1 if self.is_tail else 2)
        enough = 2 * vectors >= narrowest * multiprocessors * self.phases
        stays_whole = self.is_tail or (is_used_again(self.reference.anchor) and enough)
        across = min(WARP, power_of_two_above(vectors) if vectors <= WARP // 2 else vectors)
        while stays_whole and across > narrowest and 2 * vectors < across * multiprocessors:
            across = power_of_two_above(across) // 2
        few_blocks = stays_whole and (self.is_tail or vectors <= 2 * across * multiprocessors)
        threads = self.parameter(
            "threads", MAX_THREADS if few_blocks else _THREADS, (256, 512, 1024)
        )
        at_once = 8 if self.vector == 1 and not self.is_tail else 4
        down = min(threads // across, power_of_two_above(ceil_ratio(width, at_once)))
        if 2 * down * across <= _THREADS:  # too little to reduce for so many threads
            across = max(across, min(_THREADS // down, power_of_two_above(vectors)))
        holders = self._holders(width) if stays_whole and not self.is_tail else 0
        self.is_persistent = bool(holders)
        if holders:  # small blocks, so that some load while others compute
            down, threads = holders, MAX_THREADS
            across = max(narrowest, power_of_two_above(ceil_ratio(_THREADS // 3, down)))
        self.across = self.parameter("threads_across", across, (8, 16, 32, 64, 128))
        self.down = max(1, min(down, threads // self.across))
        share = self.down * _SHORTEST_SHARE

        def parts_for(resident: int) -> int:
            room = multiprocessors * resident // ceil_ratio(vectors, self.across)
            return min(room, width // share)

        # All blocks run at once, so the fullest single wave is the fastest.
        most = max(1, MAX_THREADS // threads // (2 if self.has_wide_state else 1))
        fewer = max(1, most * 3 // 4)
        if self.phases > 1 and not all(anchor.is_reduction for anchor in self._neighbours):
            most = fewer  # stores that straddle cache lines suffer from more blocks
        fullest = max((most, fewer), key=lambda n: parts_for(n) / n)
        self.resident = 0 if stays_whole else self.parameter("resident", fullest, (1, 2, 3, 4, 6))
        self.parts = max(1, parts_for(self.resident))
        self.grid = as_expr(self.parts)
        if self.has_tail and self.height.constant is None and self.width.constant is None:
            # The hints may be far off, so the launch makes the same choice from the real sizes.
            blocks = maximum(ceil_div(self.height * self.phases, self.vector * self.across), ONE)
            room = floor_div(as_expr(multiprocessors * self.resident), blocks)
            self.grid = maximum(minimum(room, floor_div(self.width, share * self.phases)), ONE)
        return parts_for(self.resident) > 0

    def _holders(self, width: int) -> int:
        """How many threads can keep a result's elements in registers; 0 if it takes too many."""
        context = self.context
        held, most = _HELD_VECTORS if self.vector > 1 else _HELD_SCALARS
        holders = ceil_ratio(width, max(1, held // tensors_in_row(context, self.reference.anchor)))
        bounded = self.width.constant is not None or not context.goal.any_size
        return holders if bounded and holders <= most else 0

    @property
    def has_tail(self) -> bool:
        return self.parts * self.phases > 1

    @property
    def _neighbours(self) -> list[Anchor]:
        """The anchors that read what the reference does, and so are likely to join it."""
        loaded = self.reference.anchor.reads[:1]
        return [each.anchor for read in loaded for each in self.context.graph.reads[read.name]]

    @property
    def has_wide_state(self) -> bool:
        """Whether a state has several parts: more registers, and a merge that is paid per tile."""
        return any(len(anchor.op.results) > 1 for anchor in self._neighbours)

    def add(self, layout: Layout) -> None:
        super().add(layout)
        if self.has_tail and layout.anchor.is_reduction:
            self.finish_in(Outer(self.context, layout, self.grid * self.phases), layout)

    def write(self) -> None:
        wide = self.has_wide_state
        share = ceil_ratio(self.context.estimate(self.width), self.down * self.parts * self.phases)
        prefetch = self.has_tail and self.parameter("prefetch", not wide, (0, 1))
        at_once = 16 if self.is_tail else 8 if self.vector == 1 else 4
        at_once = at_once // 2 if prefetch else at_once * (1 + (wide and self.has_tail))
        wanted = min(max(1, at_once // max(1, len(self.streamed))), share)
        unroll = share if self.is_persistent else self.parameter("unroll", wanted, (1, 2, 4, 8))
        for layout, loops in self.loops():
            if self.is_persistent and layout.width == self.width and self.width.constant is None:
                loops.step("resize", "column", 0, self.down * unroll - self.width)
            loops.split("column", self.phases, "phase")
            loops.split("column", self.down, "down")
            loops.split("column", self.grid, "part")
            loops.split("column", unroll, "unroll")
            if loops.name in self.unfinished:
                final, loops = loops, self.leave_to_tail(loops, ["column", "unroll", "down"])
                final.merge(["part", "phase"], "column")
            loops.merge(["phase", "row"], "row")
            loops.split("row", self.vector, "lane")
            loops.split("row", self.across, "across")
            loops.arrange(
                row="BIDx",
                across="TIDx",
                part="BIDy",
                down="TIDy",
                column="Serial",
                unroll="Unswitch" if wide and self.phases > 1 else "Unroll",
                lane="Vectorize",
            )
            if layout.anchor.readers and loops.name == layout.anchor.name:
                loops.inline("row", "across")
            if layout is self.reference and self.has_tail:
                if prefetch:
                    loops.step("prefetch", "column")
                self.context.step("resident-blocks", loops.name, self.resident)

    def refuses(self, layout: Layout) -> str:
        if self.phases > 1 and not layout.columns:
            return f"{layout.anchor.name} has only one row, and this kernel takes them in groups"
        return super().refuses(layout)
