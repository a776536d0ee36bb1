"""The bytes that a plan moves at each level of memory, and how often a thread waits for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import gcd, prod
from typing import NamedTuple

from fusec.auto.context import ceil_ratio
from fusec.auto.plans.accesses import Reach
from fusec.auto.plans.plan import Band, Factors, Layout, Scope
from fusec.auto.plans.tiles import Tile, footprint, spread, staged_lanes
from fusec.auto.space import Dimension, Stream
from fusec.cost.model import CACHED_TRIP, LINE_BYTES, SECTOR_BYTES, kept_in_l2
from fusec.target import VECTOR_BYTES, WARP

Tiling = Mapping[Band, Factors]

_STAGING = 4  # instructions for each element that passes through shared memory
_NARROW = 1.3  # cycles of L1 for an access of under 4 bytes a thread, judged by times on an H100


class Moved(NamedTuple):
    """Bytes are those of the kernel; the rest, those of a thread or its warp."""

    read: float
    written: float
    l2_bytes: float
    l1_cycles: float
    instructions: float
    round_trips: float
    cached_trips: float
    rereads: bool
    requests: float  # of lines from L2
    partial_writes: float  # of sectors
    split_sectors: float  # of which several warps write a part each
    runs: tuple[float, float, float]  # as `Shape` has them


class _Pattern(NamedTuple):
    """One stream under one tile of a block."""

    l1_cycles: float  # for each tile of a thread's lanes
    instructions: float
    l2_bytes: float  # for the block's tile
    runs: tuple[float, float]  # for each byte: all, and those that start inside a sector
    fragments: float  # of the block's tile: lines that it loads, or sectors that it stores in part
    is_split: bool  # a warp stores less than a sector in one place


class Traffic:
    def __init__(self, layout: Layout, reaches: Sequence[Reach]) -> None:
        self.layout, self.reaches, self.target = layout, reaches, layout.space.context.target
        self.shared = {each.stream for each in layout.stagings if each.in_shared}
        self.loaded = sum(r.alike * r.device_bytes for r in reaches if not r.stream.is_store)
        self._patterns: dict[object, _Pattern] = {}

    def count(self, tiling: Tiling, resident: int) -> Moved:
        layout = self.layout
        blocks = prod(tiling[band].blocks for band in layout.bands)
        turns = prod(tiling[band].serial for band in layout.bands)
        rereads = any(band.is_confined and not each.is_held for band, each in tiling.items())
        hits = self._second_pass_hits(tiling, blocks, resident) if rereads else 1
        is_clustered = any(each.scope is Scope.CLUSTER for each in tiling.values())
        shapes = self._shapes(tiling)
        read = written = l2 = l1 = instructions = trips = cached = split = 0.0
        fragments, runs, ragged = [0.0, 0.0], 0.0, [0.0, 0.0]  # a pair is of loads and of stores
        for reach in self.reaches:
            stream = reach.stream
            key = stream, tuple(map(shapes.__getitem__, reach.bands))
            if key not in self._patterns:
                self._patterns[key] = self._pattern(reach, key[1])
            pattern, tiles, rounds = self._patterns[key], reach.alike, 1
            for band in reach.bands:
                each = tiling[band]
                tiles, rounds = tiles * each.unroll, rounds * each.serial
            # A load that follows one serial loop is made again in each turn of the others.
            rounds = turns if rounds > 1 and reach.bands[0] in layout.bands else rounds
            passes = reach.passes if rereads or not reach.is_streamed else 1
            l1 += pattern.l1_cycles * tiles * rounds * passes
            instructions += pattern.instructions * tiles * rounds * passes
            # A block of a cluster empties its SM's cache when it starts.
            is_near = reach.is_near and not is_clustered
            requests = reach.alike * rounds * passes * blocks * (not is_near)
            l2 += pattern.l2_bytes * requests
            fragments[stream.is_store] += pattern.fragments * requests
            device = reach.alike * reach.device_bytes
            runs += device * pattern.runs[0]
            ragged[stream.is_store] += device * pattern.runs[1]
            if stream.summed_along:
                missed = self._missed_updates(reach, tiling)
                read, written = read + missed, written + missed
            if stream.is_store:
                written += device
                is_fresh = layout.space.context.fusion.inplace.get(stream.name) is None
                split += device / SECTOR_BYTES * (pattern.is_split and is_fresh)
            elif reach.is_streamed:
                read += device * (1 + (passes - 1) * (1 - hits))
                again = (passes - 1) * (1 - hits * (1 - CACHED_TRIP))
                trips = max(trips, rounds * (1 + again) + stream.looks_up * CACHED_TRIP)
            else:
                read += device
                cached = max(cached, CACHED_TRIP * (rounds + stream.looks_up))
        waits = max(trips, 1), cached
        return Moved(
            read,
            written,
            l2,
            l1,
            instructions,
            *waits,
            rereads,
            fragments[0],
            fragments[1],
            split,
            (runs, ragged[0], ragged[1]),
        )

    def _missed_updates(self, reach: Reach, tiling: Tiling) -> float:
        """The bytes that a scatter adds to rows which L2 has let go, if half are at random."""
        stream, first = reach.stream, self.layout.first
        is_sliced = first and not stream.summed_along.isdisjoint(first.dimensions)
        slices = prod(tiling[b].blocks for b in reach.bands if b is not first) if is_sliced else 1
        updates = prod(each.size for each in stream.strides) * stream.element_bytes
        again = max(0, updates - stream.bytes)
        return again * (1 - kept_in_l2(stream.bytes / slices, self.target)) / 2

    def _second_pass_hits(self, tiling: Tiling, blocks: int, resident: int) -> float:
        """It runs backward, so it starts with what L2 has had for the shortest time."""
        running = min(1, self.target.multiprocessors * resident / blocks)
        waiting = prod(each.serial for band, each in tiling.items() if not band.is_confined)
        in_progress = self.loaded * running / waiting
        return sum(kept_in_l2(in_progress * n / 4, self.target) for n in (1, 3, 5, 7)) / 4

    def _shapes(self, tiling: Tiling) -> dict[Band, tuple[int, int]]:
        """The elements of each band that a warp takes at once, and that a block's tile has."""
        in_warp, room = {}, WARP
        for band in self.layout.bands:
            in_warp[band] = min(room, tiling[band].threads)
            room = max(1, (room + in_warp[band] // 2) // in_warp[band])
        for band in self.layout.sides:
            in_warp[band] = in_warp[band.lender] if band.lender else 1
        return {
            band: (band.lanes * in_warp[band], band.lanes * each.threads * each.unroll)
            for band, each in tiling.items()
        }

    def _conflicts(self, stream: Stream, shapes: Sequence[tuple[int, int]]) -> int:
        """The passes that shared memory takes for a warp that reads across a tile's rows."""
        if not self.layout.turned:  # each thread has a row of its own, or a lane of one
            words = prod(band.lanes for band in self.layout.bands) * stream.element_bytes / 4
            return gcd(WARP, int(words)) if words.is_integer() else 1 + (words > 1)
        if len(shapes) < 2 or self.layout.bands[0].is_crossed:
            return 1
        row = shapes[not stream.is_store][1]
        if stream.is_store:  # neighbouring threads gather the vectors of one column
            rows = staged_lanes(stream)
            threads = max(8, shapes[1][1] // rows)
        elif row & (row - 1):
            rows = self.layout.bands[0].lanes
            threads = 8 if rows > 1 else WARP
        else:
            return 1  # it is swizzled
        return min(threads, gcd(WARP, rows * row * stream.element_bytes // 4))

    def _pattern(self, reach: Reach, shapes: Sequence[tuple[int, int]]) -> _Pattern:
        stream, size = reach.stream, reach.stream.element_bytes
        thread: dict[Dimension, float] = {}
        warp: dict[Dimension, float] = {}
        block: dict[Dimension, float] = {}
        for band, (in_warp, in_block) in zip(reach.bands, shapes, strict=True):
            for tile, count in ((thread, band.lanes), (warp, in_warp), (block, in_block)):
                spread(band.dimensions, count, tile)
        if self.layout.phases > 1 and reach.is_streamed:  # its rows are several rows long
            (in_warp, in_block), (down, rows) = shapes[0], shapes[-1]
            thread_runs = 1.0
            in_a_warp, in_a_block = (down * 1.0, in_warp * size), (rows * 1.0, in_block * size)
        else:
            thread_runs = footprint(stream, thread)[0]
            in_a_warp, in_a_block = footprint(stream, warp), footprint(stream, block)
        (warp_runs, warp_length), (runs, length) = in_a_warp, in_a_block
        slip = 0 if _starts_sectors(stream, block) else SECTOR_BYTES - size
        through_l2 = runs * max(SECTOR_BYTES, length + slip)
        fragments: float = runs * ceil_ratio(length + slip, LINE_BYTES)
        pieces = 1 / length if length < stream.moved else 0
        breaks = pieces, pieces * bool(slip)
        if stream in self.shared:
            elements = prod(band.lanes for band in reach.bands)
            is_even = _starts_sectors(stream, block, VECTOR_BYTES) or runs == 1
            accesses = elements * size / VECTOR_BYTES if is_even else elements
            l1 = elements * self._conflicts(stream, shapes) + accesses * (8 if is_even else 3)
            if stream.is_store:
                fragments = 2 * bool(slip) * (runs if is_even else runs * length / (WARP * size))
            first = self.layout.bands[0]
            indexing = 2.0 * len(first.dimensions) * first.lanes * first.is_crossed
            indexing /= min(first.lanes, first.dimensions[-1].multiple) if first.lanes == 2 else 1
            issued: float = elements * _STAGING + 7 * accesses + indexing
            return _Pattern(l1, issued, through_l2, breaks, fragments, length < SECTOR_BYTES)
        warp_slip = 0 if _starts_sectors(stream, warp) else SECTOR_BYTES - size
        spans, span = footprint(stream, warp, LINE_BYTES) if self.layout.phases == 1 else in_a_warp
        lines = spans * (ceil_ratio(span, LINE_BYTES) + warp_slip / SECTOR_BYTES) / thread_runs
        # The vectors at a ragged row's two ends go element by element.
        first, ends = self.layout.bands[0], 0.0
        row = prod(each.size for each in first.dimensions[-self.layout.row :])
        if (
            self.layout.slack
            and reach.vector_bytes > size
            and (stream.is_store or stream.moved <= 4 * row)
        ):
            ends = min(1, 2 * WARP * first.lanes / row) * first.lanes * reach.accesses
        if stream.is_store:  # no cache gathers the parts of a sector
            sectors = (
                warp_runs * (ceil_ratio(warp_length, SECTOR_BYTES) + bool(warp_slip)) / thread_runs
            )
            each_store = min(WARP, sectors) * SECTOR_BYTES / (WARP * reach.vector_bytes)
            through_l2 = max(through_l2, runs * length * each_store)
            fragments = min(2 * (through_l2 - runs * length), through_l2) / SECTOR_BYTES
            fragments += runs * length / size / row * 2 * (first.lanes - 1) * bool(ends)
            # Indices may come in runs or not, so half of the neighbours are taken to be equal.
            through_l2 *= (1 + 1 / prod(thread.get(each, 1) for each in stream.summed_along)) / 2
        least = _NARROW if reach.vector_bytes < 4 else 1
        l1 = reach.accesses * min(WARP, max(least, lines)) + 2 * ends
        issued = 3 * (reach.accesses + ends) + reach.extra
        return _Pattern(l1, issued, through_l2, breaks, fragments, warp_length < SECTOR_BYTES)


def _starts_sectors(stream: Stream, tile: Tile, unit: int = SECTOR_BYTES) -> bool:
    """Whether each run of a tile starts at a multiple of `unit` bytes."""
    wanted = 1
    for each, stride in stream.strides.items():
        is_whole = tile.get(each, 1) == each.size
        if stride != wanted and stream.multiples[each] * stream.element_bytes % unit:
            return False
        # Past a dimension that the tile takes in part, a new run starts with each step.
        wanted = stride * each.size if stride == wanted and is_whole else 0
    return True
