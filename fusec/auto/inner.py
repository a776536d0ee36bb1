"""Reductions and normalizations along contiguous rows, and column sums in the same pass.

A row is shared by part of a warp, a block, or a cluster of blocks. If its results are used along
it again, it stays in those threads' registers; one too long for that is read twice.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd, log2
from typing import NamedTuple

from fusec.auto.anchors import Anchor
from fusec.auto.column_sums import (
    FEWEST_TURNS,
    Walk,
    batched_loops,
    shares_of,
    summing_layouts,
    sums_columns,
    walk_of,
)
from fusec.auto.context import Context, ceil_ratio, power_of_two_above
from fusec.auto.groups import group_of, grouping_layouts, grouping_loops
from fusec.auto.layouts import (
    Layout,
    address_in,
    counter,
    seen_from,
    streams,
    widest_vector,
)
from fusec.auto.loops import Loops
from fusec.auto.outer import Outer
from fusec.auto.reduction import Reduction, is_used_again
from fusec.lower.target import MAX_THREADS, VECTOR_BYTES, WARP
from fusec.symbolic import ZERO, Expr, as_expr, floor_div, residue

# Lengths of rows, in 16-byte vectors summed over the tensors that are loaded.
_FULL_BLOCK = 8192  # the most that a block's registers hold
_HALF_BLOCK = 5120  # the most for which two blocks share an SM, so one loads while one computes
_RAGGED_BLOCK = 3200  # the same, where a row's ends take registers too
_CLUSTER_BLOCK = 2048  # what each block of a cluster should hold
_LONG_ROW = 1024
_SHORT_ROW = 48
_COLUMN_SUMS = 1024  # of one tensor: the longest row whose column sums fit in registers too

_PORTABLE_CLUSTER = 8
_DEEPEST_BLOCK = 64  # threads along z
_WORKING_REGISTERS = 24  # what a thread needs beside the data that it holds
_ROOMY = 72  # registers of a thread
_VECTOR_REGISTERS = VECTOR_BYTES // 4


class Tiling(NamedTuple):
    lanes: int
    slack: int  # elements by which aligning a row lengthens it
    across: int  # threads that share a row
    down: int  # rows in a block
    unroll: int
    persistent: bool  # the whole row is one tile


class Inner(Reduction):
    is_inner = True

    def __init__(self, context: Context, reference: Layout, partials: Expr | None = None) -> None:
        super().__init__(context, reference, partials)
        target, rows = context.target, context.estimate(self.height)
        self.largest = [] if self.is_tail else streams(context, reference.anchor)
        self.sums: list[str] = []  # members that reduce across rows
        self.walk: Walk | None = None  # the rows as those see them
        self.group = 0  # elements, if members reduce groups within a row
        size = max((context.fusion[read.name].dtype.size for read in self.largest), default=4)
        self.widest = 1 if self.is_tail or not context.goal.vectors else VECTOR_BYTES // size
        self.widest = widest_vector(context, reference, self.largest[:1], self.widest)
        vectors = ceil_ratio(context.estimate(self.width), self.widest)
        loaded = vectors * (1 if self.is_tail else _tensors_in_row(context, reference.anchor))
        bounded = self.width.constant is not None or not context.goal.any_size
        again = not self.is_tail and is_used_again(reference.anchor)

        self.cluster, most = 1, target.max_cluster
        dense = counter("row", self.height) * self.width + counter("column", self.width)
        self.dense = any(address_in(context, reference.view(), r) == dense for r in self.largest)
        if not again:
            room = _CLUSTER_BLOCK
        elif not self.dense or self.widest * size < VECTOR_BYTES:
            room = _HALF_BLOCK  # each load needs registers for its address too
        else:
            room = max(most * _HALF_BLOCK, _FULL_BLOCK)
        self.keeps_elements = bounded and loaded <= room
        # A few long rows, each on one block or cluster, would leave most of the GPU idle.
        busy = 2 * rows * most if again else rows // 4
        starved = vectors > 4 * _LONG_ROW and busy < target.multiprocessors
        if starved and not self.is_tail and not (again and self.keeps_elements):
            blocks = target.multiprocessors * self.parameter("waves", 8, (4, 8, 16))
            self.parts = max(1, min(ceil_ratio(blocks, rows), vectors // _LONG_ROW))
        elif again and bounded and most > 1 and loaded > _LONG_ROW:
            if not self.keeps_elements:
                # So many blocks share a row that the rows in progress fit in half of L2.
                in_progress = 2 * target.multiprocessors * loaded * self.widest * size
                spread = max(in_progress // (target.l2_bytes // 2), target.multiprocessors // rows)
                self.cluster = min(most, power_of_two_above(max(2, spread)))
            elif loaded > _HALF_BLOCK:
                spread = power_of_two_above(ceil_ratio(loaded, _CLUSTER_BLOCK))
                self.cluster = min(spread, most if loaded > _PORTABLE_CLUSTER * _HALF_BLOCK else 8)
            elif loaded > _RAGGED_BLOCK and self.is_ragged(self.widest):
                self.cluster = 2
            sizes = [n for n in (1, 2, 4, 8, 16) if n <= most]
            self.cluster = self.parameter("cluster", self.cluster, sizes)
            self.keeps_elements &= loaded <= self.cluster * _FULL_BLOCK

    def is_ragged(self, lanes: int) -> bool:
        """Whether rows may end inside a vector."""
        return residue(self.width, lanes) != 0

    def layouts(self, anchor: Anchor) -> Iterator[Layout]:
        yield from super().layouts(anchor)
        if anchor.is_reduction:
            yield from summing_layouts(self.context, anchor, self.height, self.width)
            yield from grouping_layouts(self.context, anchor, self.height, self.width)

    def refuses(self, layout: Layout) -> str:
        context, anchor = self.context, layout.anchor
        if sums_columns(layout):
            return self._refuses_sums(anchor.name, walk_of(layout))
        if group := group_of(layout):
            if not self._holds_rows:
                return f"a row is too long for registers to keep the groups of {anchor.name}"
            differs = self.group not in (0, group)
            return f"{anchor.name} reduces other groups than this kernel does" if differs else ""
        stored = [axis for axis in anchor.tensor.memory_order if axis in anchor.indices]
        turned = layout.columns and not anchor.is_reduction and stored[-1] in layout.rows
        if turned and context.estimate(stored[-1].extent) >= WARP // 2:
            return f"{anchor.name} is stored across these rows, not along them"
        return super().refuses(layout)

    @property
    def _holds_rows(self) -> bool:
        return self.keeps_elements and self.parts == 1 and not self.is_tail

    def _refuses_sums(self, name: str, walk: Walk) -> str:
        most = min(self.context.target.max_cluster, _PORTABLE_CLUSTER)
        if not self._holds_rows or self._blocks_for_sums() > most:
            return f"a row is too long for registers to keep the column sums of {name}"
        if self.walk not in (None, walk):
            return f"{name} sums other rows than {self.sums[0]}"
        if walk.kept != 1 and self.is_ragged(self.widest):
            return f"the rows that {name} sums are not aligned alike"
        if walk.kept != 1 and self.context.estimate(walk.summed) < 2 * FEWEST_TURNS:
            return f"{name} sums too few rows for partial sums to pay"
        return ""

    def cannot_read(self, layout: Layout) -> str:
        view, own = layout.view(), counter("column", layout.width)
        for name, read in self.reads_of_members(layout.anchor):
            if group := group_of(self.members[name]):
                held = {self.width: floor_div(own, group), floor_div(self.width, group): own}
                first = self.members[name].locate(seen_from(view, read))[1]
                if layout.width not in held or first != held[layout.width] * group:
                    return f"{layout.anchor.name} reads groups of {name} that other threads reduce"
        return super().cannot_read(layout)

    def _blocks_for_sums(self) -> int:
        vectors = ceil_ratio(self.context.estimate(self.width), max(2, self.lanes()))
        # Two blocks with half a row each leave half as many partial sums as two with whole rows.
        halves = vectors >= _COLUMN_SUMS // 2 and not self.is_ragged(self.lanes())
        fewest = min(1 + halves, self.context.target.max_cluster)
        return max(self.cluster, fewest, power_of_two_above(ceil_ratio(vectors, _COLUMN_SUMS)))

    def add(self, layout: Layout) -> None:
        super().add(layout)
        anchor = layout.anchor
        self.group = self.group or group_of(layout)
        if sums_columns(layout):
            self.sums.append(anchor.name)
            self.walk = walk_of(layout)
            if (blocks := self._blocks_for_sums()) > 1:
                self.cluster = self.parameter("cluster", blocks, (2, 4, 8))
            summed = tuple(axis for axis in layout.rows if axis.is_reduction)
            kept = tuple(axis for axis in layout.rows + layout.columns if axis not in summed)
            turned = Layout(anchor, kept, summed)
            partials = as_expr(2 * self.context.target.multiprocessors)  # until `write` knows
            self.finish_in(Outer(self.context, turned, partials), turned)
        elif self.parts > 1 and anchor.is_reduction:
            self.finish_in(Inner(self.context, layout, as_expr(self.parts)), layout)

    def write(self) -> None:
        tiling = self._tiling()
        resident = self.parameter("resident", self._resident_blocks(tiling), (0, 1, 2, 3, 4, 6, 8))
        grid = self._fixed_grid(tiling, max(1, resident)) if self.sums else ZERO
        for layout, given in self.loops():
            loops = self._tile(layout, given, tiling, grid)
            if layout is self.reference and self.sums and self.parameter("prefetch", 1, (0, 1)):
                loops.step("prefetch", "turn")
            if layout is self.reference and resident:
                self.context.step("resident-blocks", loops.name, resident)

    @property
    def _batches(self) -> Walk | None:
        return self.walk if self.walk and self.walk.kept != 1 else None

    def first_loops(self, layout: Layout) -> Loops:
        if sums_columns(layout) and self._batches:
            return batched_loops(self.context, layout)
        return (
            grouping_loops(self.context, layout) if group_of(layout) else layout.loops(self.context)
        )

    def _walk_rows(self, loops: Loops, tiling: Tiling, grid: Expr) -> Loops:
        """Leave the loops block, down and turn. A column sum is left to the tail from there."""
        if walk := self._batches:
            if loops.name not in self.sums:
                loops.split("row", walk.beside, "beside")
                loops.split("row", walk.batch, "batch", outer=True)
            loops.split("row", grid, "share")
            loops.rename(row="turn")
            if loops.name in self.sums:
                final, loops = loops, self.leave_to_tail(loops, ["turn"])
                final.merge(["batch", "beside", "column"], "row")
                final.rename(share="column")
            loops.merge(["batch", "share", "beside"], "block")
            loops.split("block", tiling.down, "down")
            return loops
        order = [("block", grid), ("down", as_expr(tiling.down))]
        for label, factor in order if tiling.slack else order[::-1]:
            loops.split("row", factor, label)
        loops.rename(row="turn")
        if loops.name in self.sums:
            final, loops = loops, self.leave_to_tail(loops, ["turn", "down"])
            final.rename(column="row", block="column")
        return loops

    def _tile(self, layout: Layout, loops: Loops, tiling: Tiling, grid: Expr) -> Loops:
        """Write one member's steps; return the loops that run in this kernel."""
        lanes, slack, across, down, unroll, persistent = tiling
        anchor, same_width = layout.anchor, layout.width == self.width
        if self.sums:
            loops = self._walk_rows(loops, tiling, grid)
        loops.rename(row="block")
        if slack and same_width:
            loops.pair("align", "block", "column", lanes)
        if persistent and same_width and self.width.constant is None:
            whole_row = self.cluster * unroll * across * lanes
            loops.step("resize", "column", 0, whole_row - slack - self.width)
        by_groups = self.group and (group_of(layout) or layout.width * self.group == self.width)
        if by_groups:
            loops.split("within", lanes, "lane")
            loops.split("column", across * lanes // self.group, "across")
        else:
            loops.split("column", lanes, "lane")
            loops.split("column", across, "across")
            if self.group:
                loops.split("across", self.group // lanes, "within")
        if persistent and (same_width or by_groups):
            loops.split("column", self.cluster, "part", outer=True)
            loops.rename(column="unroll")
        else:
            loops.split("column", unroll, "unroll")
            loops.split("column", self.cluster * self.parts, "part")
        if self.parts > 1 and anchor.is_reduction:
            final = loops
            loops = self.leave_to_tail(final, ["column", "unroll", "across", "lane"])
            final.rename(block="row", part="column")
        if not self.sums:
            loops.split("block", down, "down")
        # In a long row few warps meet an end, so a path that tests no lane is worth its code.
        is_long = not persistent and self.context.estimate(self.width) >= _LONG_ROW * lanes // 2
        loops.arrange(
            block="BIDx",
            down="TIDz" if self.group else "TIDy",
            turn="Serial",
            part="BIDy",
            across="TIDy" if self.group else "TIDx",
            within="TIDx",
            column="Serial",
            unroll="Unswitch" if self.parameter("unswitch", int(is_long), (0, 1)) else "Unroll",
            lane="Vectorize",
        )
        if self.cluster > 1:
            loops.step("cluster", "part")
        if anchor.readers and loops.name == anchor.name:
            loops.inline("block", "down", "turn")
        return loops

    def _tiling(self) -> Tiling:
        context = self.context
        length, rows = context.estimate(self.width), context.estimate(self.height)
        lanes = min(self.lanes(), self.widest) if self.largest or self.is_tail else self.lanes()
        lanes = min(lanes, power_of_two_above(length))
        # Short rows that end inside vectors are better stored element by element throughout.
        stores_rows = bool(self.stored_elements)
        too_ragged = stores_rows and self.is_ragged(lanes) and length < _SHORT_ROW * lanes
        lanes = self.parameter("lanes", 1 if too_ragged else lanes, (1, lanes))
        slack = 0
        if self.reference.rows and self.dense:
            slack = lanes - gcd(lanes, *[coefficient for _, coefficient in self.width.terms])
        vectors = ceil_ratio(length + slack, lanes * self.cluster * self.parts)
        persistent = self.keeps_elements and bool(self.passes_within or self.sums or self.group)
        across, unroll = self._share(vectors, lanes, persistent, bool(slack))
        if self.group:  # whole groups side by side, and more than one
            step = self.group // lanes
            across = step * max(min(2, MAX_THREADS // step), ceil_ratio(across, step))
            unroll = ceil_ratio(vectors, across)
        # With one row to a block, its misalignment takes no register of each thread.
        brief = across * unroll <= 2  # blocks would end faster than they can be started
        threads = 256 if self.sums or brief else WARP if slack and across >= WARP else 128
        down = self.parameter("rows", max(1, threads // across), (1, 2, 4, 8))
        down = min(down, MAX_THREADS // across, max(WARP // across, power_of_two_above(rows)))
        down = min(down, _DEEPEST_BLOCK) if self.group else down
        return Tiling(lanes, slack, across, max(1, down), unroll, persistent)

    def _share(self, vectors: int, lanes: int, persistent: bool, ragged: bool) -> tuple[int, int]:
        """The threads that share `vectors` of a row, and how many each loads at once."""
        context, tensors = self.context, max(1, len({name for name, _ in self.streamed}))
        wanted = max(1, (4 if lanes > 1 else 8) // tensors)
        if not persistent and vectors > 256 * wanted:
            many = (vectors > 8 * _LONG_ROW or self.normalizes) and self.parts == 1
            across = self.parameter("threads", 512 if many else 256, (128, 256, 512, 1024))
            unroll = max(2, wanted // (1 + (ragged and not many)))
            even = ceil_ratio(vectors, across * unroll) % 2 == 0
            if self.normalizes and even and lanes == self.lanes() > 1:
                unroll *= 2  # with no more idle threads, each pass waits for memory half as often
            return across, self.parameter("unroll", unroll, (1, 2, 4, 8))
        if vectors * tensors > 1.5 * _LONG_ROW and not self.sums:
            wanted *= 2  # fewer threads make a cheaper exchange, and spend fewer registers on work
        most = wanted if self.sums else 2 * wanted  # each vector has its columns' sums too
        if self.sums and vectors <= WARP // 2:
            wanted = 1  # the row is within a warp either way, and this leaves room for more blocks
        if context.estimate(self.height) * vectors < context.target.multiprocessors * MAX_THREADS:
            wanted = 1  # too little work to fill the GPU, so use every thread there is

        def threads_for(unroll: int) -> int:
            threads = ceil_ratio(vectors, unroll)
            return power_of_two_above(threads) if threads < WARP else -(-threads // WARP) * WARP

        def cost(unroll: int) -> float:
            idle = threads_for(unroll) * unroll / vectors
            # Too many threads wait long at barriers; too few side by side fill no sector.
            fewest = min(WARP // 2 if lanes == 1 else 1 + bool(self.stored_elements), vectors // 2)
            unfit = 0.15 * (threads_for(unroll) > 512) + 0.5 * (threads_for(unroll) < fewest)
            unfit += 0.2 * (threads_for(unroll) < WARP and unroll > 8)
            return idle + 0.1 * abs(log2(unroll / wanted)) + unfit

        least = ceil_ratio(vectors, MAX_THREADS)
        best = min(range(least, max(least, min(most, 2 * wanted)) + 1), key=cost)
        unroll = max(least, self.parameter("unroll", best, (1, 2, 3, 4, 6, 8, 16)))
        return threads_for(unroll), unroll

    def _resident_blocks(self, tiling: Tiling) -> int:
        """How many blocks should share an SM; 0 where the registers need no limit."""
        threads = ceil_ratio(tiling.across * tiling.down, WARP) * WARP
        per_vector = _VECTOR_REGISTERS if tiling.lanes > 1 else 1
        held = tiling.unroll * per_vector * len(self.streamed)
        if self.sums:  # the next row too, the sums, and a row's worth of intermediate values
            held = 2 * held + tiling.unroll * tiling.lanes * (len(self.sums) + 2) + 8
        elif not tiling.persistent or held < (28 if tiling.slack else 32):
            return 0
        each = self.context.target.registers // threads
        # A spill costs far more than a block less.
        operations = max(layout.anchor.operations for layout in self.members.values())
        spare = 0 if self.sums else min(24, operations // 8 * 8) + 16 * bool(tiling.slack)
        fit = each // (held + _WORKING_REGISTERS + spare)
        if not (self.sums or tiling.slack) and each // max(2, fit) < _ROOMY:
            return 0  # ptxas reaches so few registers unasked, but spills if it is told to
        return max(1, min(fit, 2048 // threads, 32))

    def _fixed_grid(self, tiling: Tiling, resident: int) -> Expr:
        """How many partial results each column sum has."""
        needed = ceil_ratio(self.context.estimate(self.height), tiling.down)
        room = self.context.target.multiprocessors * resident
        if self.cluster > 2:  # a cluster lies within one group of SMs, which leaves some over
            room -= room // 8
        blocks = min(room // self.cluster, needed)
        step = tiling.lanes if tiling.slack else 1  # rows this far apart are misaligned alike
        blocks = max(2, step, blocks - blocks % step)
        assert isinstance(self.tail, Outer)
        self.tail.width = as_expr(blocks)
        if walk := self._batches:
            self.tail.width = shares_of(self.context, walk, room // self.cluster * tiling.down)
        self.tail.choose_shape()
        return self.tail.width


def _tensors_in_row(context: Context, anchor: Anchor) -> int:
    """How many tensors a reduction loads for each element, with those that use its result."""
    own = streams(context, anchor)
    least = context.bytes_of(context.fusion[own[0].name]) // 2 if own else 0
    users = dict.fromkeys(read.anchor for read in anchor.readers if read.repeated)
    later = (read.name for user in users for read in streams(context, user))
    large = (name for name in later if context.bytes_of(context.fusion[name]) >= least)
    return max(1, len({*(read.name for read in own), *large}))
