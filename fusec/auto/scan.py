"""Scans: a warp walks each contiguous row, or a thread each strided one."""

from fusec.auto.anchors import Anchor
from fusec.auto.context import Context
from fusec.auto.layouts import Layout, memory_order
from fusec.auto.segment import Segment
from fusec.ir.ops import Scan
from fusec.target import MAX_THREADS, WARP

_THREADS = 128


class Scanning(Segment):
    def __init__(self, context: Context, anchor: Anchor) -> None:
        assert isinstance(anchor.op, Scan)
        order, scanned = memory_order(context, anchor), anchor.tensor.axes[anchor.op.axis]
        rows = tuple(axis for axis in order if axis is not scanned)
        super().__init__(context, Layout(anchor, rows, tuple(a for a in order if a is scanned)))
        self.by_warp = order[-1:] == (scanned,) and context.estimate(self.width) > WARP // 4

    @property
    def scheduler(self) -> str:
        return "scan"

    def rejections(self) -> dict[str, str]:
        reason = f"{self.reference.anchor.name} is a scan, whose elements must be made in order"
        return dict.fromkeys(("pointwise", "transpose", "reduction", "normalization"), reason)

    def refuses(self, layout: Layout) -> str:
        if layout.width != self.width:
            return f"{layout.anchor.name} has another shape than {self.reference.anchor.name}"
        return ""

    def write(self) -> None:
        across = WARP if self.by_warp else 1
        # With too few threads to fill the GPU, each needs more loads in flight.
        threads = self.context.estimate(self.height) * across
        few = threads < self.context.target.multiprocessors * MAX_THREADS
        unroll = self.parameter("unroll", 16 if few else 4, (4, 8, 16, 32))
        for layout, loops in self.loops():
            loops.split("row", _THREADS // across, "thread")
            loops.split("column", across, "lane")
            loops.split("column", unroll, "unroll")
            rows = "TIDy" if self.by_warp else "TIDx"
            loops.arrange(row="BIDx", thread=rows, column="Serial", unroll="Unroll", lane="TIDx")
            if layout.anchor.readers:
                loops.inline("row", "thread", "column", "unroll", "lane")
