"""The ways to group a kernel's dimensions into bands, and to run vectors along them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from math import gcd, prod

from fusec.auto.anchors import Graph
from fusec.auto.context import alignment_of, ceil_ratio
from fusec.auto.plans.fixed_order import fixed_lanes, runs_along_rows
from fusec.auto.plans.plan import Band, Layout, Ragged
from fusec.auto.plans.staging import stagings_for
from fusec.auto.plans.tiles import halo_of, innermost, run_of
from fusec.auto.space import Dimension, Dimensions, Member, Space, Stream, Unfusible
from fusec.target import VECTOR_BYTES, WARP, power_of_two_above

_MINOR = 16  # a stream this many times smaller than the largest does not decide the layout
_SMALL_BYTES = 1 << 17
_THREAD_BYTES = 128  # the most of a row that one thread takes whole
_SHORT_ROW = 128  # elements; a block can take many such rows as one run of memory
_WINDOWS = (4, 2), (2, 2), (2, 4), (4, 4), (8, 2)  # a thread's steps along two dimensions
_NEIGHBOURS = 4  # positions of a scatter that one thread takes
_LARGEST_TILE = 1 << 15  # elements


def layouts_of(space: Space, graph: Graph) -> list[Layout]:
    found = list({each.key: each for each in _Layouts(space, graph)}.values())
    scheduler = space.context.goal.scheduler
    if scheduler in ("pointwise", "transpose"):
        return [each for each in found if bool(each.turned) == (scheduler == "transpose")] or found
    return found


class _Layouts:
    def __init__(self, space: Space, graph: Graph) -> None:
        self.space, self.graph, self.context = space, graph, space.context
        self.main = max(space.members, key=lambda each: (each.elements, len(each.carried)))
        most = max((stream.moved for stream in space.streams), default=0)
        self.streams = sorted(space.streams, key=lambda stream: -stream.moved)
        self.large = [stream for stream in self.streams if stream.moved * _MINOR >= most]
        self.carries = any(member.carried for member in space.members)
        self.roles = {
            each: (
                tuple(m for m in space.members if each in m.dimensions),
                tuple(m for m in space.members if each in m.carried),
                each in space.tied or any(each in m.crossed for m in space.members),
                each in space.apart,
                each.is_selector and each,
            )
            for each in space.dimensions
        }
        self.fixed = [m for m in space.members if m.carried and m.node.rounds_by_order]
        self.fixed *= self.context.target.batch_invariant
        self._bands: dict[Dimensions, Band] = {}

    def __iter__(self) -> Iterator[Layout]:
        if self.fixed:
            yield self._in_fixed_order()
            return
        for order in self._orders():
            groups = self._by_role(order)
            for layout in self._with_vectors(groups):
                yield layout
                if layout.bands[0].lanes == 1 and len(groups) == 2:
                    yield from self._with_staged_rows(layout)
            if order:
                turned = [each for each in self.streams if self._is_turned(each, groups[0])]
                yield from self._turning(groups, turned)
                yield from self._sharing(groups, order)
                yield from self._with_split_role(groups, order)
                yield from self._with_whole_rows(groups)
                yield from self._in_slices(groups, order)

    def _in_fixed_order(self) -> Layout:
        """Each such member carries one whole band, the first if threads share it."""
        groups = self._by_role(self._orders()[0])
        for member in self.fixed:
            place = next((n for n, each in enumerate(groups) if set(each) == member.carried), None)
            if place is not None:
                groups[place] = tuple(member.along)
                groups.insert(0 if runs_along_rows(member) else place, groups.pop(place))
        for member in self.fixed:
            if tuple(member.along) not in groups[: 1 if runs_along_rows(member) else None]:
                raise Unfusible(f"{member.node.name} would be summed in another order")
        first = self._band(groups[0])
        widest = alignment_of(first.extent, self._lanes(groups[0]))
        return self._layout(groups, [fixed_lanes(first) if first.in_fixed_order else widest])

    def _orders(self) -> list[Dimensions]:
        """The main member's dimensions, outermost first, as each leading stream has them."""
        main = self.main
        natural = [each for each in main.in_order if not each.is_selector]
        votes: dict[Dimension, float] = {}
        leaders: dict[Dimension, Stream] = {}
        for stream in self.large:
            if (inner := innermost(stream)) in main.dimensions and inner:
                # A load may be misaligned, and a store may not. What is carried is loaded first.
                weight = 1.5 if stream.is_store != self.carries else 1
                votes[inner] = votes.get(inner, 0) + stream.moved * weight
                if len(stream.strides) > len(leaders.setdefault(inner, stream).strides):
                    leaders[inner] = stream
        orders = []
        for inner in sorted(votes, key=lambda each: -votes[each])[:2]:
            leader = leaders[inner]
            known = [d for d in natural if d in leader.strides]
            known = [d for d in known if d not in leader.irregular or leader.looks_up]
            ranked = iter(sorted(known, key=lambda d: -leader.strides[d]))
            orders.append(tuple(next(ranked) if d in known else d for d in natural))
        # A scan or a sort needs the parts of its axis in their own order.
        ordered = [
            m for m in self.space.members if m.node.is_ordered and m.carried <= main.dimensions
        ]
        orders = [
            o for o in orders if all([d for d in o if d in m.carried] == m.along for m in ordered)
        ]
        return list(dict.fromkeys(orders)) or [tuple(natural)]

    def _by_role(self, order: Sequence[Dimension]) -> list[Dimensions]:
        """The innermost group first."""
        groups: dict[object, list[Dimension]] = {}
        for each in reversed(order):
            groups.setdefault(self.roles[each], []).insert(0, each)
        return [tuple(each) for each in groups.values()] or [()]

    def _band(self, dimensions: Dimensions, lanes: int = 1) -> Band:
        if dimensions not in self._bands:
            everyone = tuple(self.space.members), (), False, False, False
            members, carriers, crossed, apart, _ = (
                self.roles[dimensions[0]] if dimensions else everyone
            )
            confined = crossed or any(m.is_read or m.node.is_ordered for m in carriers)
            holds = crossed or self._elements_wait(members, carriers)
            fixed = tuple(each for each in carriers if each in self.fixed)
            self._bands[dimensions] = Band(
                dimensions, members, carriers, confined, crossed, holds, apart, fixed
            )
        band = self._bands[dimensions]
        return replace(band, lanes=1 if band.is_apart else lanes)

    def _elements_wait(self, members: Sequence[Member], carriers: Sequence[Member]) -> bool:
        """Whether an element along a band is needed again after a reduction along that band."""
        ends = [each for each in carriers if each.node.is_reduction]
        passes: dict[Member, int] = {}
        for member in self.space.members:
            passes[member] = max((passes[s] + (s in ends) for s in member.sources), default=0)
        kept = ((m, s) for m in members for s in m.sources if s in members and s not in ends)
        return any(passes[reader] > passes[source] for reader, source in kept)

    def _layout(self, groups: Sequence[Dimensions], lanes: Sequence[int]) -> Layout:
        widths = [*lanes, *[1] * len(groups)]
        bands = tuple(self._band(group, n) for group, n in zip(groups, widths, strict=False))
        sides: list[Band] = []
        others = [each for each in self.space.dimensions if all(each not in g for g in groups)]
        for group in self._by_role(others) if others else ():
            side = self._band(group)
            most = self._lanes(group)
            side.lanes = most if alignment_of(side.extent, most) == most else 1
            taken = [s.lender for s in sides if not set(s.members).isdisjoint(side.members)]
            free = (b for b in bands if set(b.members).isdisjoint(side.members) and b not in taken)
            if group[0].is_selector:
                side.lanes = side.size
            elif side.extent != side.lanes:  # one vector has no work for other threads
                side.lender = next(free, None)
            sides.append(side)
        for member in self.space.members:
            along = tuple(member.along) if member.node.is_ordered else ()
            if along and all(band.dimensions != along for band in (*bands, *sides)):
                verb = member.node.anchor.op.verb
                raise Unfusible(f"the {verb} axis of {member.node.name} is used in pieces")
        return Layout(self.space, bands, tuple(sides))

    def _lanes(self, group: Dimensions) -> int:
        """The elements in a vector of the widest type that runs along a group."""
        along = [s for s in self.space.streams if innermost(s) in group[-1:]]
        if not along or not self.context.goal.vectors:
            return 1
        most = max(each.moved for each in along)
        widest = max(each.bits for each in along if each.moved * _MINOR >= most)
        return min(
            8 * VECTOR_BYTES // widest, power_of_two_above(prod(each.size for each in group))
        )

    def _with_vectors(self, groups: list[Dimensions]) -> Iterator[Layout]:
        lanes = self._lanes(groups[0])
        plain = self._layout(groups, [lanes])
        inner = plain.bands[0]
        exact = alignment_of(inner.extent, lanes)
        if exact == lanes or len(groups) == 1:
            yield plain
        if lanes > 1 and not self.carries and len(groups) == 1:
            yield from self._with_aligned_runs(plain)
        if exact < lanes and len(groups) == 2 and not plain.sides:
            yield from self._aligned(plain)
            rows = plain.bands[1]
            is_spread = rows.carriers and not (rows.is_confined or inner.carriers)
            if is_spread and rows.members == inner.members == tuple(self.space.members):
                yield replace(plain, ragged=Ragged.FOLD, phases=lanes // exact)
        elif exact < lanes and len(groups) > 1:
            yield plain
            yield from self._aligned(plain)
        target = self.context.target
        is_small = self.main.elements < target.multiprocessors * target.resident_threads * lanes
        narrower = {lanes // 2, 1} if is_small else set()
        if groups[0] and groups[0][-1].multiple % lanes:
            narrower |= {*self._even_lanes(groups[0], lanes), 1}
        # A store whose rows start inside a vector goes element by element.
        stores = (s for s in self.large if s.is_store and innermost(s) in groups[0][-1:])
        if any(s.multiples[d] % lanes for s in stores for d in s.strides if s.strides[d] > lanes):
            narrower.add(1)
        # Atomics, and positions that are looked up, go element by element.
        narrower |= {
            1 for s in self.large if s.looks_up and not s.irregular.isdisjoint(groups[0][-1:])
        }
        if lanes > 4 and not inner.carriers and any(band.carriers for band in plain.bands):
            narrower.add(lanes // 2)  # each lane has states of its own
        if self.space.selectors:  # a thread has that many vectors, or interleaves them
            narrower |= {lanes // 2, lanes // 4}
        if any(band.sort for band in plain.bands[1:]):  # its keys may fill the registers
            narrower.add(1)
        for fewer in sorted(narrower - {0, lanes}, reverse=True):
            yield self._layout(groups, [fewer])

    def _even_lanes(self, group: Dimensions, lanes: int) -> set[int]:
        """The widest vectors that cross no break of any stream, and of any large one."""
        runs = (
            min((run_of(s, group) for s in some), key=len, default=group)
            for some in (self.streams, self.large)
        )
        return {gcd(lanes, prod(each.multiple for each in run)) for run in runs}

    def _with_aligned_runs(self, plain: Layout) -> Iterator[Layout]:
        """Vectors that stay within the runs along which every stream is contiguous."""
        band = plain.bands[0]
        count = min(len(run_of(stream, band.dimensions)) for stream in self.space.streams)
        longer = min(len(run_of(stream, band.dimensions)) for stream in self.large)
        for row in dict.fromkeys((count, longer)):
            if 0 < row < len(band.dimensions):
                exact = gcd(band.lanes, prod(each.multiple for each in band.dimensions[-row:]))
                if exact < band.lanes:
                    yield replace(plain, ragged=Ragged.ALIGN, row=row, slack=band.lanes - exact)

    def _with_staged_rows(self, layout: Layout) -> Iterator[Layout]:
        """A block's short rows are stored through shared memory, as one run of vectors."""
        row = layout.bands[0]
        stores = [s for s in self.large if s.is_store and innermost(s) in row.dimensions]
        if row.carriers and (row.extent.constant or _SHORT_ROW) < _SHORT_ROW and stores:
            stagings = stagings_for(self.space, self.graph, stores, in_shared=True)
            if stagings and self.context.goal.vectors:
                yield replace(layout, stagings=stagings)

    def _with_split_role(self, groups: list[Dimensions], order: Dimensions) -> Iterator[Layout]:
        inner = self._band(groups[0])
        size = max((each.element_bytes for each in self.large), default=4)
        # Dimensions of one role may lie apart in memory, as a group norm's do with channels last.
        near = tuple(takewhile(lambda each: each in groups[0], reversed(order)))[::-1]
        if near != groups[0] and not any(m.node.is_ordered for m in inner.carriers):
            rest = [near, *groups[1:2], groups[0][: -len(near)], *groups[2:]]
            lanes = gcd(self._lanes(near), prod(d.multiple for d in near))
            is_whole = lanes == self._band(near).extent.constant and self.context.goal.vectors
            yield self._layout(rest, [lanes, max(1, is_whole * VECTOR_BYTES // (lanes * size))])
            if lanes < self._lanes(near):
                yield from self._aligned(self._layout(rest, [self._lanes(near)]))

    def _aligned(self, plain: Layout) -> Iterator[Layout]:
        """Each row's loop starts at an aligned address, which only the second band may move."""
        inner, rows, *others = plain.bands
        is_even = alignment_of(inner.extent * rows.extent, inner.lanes) == inner.lanes
        is_free = not any(member.node.is_ordered or member.crossed for member in self.space.members)
        if is_free and not plain.sides and (is_even or not others):
            slack = inner.lanes - alignment_of(inner.extent, inner.lanes)
            yield replace(plain, ragged=Ragged.ALIGN, slack=slack)

    def _with_whole_rows(self, groups: list[Dimensions]) -> Iterator[Layout]:
        """A thread takes whole rows: as many as make whole vectors, or one from a shared tile."""
        size = max((each.element_bytes for each in self.large), default=4)
        least = min((each.element_bytes for each in self.large), default=4)
        # A row may lack an inner group altogether, as one that meets a small matrix does.
        whole = [
            s
            for s in self.large
            if set(groups[-1]) < (regular := s.strides.keys() - s.irregular)
            and all(regular.issuperset(g) or s.strides.keys().isdisjoint(g) for g in groups)
        ]
        lanes: list[int] = []
        for group in groups[:-1] if self.context.goal.vectors else ():
            lanes.append(self._band(group).extent.constant or _SHORT_ROW)
            if (length := prod(lanes)) >= _SHORT_ROW:
                return
            for rows in dict.fromkeys((VECTOR_BYTES // gcd(VECTOR_BYTES, length * least), 4, 1)):
                fills = rows * length * least % VECTOR_BYTES == 0 or rows == 4
                if fills and length * size < _THREAD_BYTES >= rows * length * size / 2:
                    yield self._layout(groups, [*lanes, rows])
            is_long = length * size > VECTOR_BYTES
            if is_long and (tiles := stagings_for(self.space, self.graph, whole, in_shared=True)):
                yield replace(self._layout(groups, lanes), stagings=tiles)

    def _in_slices(self, groups: list[Dimensions], order: Dimensions) -> Iterator[Layout]:
        """Sums scattered over more than L2 holds are made a few columns at a time."""
        tables = (s for s in self.space.streams if s.bytes > self.context.target.l2_bytes // 2)
        positions = next((each.summed_along for each in tables if each.summed_along), ())
        span = tuple(each for each in order if each in positions)
        if span and span[-1] is not order[-1] and len({self.roles[each] for each in span}) == 1:
            cut = self._cut(groups, span)
            cut.insert(1, cut.pop(cut.index(span)))
            lanes = alignment_of(self._band(cut[0]).extent, self._lanes(cut[0]))
            layout = self._layout(cut, [lanes, _NEIGHBOURS])
            layout.first = layout.bands[1]
            yield layout

    def _is_turned(self, stream: Stream, group: Dimensions) -> bool:
        """Whether it follows the innermost dimension, but is contiguous along another."""
        inner = innermost(stream)
        if not group or inner is None or inner is group[-1] or inner not in self.main.dimensions:
            return False
        # The cache gathers a small tensor as well as a tile would.
        is_small = stream.moved <= _SMALL_BYTES and stream not in self.large
        is_wanted = not is_small or self.context.goal.scheduler == "transpose"
        return is_wanted and stream.strides.get(group[-1], 0) > 0 and not stream.looks_up

    def _cut(self, groups: list[Dimensions], span: Dimensions) -> list[Dimensions]:
        """`groups` with `span`, which lies within one of them, as a group of its own."""
        found: list[Dimensions] = []
        for group in groups:
            if span[-1] in group:
                last = group.index(span[-1])
                outside = tuple(each for each in group[:last] if each not in span)
                inside = tuple(each for each in group[last:] if each not in span)
                found += [each for each in (inside, span, outside) if each]
            else:
                found.append(group)
        return found

    def _turning(self, groups: list[Dimensions], turned: list[Stream]) -> Iterator[Layout]:
        """Two layouts meet in a tile: one for each thread, or one for the block."""
        if not turned or self.space.selectors:
            return
        first, run, length = turned[0], list[Dimension](), 0
        for each, stride in first.strides.items():
            role = self.roles[each] == self.roles[run[0]] if run else True
            if each is groups[0][-1] or not role or (run and stride != length):
                break
            run.append(each)
            length = stride * each.size
        span = tuple(reversed(run))
        if any(m.node.is_ordered for m in self._band(span).carriers):
            return
        if span not in (cut := self._cut(groups, span)):  # the main member lacks a part of it
            return
        cut.insert(1, cut.pop(cut.index(span)))
        streams = [each for each in turned if innermost(each) is span[-1]]
        inner, lanes = self._band(cut[0]), self._lanes(cut[0])
        along = alignment_of(self._band(span).extent, self._lanes(span))
        if along > 1 or self._lanes(span) > 1:
            short = inner.extent.constant if inner.size < lanes * 2 else None
            held = stagings_for(self.space, self.graph, streams, in_shared=False)
            for width in dict.fromkeys((self._lanes(span), min(8, self._lanes(span)))):
                layout = self._layout(cut, [short or alignment_of(inner.extent, lanes), width])
                yield replace(layout, stagings=held, turned=first)
        # A tile is cut from whole bands, so a stream that lacks a part of one is left to the cache.
        tiled = [s for s in streams if all(len({d in s.strides for d in g}) == 1 for g in cut[:2])]
        if stagings := stagings_for(self.space, self.graph, tiled, in_shared=True):
            is_even = alignment_of(inner.extent, lanes) == lanes and along > 1
            yield replace(
                self._layout(cut, [lanes if is_even else 1]), stagings=stagings, turned=first
            )
            if len(groups) == 1 and (tile := self._common_tile(groups[0], first)):
                outside = groups[0][: -len(tile)]
                for width in {self._lanes(tile), *self._even_lanes(tile, self._lanes(tile))}:
                    for tiles in (
                        (1, 2, 4) if outside else (1,)
                    ):  # which share their index arithmetic
                        layout = self._layout(
                            [tile, outside] if outside else [tile], [width, tiles]
                        )
                        layout.bands[0].must_hold = layout.bands[0].is_crossed = True
                        yield replace(layout, stagings=stagings, turned=first)

    def _common_tile(self, order: Dimensions, stream: Stream) -> Dimensions:
        """The fewest innermost dimensions that are innermost in a stream too, in any order."""
        theirs = list(stream.strides)
        for count in range(2, len(order) + 1):
            tile = order[-count:]
            is_fixed = all(each.extent.constant for each in tile)
            size = prod(each.size for each in tile)
            if set(tile) == set(theirs[:count]) and is_fixed and WARP <= size <= _LARGEST_TILE:
                return tile
        return ()

    def _sharing(self, groups: list[Dimensions], order: Dimensions) -> Iterator[Layout]:
        """A thread steps along one or two dimensions whose neighbours read the same elements."""
        loads = [s for s in self.streams if not s.is_store and order[-1] in s.strides]
        cached = self.context.target.l2_bytes // _MINOR
        saved: dict[Dimension, float] = {}
        reused = None  # a dimension along which a tensor that L2 cannot keep is read again
        for each in reversed(order[:-1]):
            repeated = [stream for stream in loads if each not in stream.strides]
            shifted = [stream for stream in loads if each in halo_of(stream).along]
            shifted += [stream for stream in self.large if each in stream.summed_along]
            if (repeated or shifted) and not (self.roles[each][1] or self.roles[each][3]):
                weight = sum(s.element_bytes * len(s.offsets) for s in (*repeated, *shifted))
                saved[each] = weight * (1 - 1 / min(4, each.size))
                if any(stream.bytes > cached and not stream.looks_up for stream in repeated):
                    reused = each
        ranked = sorted(saved, key=lambda each: (each is not reused, -saved[each]))
        # A second one helps only with what the first does not: another shift, or another tensor.
        lacking = [{s for s in loads if each not in s.strides} for each in ranked]
        others = (
            each
            for each, streams in zip(ranked[1:], lacking[1:], strict=True)
            if streams - lacking[0] or any(each in halo_of(s).along for s in loads)
        )
        choices: list[tuple[tuple[Dimension, int], ...]]
        choices = [((each, most),) for each in ranked[:1] for most in (4, 2, 8)]
        if second := next(others, None):
            choices += [((ranked[0], a), (second, b)) for a, b in _WINDOWS]
        for choice in choices:
            cut = groups
            for each, _ in choice:
                is_alone = each not in cut[0] and len(choice) == 1 and each is not reused
                cut = cut if is_alone else self._cut(cut, (each,))
            lanes = [alignment_of(self._band(cut[0]).extent, self._lanes(cut[0]))]
            for group in cut[1:]:
                size, most = self._band(group).size, max(n * (d in group) or 1 for d, n in choice)
                lanes.append(ceil_ratio(size, ceil_ratio(size, most)))
            if lanes[0] != self._lanes(groups[0]) and self.carries:
                continue
            # Narrower vectors leave registers for a larger window.
            is_window = all(any(d in halo_of(s).along for s in loads) for d, _ in choice)
            widths = [lanes[0], lanes[0] // 2][: 1 + (is_window and lanes[0] >= 8)]
            # Rows shorter than a vector, such as pixels, make vectors together.
            row = self._band(cut[0]).extent.constant or _SHORT_ROW
            for width in widths + [row] * (lanes[0] < row < self._lanes(cut[0])):
                layout = self._layout(cut, [width, *lanes[1:]])
                layout.first = next((b for b in layout.bands if reused in b.dimensions), None)
                yield layout
