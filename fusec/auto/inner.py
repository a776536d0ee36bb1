"""Reductions and normalizations along contiguous rows, and column sums in the same pass.

A row is shared by part of a warp, a block, or a cluster of blocks. If its results are used along
it again, it stays in those threads' registers; one too long for that is read twice.
"""

from __future__ import annotations

from collections.abc import Iterator

from fusec.auto.anchors import Anchor
from fusec.auto.column_sums import (
    FEWEST_TURNS,
    Walk,
    batched_loops,
    shares_of,
    summing_layouts,
    sums_columns,
    walk_of,
    walk_rows,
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
from fusec.auto.reduction import Reduction, is_used_again, tensors_in_row
from fusec.auto.row_tiling import LONG_ROW, Tiling, choose_tiling, resident_blocks
from fusec.symbolic import ZERO, Expr, as_expr, floor_div, residue
from fusec.target import PORTABLE_CLUSTER, VECTOR_BYTES, WARP

# Lengths of rows, in 16-byte vectors summed over the tensors that are loaded.
_FULL_BLOCK = 8192  # the most that a block's registers hold
_HALF_BLOCK = 5120  # the most for which two blocks share an SM, so one loads while one computes
_RAGGED_BLOCK = 3200  # the same, where a row's ends take registers too
_CLUSTER_BLOCK = 2048  # what each block of a cluster should hold
_COLUMN_SUMS = 1024  # of one tensor: the longest row whose column sums fit in registers too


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
        loaded = vectors * (1 if self.is_tail else tensors_in_row(context, reference.anchor))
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
        starved = vectors > 4 * LONG_ROW and busy < target.multiprocessors
        if starved and not self.is_tail and not (again and self.keeps_elements):
            blocks = target.multiprocessors * self.parameter("waves", 8, (4, 8, 16))
            self.parts = max(1, min(ceil_ratio(blocks, rows), vectors // LONG_ROW))
        elif again and bounded and most > 1 and loaded > LONG_ROW:
            if not self.keeps_elements:
                # So many blocks share a row that the rows in progress fit in half of L2.
                in_progress = 2 * target.multiprocessors * loaded * self.widest * size
                spread = max(in_progress // (target.l2_bytes // 2), target.multiprocessors // rows)
                self.cluster = min(most, power_of_two_above(max(2, spread)))
            elif loaded > _HALF_BLOCK:
                spread = power_of_two_above(ceil_ratio(loaded, _CLUSTER_BLOCK))
                self.cluster = min(spread, most if loaded > PORTABLE_CLUSTER * _HALF_BLOCK else 8)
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
            if not self.holds_rows:
                return f"a row is too long for registers to keep the groups of {anchor.name}"
            differs = self.group not in (0, group)
            return f"{anchor.name} reduces other groups than this kernel does" if differs else ""
        stored = [axis for axis in anchor.tensor.memory_order if axis in anchor.indices]
        turned = layout.columns and not anchor.is_reduction and stored[-1] in layout.rows
        if turned and context.estimate(stored[-1].extent) >= WARP // 2:
            return f"{anchor.name} is stored across these rows, not along them"
        return super().refuses(layout)

    @property
    def holds_rows(self) -> bool:
        return self.keeps_elements and self.parts == 1 and not self.is_tail

    def _refuses_sums(self, name: str, walk: Walk) -> str:
        most = min(self.context.target.max_cluster, PORTABLE_CLUSTER)
        if not self.holds_rows or self._blocks_for_sums() > most:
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
        # Blocks with part of a row each leave fewer partial sums than as many with whole rows.
        is_long = vectors >= _COLUMN_SUMS // 2 and not self.is_ragged(self.lanes())
        pieces = 4 if vectors == power_of_two_above(vectors) else 2  # more would idle threads
        fewest = min(pieces if is_long else 1, self.context.target.max_cluster)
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
        tiling = choose_tiling(self)
        resident = self.parameter("resident", resident_blocks(self, tiling), (0, 1, 2, 3, 4, 6, 8))
        grid = self._fixed_grid(tiling, max(1, resident)) if self.sums else ZERO
        for layout, given in self.loops():
            loops = self._tile(layout, given, tiling, grid)
            if layout is self.reference and self.sums and self.parameter("prefetch", 1, (0, 1)):
                loops.step("prefetch", "turn")
            if layout is self.reference and resident:
                self.context.step("resident-blocks", loops.name, resident)

    @property
    def batches(self) -> Walk | None:
        """The rows, if the column sums keep some of their axes."""
        return self.walk if self.walk and self.walk.kept != 1 else None

    def first_loops(self, layout: Layout) -> Loops:
        if sums_columns(layout) and self.batches:
            return batched_loops(self.context, layout)
        if group_of(layout):
            return grouping_loops(self.context, layout)
        return super().first_loops(layout)

    def _tile(self, layout: Layout, loops: Loops, tiling: Tiling, grid: Expr) -> Loops:
        """Write one member's steps; return the loops that run in this kernel."""
        lanes, slack, across, down, repeat, unroll, persistent, staged = tiling
        anchor, same_width = layout.anchor, layout.width == self.width
        if self.sums:
            loops = walk_rows(self, loops, tiling, grid)
        loops.rename(row="block")
        staged = staged and self._is_only_stored(anchor.name)
        if staged:
            loops = self._store_through_tile(loops, tiling)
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
            loops.split("block", repeat, "repeat")
        # In a long row few warps meet an end, so a path that tests no lane is worth its code.
        is_long = not persistent and self.context.estimate(self.width) >= LONG_ROW * lanes // 2
        # So it is where a state of several parts would test each lane twice.
        is_wide = len(self.reference.anchor.op.results) > 1 and across * unroll > 8
        is_long |= bool(slack) and (self.cluster > 1 or is_wide)
        loops.arrange(
            block="BIDx",
            down="TIDz" if self.group else "TIDy",
            turn="Serial",
            part="BIDy",
            across="TIDy" if self.group else "TIDx",
            within="TIDx",
            column="Serial",
            repeat="Unroll",
            unroll="Unswitch" if self.parameter("unswitch", int(is_long), (0, 1)) else "Unroll",
            lane="Vectorize",
        )
        if staged:  # a tile is laid out as its loops are, and is read row by row
            loops.reorder("block", "down", "column", "unroll", "across")
        if self.cluster > 1:
            loops.step("cluster", "part")
        if anchor.readers and loops.name == anchor.name:
            loops.inline("block", "down", "turn")
        return loops

    def _is_only_stored(self, name: str) -> bool:
        fusion = self.context.fusion
        return name in self.stored_elements and not (
            fusion.consumers(name) or name in fusion.inplace
        )

    def _store_through_tile(self, loops: Loops, tiling: Tiling) -> Loops:
        """Store a block's rows as one run of vectors; return the loops that fill their tile."""
        tile = Loops(self.context, self.context.fresh_name(f"{loops.name}.tile"), loops.labels)
        self.context.step("cache-before", loops.name, f"as={tile.name}")
        self.context.step("set-memory", tile.name, "shared")
        loops.split("block", tiling.down, "rows")
        loops.merge(["rows", "column"], "unroll")
        loops.split("unroll", self.lanes(), "lane")
        loops.split("unroll", tiling.across, "across")
        loops.split("unroll", tiling.down, "down")
        loops.arrange(block="BIDx", down="TIDy", across="TIDx", unroll="Unroll", lane="Vectorize")
        self.context.inlined.append((tile.name, 1))
        return tile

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
        if walk := self.batches:
            self.tail.width = shares_of(self.context, walk, room // self.cluster * tiling.down)
        self.tail.choose_shape()
        return self.tail.width
