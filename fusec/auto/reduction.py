"""What the two reduction schedulers have in common. A row is what one result is reduced from."""

from __future__ import annotations

from collections.abc import Iterator

from fusec.auto.anchors import Anchor
from fusec.auto.context import Context
from fusec.auto.layouts import Layout, reduces_innermost, reduction_layout, streams
from fusec.auto.segment import Segment
from fusec.ir.ops import Scan, Scatter
from fusec.symbolic import Expr

_WIDER = 4  # a member's rows may be this many times the reference's without starving the GPU


class Reduction(Segment):
    is_inner: bool  # rows are contiguous

    def __init__(self, context: Context, reference: Layout, partials: Expr | None) -> None:
        """With `partials`, the kernel merges that many partial results for each row."""
        super().__init__(context, reference)
        self.is_tail = partials is not None
        if partials is not None:
            self.width = partials
        self.parts = 1  # blocks that share a row and leave partial results

    @property
    def normalizes(self) -> bool:
        """Whether a row's result is used along that row again."""
        return any(
            layout.columns and self.members[name].anchor.is_reduction
            for layout in self.members.values()
            for name, _ in self.reads_of_members(layout.anchor)
        )

    @property
    def scheduler(self) -> str:
        return "normalization" if self.normalizes else "reduction"

    def rejections(self) -> dict[str, str]:
        name = self.reference.anchor.name
        reasons = dict.fromkeys(("pointwise", "transpose"), f"{name} is a reduction")
        if self.normalizes:
            return reasons | {"reduction": f"{name} is used again along the axes that it reduces"}
        return reasons | {"normalization": "no result is used again along the axes that it reduces"}

    def layouts(self, anchor: Anchor) -> Iterator[Layout]:
        if anchor.is_reduction:
            own = reduction_layout(self.context, anchor)
            along = reduces_innermost(self.context, anchor)
            if own.height == self.height and (along == self.is_inner or not own.rows):
                yield own
        elif not isinstance(anchor.op, (Scan, Scatter)):
            yield from super().layouts(anchor)

    def refuses(self, layout: Layout) -> str:
        context, name = self.context, layout.anchor.name
        if self.is_tail and (layout.columns or layout.anchor.is_reduction):
            return f"{name} needs a result that is complete only after all blocks have run"
        if layout.anchor.is_reduction and not context.goal.fuse:
            return f"{name} needs shared memory of its own"
        if context.estimate(layout.width) > _WIDER * max(context.estimate(self.width), 32):
            return f"the rows of {name} are too long for the threads that share a row here"
        return ""

    def finish_in(self, tail: Reduction, layout: Layout) -> None:
        self.tail = self.tail or tail
        self.tail.members[layout.anchor.name] = layout
        self.unfinished.add(layout.anchor.name)


def is_used_again(anchor: Anchor) -> bool:
    """Whether a reduction's result is broadcast."""
    return any(read.repeated for read in anchor.readers)


def tensors_in_row(context: Context, anchor: Anchor) -> int:
    """How many tensors a reduction loads for each element, with those that use its result."""
    own = streams(context, anchor)
    least = context.bytes_of(context.fusion[own[0].name]) // 2 if own else 0
    users = dict.fromkeys(read.anchor for read in anchor.readers if read.repeated)
    later = (read.name for user in users for read in streams(context, user))
    large = (name for name in later if context.bytes_of(context.fusion[name]) >= least)
    return max(1, len({*(read.name for read in own), *large}))
