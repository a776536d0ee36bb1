"""The pointwise scheduler: a thread for each 16-byte vector of the output."""

from __future__ import annotations

from fusec.auto.anchors import Anchor
from fusec.auto.context import Context, ceil_ratio
from fusec.auto.layouts import Layout, follows_lanes, memory_order, streams
from fusec.auto.segment import Segment
from fusec.ir.axes import Axis
from fusec.ir.ops import Scatter
from fusec.symbolic import Expr, as_expr, exact_quotient, product, residue
from fusec.target import VECTOR_BYTES

_SHORTEST_ROW = 32  # vectors; below this, the scalar stores at the ends of rows cost too much
_CACHED_FRACTION = 16  # a tensor of up to this fraction of L2 stays there however it is reused


class Pointwise(Segment):
    def __init__(self, context: Context, anchor: Anchor) -> None:
        order = memory_order(context, anchor)
        self.reusing = _axes_that_reuse(context, anchor, order)
        lanes = VECTOR_BYTES // anchor.tensor.dtype.size
        # A row is as many axes as vectors can run across, so that few vectors are partial.
        first = max(len(self.reusing), _scattered_axes(anchor, order))
        whole = [Layout(anchor, order[:n], order[n:]) for n in range(first, len(order))]
        fit = (each for each in whole if follows_lanes(context, each, anchor.reads, lanes))
        layout = next(fit, whole[-1] if whole else Layout(anchor, (), order))
        # Across rows, a stream that jumps between them is loaded element by element.
        streamed = streams(context, anchor)
        follows = [follows_lanes(context, each, streamed, lanes) for each in (layout, *whole[:1])]
        jumps = follows[0] and not follows[-1]
        shortest = context.tuning.get("shortest_row", _SHORTEST_ROW // (4 if jumps else 1))
        if whole and context.estimate(layout.width) < shortest * lanes:
            layout = whole[0]
        super().__init__(context, layout)
        self.no_transpose = "all large tensors are contiguous along the same axis"

    @property
    def scheduler(self) -> str:
        return "pointwise"

    def rejections(self) -> dict[str, str]:
        nothing = "the kernel reduces nothing"
        return {"transpose": self.no_transpose, "reduction": nothing, "normalization": nothing}

    def refuses(self, layout: Layout) -> str:
        if layout.width != self.width:
            return f"{layout.anchor.name} has another shape than {self.reference.anchor.name}"
        return ""

    def write(self) -> None:
        context, lanes = self.context, self.lanes()
        if any(getattr(each.anchor.op, "accumulate", None) for each in self.members.values()):
            lanes = 1  # atomics are scalar, so neighbouring threads take neighbouring elements
        threads = self.parameter("threads", 128, (64, 128, 256, 512))
        elements = context.estimate(self.height * self.width)
        fills_gpu = elements >= context.target.multiprocessors * 2048 * lanes
        in_flight = sum(context.fusion[name].dtype.size for name, _ in self.streamed) * lanes
        wanted = min(4, max(1, VECTOR_BYTES // max(in_flight, 2)))
        # A thread that first works out where to read spends longer with no load in flight.
        looks_up = any(read.looks_up for read in self.loads.values())
        reads = self.reference.anchor.reads
        if looks_up or not follows_lanes(context, self.reference, reads, lanes):
            wanted = max(wanted, 2)
        # What is the same in each row is loaded, and worked on, once for all of a thread's rows.
        cached = [
            context.fusion[name].dtype.size
            for (name, at), read in self.loads.items()
            if read.repeated and "column" in at.names
        ]
        wanted = max(wanted, min(4, sum(cached) // 4)) if sum(cached) > 8 else wanted
        sharing = self._sharing_axis(lanes) if sum(cached) > 8 else None
        if sharing:
            copies = context.estimate(sharing[0])
            wanted = ceil_ratio(copies, ceil_ratio(copies, 4))
        wanted = wanted if fills_gpu else 1
        unroll = self.parameter("unroll", wanted, (1, 2, 4, 8))
        inner_rows = product(axis.extent for axis in self.reference.rows[len(self.reusing) :])
        for _, loops in self.loops():
            if residue(self.width, lanes) != 0:
                loops.pair("align", "row", "column", lanes)
            loops.split("column", lanes, "lane")
            if self.reusing:
                loops.rename(row="reuse")
                loops.split("reuse", inner_rows, "row")
            loops.merge(["row", "column"], "block")
            if sharing and unroll > 1:
                loops.split("block", sharing[1], "within")
                loops.split("block", sharing[0], "copy")
                loops.split("copy", unroll, "unroll")
                loops.merge(["block", "copy", "within"], "block")
            loops.split("block", threads, "thread")
            if not sharing:
                loops.split("block", unroll, "unroll")
            loops.merge(["block", "reuse"], "block")
            loops.arrange(block="BIDx", thread="TIDx", unroll="Unroll", lane="Vectorize")
            if loops.name in self.kept:
                loops.inline("block", "thread", "unroll")

    def _sharing_axis(self, lanes: int) -> tuple[Expr, Expr] | None:
        """The extent of a middle axis that no cached read has, and the vectors inside it.

        Such are the heads in a rotary embedding. A thread that steps along it loads them once.
        """
        if self.reusing or residue(self.width, lanes) != 0:
            return None
        anchor, order = self.reference.anchor, self.reference.rows + self.reference.columns
        cached = (at for read in anchor.reads if read.repeated for at in read.at)
        used = frozenset[str]().union(*(at.names for at in cached))
        varies = [str(anchor.indices[axis]) in used for axis in order]
        for place in reversed(range(1, len(order) - 1)):
            inside = product(axis.extent for axis in order[place + 1 :])
            vectors = exact_quotient(inside, as_expr(lanes))
            if not varies[place] and any(varies[:place]) and vectors is not None:
                return order[place].extent, vectors
        return None

    @property
    def kept(self) -> set[str]:
        return {name for name, layout in self.members.items() if layout.anchor.readers}


def _scattered_axes(anchor: Anchor, order: tuple[Axis, ...]) -> int:
    """How many leading axes a scatter's stores cannot be consecutive along."""
    if not isinstance(anchor.op, Scatter):
        return 0
    before = anchor.tensor.initial_loop[: anchor.op.axis + 1]
    return min(sum(axis in before for axis in order), max(0, len(order) - 1))


def _axes_that_reuse(context: Context, anchor: Anchor, order: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """The outer axes along which a large tensor is read again and again.

    Blocks that differ only in these run together, so that the tensor comes from L2.
    """
    large = context.target.l2_bytes // _CACHED_FRACTION
    for read in anchor.reads:
        is_large = context.bytes_of(context.fusion[read.name]) > large
        if is_large and read.repeated and not read.looks_up:
            used = {name for at in read.at for name in at.names}
            first = next(
                (n for n, axis in enumerate(order) if str(anchor.indices[axis]) in used), 0
            )
            if first:
                return order[:first]
    return ()
