"""The segmenter: each anchor joins a kernel that holds what it reads, or starts a new one."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush

from fusec.auto.anchors import Anchor
from fusec.auto.context import Context
from fusec.auto.inner import Inner
from fusec.auto.layouts import Layout, reads_turned, reduces_innermost, reduction_layout, streams
from fusec.auto.outer import Outer
from fusec.auto.pointwise import Pointwise
from fusec.auto.scan import Scanning
from fusec.auto.segment import Segment
from fusec.ir.ops import Scan

_RECENT = 4  # kernels that load the same tensor, which a new anchor tries to join


class Segmenter:
    def __init__(self, context: Context) -> None:
        self.context, self.graph = context, context.graph
        self.segments: list[Segment] = []
        self.ranks: dict[Segment, int] = {}  # a tail ranks just after its kernel
        self.homes: dict[str, Segment] = {}  # where each anchor is complete
        self.loaders: dict[str, list[Segment]] = {}

    def run(self) -> list[Segment]:
        for anchor in self._in_order():
            self._place(anchor)
        found = [each for s in self.segments for each in (s, s.tail) if each]
        for name, anchor in self.graph.anchors.items():
            home = self.homes[name]
            for result in anchor.op.results:
                others = [self._made_in(read.anchor) for read in self.graph.reads[result]]
                others = [segment for segment in others if segment is not home]
                is_output = result in self.context.fusion.outputs
                if is_output or anchor.ends_kernel or (others and anchor.readers):
                    home.stored.append(result)
                for segment in others if not anchor.readers else ():
                    reason = f"its loops are not this kernel's, which computes {result} again"
                    segment.cuts.setdefault(result, reason)
        return found

    def _made_in(self, anchor: Anchor) -> Segment:
        home = self.homes[anchor.name]
        return (
            self.segments[self.ranks[home] // 2] if anchor.name in self._unfinished(home) else home
        )

    def _unfinished(self, segment: Segment) -> set[str]:
        return self.segments[self.ranks[segment] // 2].unfinished

    def _producers(self, anchor: Anchor) -> list[str]:
        leaders = (self.context.fusion.siblings(read.name)[0] for read in anchor.reads)
        return list(dict.fromkeys(name for name in leaders if name in self.graph.anchors))

    def _in_order(self) -> Iterator[Anchor]:
        """Producers first; otherwise those that decide a kernel's shape before those that adapt."""
        anchors = list(self.graph.anchors.values())
        waiting = {anchor.name: len(self._producers(anchor)) for anchor in anchors}
        position = {anchor.name: number for number, anchor in enumerate(anchors)}
        ready: list[tuple[int, int]] = []

        def release(anchor: Anchor) -> None:
            if anchor.is_reduction:
                urgency = 1 - reduces_innermost(self.context, anchor)
            else:
                urgency = 2 if anchor.readers else 3 + (anchor.name in self.context.fusion.inplace)
            heappush(ready, (urgency, position[anchor.name]))

        for anchor in anchors:
            if not waiting[anchor.name]:
                release(anchor)
        while ready:
            anchor = anchors[heappop(ready)[1]]
            yield anchor
            for reader in dict.fromkeys(read.anchor for read in anchor.readers):
                waiting[reader.name] -= 1
                if not waiting[reader.name]:
                    release(reader)

    def _place(self, anchor: Anchor) -> None:
        producers = self._producers(anchor)
        latest = max(
            (self.homes[name] for name in producers), key=self.ranks.__getitem__, default=None
        )
        layout, reason = self._fit(latest, anchor) if latest else (None, "")
        segment = latest
        if layout is None:
            found = self._beside(anchor, latest) or self._with_partner(anchor, latest)
            segment, layout = found or self._start(anchor, latest)
        assert segment
        segment.add(layout)
        self.homes[anchor.name] = segment
        if anchor.name in segment.unfinished and segment.tail:
            self.homes[anchor.name] = segment.tail
            self.ranks[segment.tail] = self.ranks[segment] + 1
        for read in anchor.reads:
            self.loaders.setdefault(read.name, []).append(segment)
            name = self.context.fusion.siblings(read.name)[0]
            if name in producers and self.homes[name] is not segment:
                also = f"{anchor.name} also needs what a later kernel computes"
                why = reason if self.homes[name] is latest else also
                kept = self.graph.anchors[name].reason
                segment.cuts.setdefault(read.name, f"{kept}, and {why}" if kept else why)

    def _fit(
        self, segment: Segment, anchor: Anchor, sharing: bool = False
    ) -> tuple[Layout | None, str]:
        """How an anchor can join a kernel, or why not. With `sharing` it must save a load."""
        reference = segment.reference.anchor.name
        reason = f"the loops of {anchor.name} do not match those of {reference}"
        if isinstance(anchor.op, Scan):
            return None, f"{anchor.name} is a scan, which needs loops of its own"
        for layout in segment.layouts(anchor):
            if problem := segment.refuses(layout) or segment.cannot_read(layout):
                reason = problem
            elif not sharing or segment.loads_of(layout).keys() & segment.streamed:
                return layout, ""
        return None, reason

    def _beside(self, anchor: Anchor, latest: Segment | None) -> tuple[Segment, Layout] | None:
        """A later kernel that already loads what the anchor reads, or computes what it does."""
        floor = self.ranks[latest] if latest else -1
        recent = (s for read in anchor.reads for s in self.loaders.get(read.name, [])[-_RECENT:])
        computed = dict.fromkeys([anchor.name, *anchor.recomputes])
        twins = [r.anchor for name in computed for r in self.graph.reads[name][:_RECENT]]
        twins += [self.graph.anchors[name] for name in computed if name in self.graph.anchors]
        homes = dict.fromkeys(self._made_in(twin) for twin in twins if twin.name in self.homes)
        computing = list(homes)[:_RECENT]
        # A transpose needs tiles, which are worth more than the arithmetic that it could share.
        turned = bool(computing) and reads_turned(self.context, anchor)
        for segment in dict.fromkeys((*recent, *computing)):
            layout = self._fit(segment, anchor, turned or segment not in computing)[0]
            if self.ranks[segment] > floor and layout:
                return segment, layout
        return None

    def _with_partner(
        self, anchor: Anchor, latest: Segment | None
    ) -> tuple[Segment, Layout] | None:
        """A like reduction's kernel, if an anchor still to come loads the inputs of both."""
        if not anchor.is_reduction:
            return None
        own, floor = reduction_layout(self.context, anchor), self.ranks[latest] if latest else -1
        reads = (self.graph.reads[read.name] for read in streams(self.context, anchor)[:_RECENT])
        users = dict.fromkeys(read.anchor for some in reads for read in some[:_RECENT])
        for user in (each for each in users if each.name not in self.homes):
            for read in streams(self.context, user)[:_RECENT]:
                for segment in self.loaders.get(read.name, [])[-_RECENT:]:
                    is_like = segment.reference.anchor.is_reduction and segment.width == own.width
                    is_later = is_like and self.ranks[segment] > floor
                    if is_later and self._fit(segment, anchor)[0] == own:
                        return segment, own
        return None

    def _start(self, anchor: Anchor, latest: Segment | None) -> tuple[Segment, Layout]:
        if anchor.is_reduction and isinstance(latest, Pointwise):
            segment = self._new_segment(anchor)
            if self._take_over(segment, latest):
                return segment, segment.reference
        segment = self._new_segment(anchor)
        self.ranks[segment] = 2 * len(self.segments)
        self.segments.append(segment)
        return segment, segment.reference

    def _new_segment(self, anchor: Anchor) -> Segment:
        if anchor.is_reduction:
            scheduler = Inner if reduces_innermost(self.context, anchor) else Outer
            return scheduler(self.context, reduction_layout(self.context, anchor))
        return (Scanning if isinstance(anchor.op, Scan) else Pointwise)(self.context, anchor)

    def _take_over(self, segment: Segment, pointwise: Pointwise) -> bool:
        """Let a reduction's kernel compute all that the pointwise kernel before it does."""
        for member in pointwise.members.values():
            layout = self._fit(segment, member.anchor)[0]
            if layout is None:
                return False
            segment.add(layout)
        if segment.cannot_read(segment.reference):
            return False
        segment.cuts |= pointwise.cuts
        self.ranks[segment] = self.ranks[pointwise]
        self.segments[self.ranks[segment] // 2] = segment
        self.ranks[pointwise] = -1  # so that nothing joins it
        self.homes |= dict.fromkeys(pointwise.members, segment)
        return True
