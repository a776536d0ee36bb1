"""The bytes that a kernel moves to and from device memory and L2, buffer by buffer.

What is touched moves once. It moves again if more than L2 holds passes before its next use.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from fusec.cost.footprint import Derived, Footprint, Ranges, footprint, offset_digits
from fusec.cost.model import FETCH_BYTES, LINE_BYTES, SECTOR_BYTES, kept_in_l2
from fusec.cost.requests import Request
from fusec.cost.sample import BLOCKS, THREADS, spread
from fusec.cost.tally import Access, Loop
from fusec.lower.kernel_ir import Buffer
from fusec.symbolic import Call, Expr
from fusec.symbolic.expr import Term
from fusec.target import VECTOR_BYTES, WARP, Target

_L1_BYTES = 256 << 10  # of an SM, with its shared memory
_SLICE_BYTES = 1 << 10  # in a row, that one slice of L2 holds
_NEAR = 1 << 18  # elements
_CLEARLY_LESS = 0.7  # than all, given how few warps are sampled
_REUSED = 1.3  # requests for each sector above which it pays to ask which cache answers them


class Launch(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    resident: int  # blocks on one SM
    shared_bytes: int


class Moved(NamedTuple):
    """The traffic of one buffer in one kernel."""

    read: float
    written: float
    wasted: float = 0  # the part of both that only lies next to what is wanted
    l2_bytes: float = 0
    l2_requests: float = 0
    partial_writes: float = 0
    split_sectors: float = 0


def summed(several: Iterable[Moved]) -> Moved:
    return Moved(*map(sum, zip(Moved(0, 0), *several, strict=True)))


def _is_nudge(term: Term) -> bool:
    """A constant, or a remainder that moves an access to where a vector starts."""
    atoms, scale = term
    is_small = all(isinstance(a, Call) and abs(scale) * a.high < VECTOR_BYTES for a in atoms)
    return is_small and all(atom.names.isdisjoint(THREADS) for atom in atoms)


class _Stream:
    """The accesses of one buffer, in one pass, whose indices differ by small constants."""

    def __init__(self, accesses: Sequence[Access], place: Hashable, warps: int) -> None:
        self.first = max(accesses, key=lambda each: each.total.sectors)
        self.place = place  # the same for passes over the same elements
        self.offsets = offset_digits(sorted({each.at.offset for each in accesses}))
        self.asked = Request(
            *(sum(n) * warps for n in zip(*(a.total for a in accesses), strict=True))
        )
        is_load = self.first.kind == "load"
        self.unit = FETCH_BYTES if is_load else SECTOR_BYTES
        self.requested = (self.asked.fetches if is_load else self.asked.sectors) * self.unit
        self.is_guarded = any(each.is_guarded for each in accesses)
        self.serial = [loop for loop in self.first.loops if not loop.is_unrolled]
        self.whole = Footprint(0, 0)


class KernelTraffic:
    def __init__(
        self,
        accesses: Iterable[Access],
        derived: Mapping[str, Derived],
        launch: Launch,
        sizes: Mapping[str, int],
        target: Target,
    ) -> None:
        self.derived, self.launch, self.sizes, self.target = derived, launch, sizes, target
        self.blocks = prod(launch.grid)
        self.together = min(self.blocks, launch.resident * target.multiprocessors)
        alike: dict[tuple[Hashable, ...], list[Access]] = {}
        for each in accesses:
            passes = [loop.bit for loop in each.loops if not loop.is_unrolled]
            key = self._place(each), each.buffer.name, each.kind, *passes
            alike.setdefault(key, []).append(each)
        warps = self.blocks * -(-prod(launch.block) // WARP)
        self.streams = [_Stream(each, key[0], warps) for key, each in alike.items()]
        self.groups: dict[tuple[str, bool], list[_Stream]] = {}  # by buffer, and whether loads
        for stream in self.streams:
            stream.whole = self._touched(stream, self.blocks)
            key = stream.first.buffer.name, stream.first.kind == "load"
            self.groups.setdefault(key, []).append(stream)
        self.total = sum(map(self._once, self.groups.values()))
        self._window: float | None = None

    def by_buffer(self) -> dict[str, Moved]:
        found: dict[str, Moved] = {}
        for (name, is_load), streams in self.groups.items():
            once = self._once(streams)
            useful = min(once, sum(each.whole.useful for each in streams))
            refetched = [self._refetched(each) for each in streams]
            back = sum(bytes for bytes, _ in refetched)
            wasted = once - useful + sum(bytes * (1 - used) for bytes, used in refetched)
            l2 = map(sum, zip(*map(self._through_l2, streams), strict=True))
            if is_load:
                moved = Moved(once + back + self._second_reads(streams, once), 0, wasted, *l2)
            else:
                # A sector that leaves L2 written only in part is read first.
                is_atomic = any(each.first.kind == "atomic" for each in streams)
                filled = once + back if is_atomic or wasted > (once + back) / 4 else 0
                moved = Moved(filled, once + back, wasted + filled * (not is_atomic), *l2)
                if not filled and (name, True) not in self.groups:  # else L2 has the rest
                    moved = moved._replace(split_sectors=min(map(self._split_sectors, streams)))
            found[name] = summed([found[name], moved]) if name in found else moved
        return found

    def contended_atomics(self) -> float:
        """Updates that one part of L2 must make in turn."""
        atomics = (each for each in self.streams if each.first.kind == "atomic")
        counts = (e.asked.sectors / max(1, e.whole.moved / _SLICE_BYTES) for e in atomics)
        return max(counts, default=0)

    def _size(self, buffer: Buffer) -> float:
        return float(max(0, buffer.size.evaluate(self.sizes)) * buffer.dtype.bits / 8)

    def _place(self, access: Access) -> Hashable:
        """Its index but for a small offset, and for the names of loops and derived indices."""
        at, loops = access.at, {loop.name for loop in access.loops}
        far = [term for term in at.terms if not _is_nudge(term)]
        strides = [term for term in far if len(term[0]) == 1 and term[0][0].names <= loops]
        rest = Expr(tuple(term for term in far if term not in strides))
        terms: Hashable = rest
        if not at.names.isdisjoint(self.derived):
            terms = rest.spell(lambda atom: str(self.derived.get(atom.split()[0], atom)))
        return terms, round(at.offset / _NEAR), *sorted(stride for _, stride in strides)

    def _once(self, streams: Sequence[_Stream]) -> float:
        places: dict[Hashable, float] = {}
        for each in streams:
            places[each.place] = max(places.get(each.place, 0), each.whole.moved)
        return min(self._size(streams[0].first.buffer), sum(places.values()))

    def _touched(self, stream: _Stream, blocks: float, part: float = 1, unit: int = 0) -> Footprint:
        """By so many consecutive blocks, in this part of their lives."""
        access, counts = (
            stream.first,
            dict[str, float](zip(THREADS, self.launch.block, strict=True)),
        )
        share = blocks / self.blocks
        for name, extent in zip(BLOCKS, self.launch.grid, strict=True):
            counts[name], blocks = max(1, min(extent, blocks)), blocks / extent
        for loop in access.loops:
            counts[loop.name] = loop.extent
            if not loop.is_unrolled:
                counts[loop.name] = count = max(1, loop.extent * part)
                part, share = part * loop.extent / count, share * count / loop.extent
        digits = Ranges(counts, self.sizes, self.derived).digits(access.at)
        useful, moved = footprint(
            digits + stream.offsets, access.width, access.buffer.dtype.bits / 8, unit or stream.unit
        )
        # Guards leave some of it out, and digits may not be independent.
        most = (stream.asked.lines * unit or stream.requested) * share
        if most < moved * (_CLEARLY_LESS if stream.is_guarded else 1):
            useful, moved = useful * most / moved, most
        size = self._size(access.buffer)
        return Footprint(min(useful, size), min(moved, size))

    def _during(self, stream: _Stream, part: float) -> Footprint:
        """What it touches in this part of the kernel's time."""
        blocks = self.blocks * part
        return self._touched(stream, max(blocks, self.together), min(1, blocks / self.together))

    def _refetched(self, stream: _Stream) -> tuple[float, float]:
        """The bytes that one stream moves again, and the part of them that it uses.

        Over the time in which L2 fills, the footprint grows at the rate at which L2 misses.
        """
        room = self.target.l2_bytes / 2
        once = stream.whole.moved
        if self.total <= room or once < room / 8 or stream.requested < _REUSED * once:
            return 0, 1
        if self._window is None:
            guess = room / self.total
            filled = sum(
                min(
                    self._size(some[0].first.buffer),
                    sum(self._during(s, guess).moved for s in some),
                )
                for some in self.groups.values()
            )
            self._window = guess * min(1, room / max(1, filled))
        turns = prod(loop.extent for loop in stream.serial)
        part = min(1, max(self._window, 2 * self.together / self.blocks / turns))  # two at least
        early, late = self._during(stream, part / 2), self._during(stream, part)
        missed = late.moved + (late.moved - early.moved) * 2 * (1 - part) / part
        missed = min(missed, stream.requested)
        return missed - once if missed > 1.1 * once else 0, late.useful / max(1, late.moved)

    def _second_reads(self, streams: Sequence[_Stream], once: float) -> float:
        """The bytes that several streams share, and that L2 loses between one and another."""
        shared = sum(each.whole.moved for each in streams) - once
        if shared < once / 8 or self.total <= self.target.l2_bytes / 4:
            return 0
        starts = [self._starts(each) for each in streams]
        pace = self.total / max(1, streams[0].first.buffer.size.evaluate(self.sizes))  # an element
        lost = 0.0
        for later in range(1, len(streams)):
            kept = 0.0
            for earlier in range(max(0, later - 8), later):
                pairs = zip(starts[earlier], starts[later], strict=True)
                apart = sum(abs(a - b) for a, b in pairs) / len(starts[later]) * pace
                kept = max(kept, self._kept(streams[earlier].serial, streams[later].serial, apart))
            lost += streams[later].whole.moved * (1 - kept)
        return min(lost, shared)

    def _starts(self, stream: _Stream) -> list[int]:
        """Where three blocks begin in the buffer."""
        at: Expr = stream.first.at
        known = {name: self.sizes[name] for name in at.names if name in self.sizes}
        indices = [spread(*each) for each in zip(BLOCKS, self.launch.grid, strict=True)]
        places = (
            dict(zip(BLOCKS, each, strict=True)) for each in [*zip(*indices, strict=True)][:3]
        )
        return [at.evaluate(dict.fromkeys(at.names, 0) | known | place) for place in places]

    def _kept(self, first: Sequence[Loop], second: Sequence[Loop], apart: float) -> float:
        """The part of one pass's data that a second finds in L2. Each has these serial loops."""
        if first == second:
            return kept_in_l2(apart, self.target)
        common = prod(loop.extent for loop in first if loop in second)
        distance = self.total * self.together / self.blocks / common
        turns = [any(loop.is_backward for loop in each) for each in (first, second)]
        if turns[0] != turns[1] and apart < distance:  # it starts with what was read last
            return min(1, self.target.l2_bytes / 2 / distance)
        return kept_in_l2(max(distance, apart), self.target)

    def _split_sectors(self, stream: _Stream) -> float:
        """Those at the ends of the runs that a warp stores, which other warps complete."""
        if not stream.asked.uncovered:
            return 0
        access, counts, lanes = stream.first, dict[str, float](), float(WARP)
        for name, extent in zip(THREADS, self.launch.block, strict=True):
            counts[name], lanes = max(1, min(extent, lanes)), lanes / extent
        counts |= {loop.name: loop.extent for loop in access.loops}
        far = Expr(tuple(term for term in access.at.terms if not _is_nudge(term)))
        digits = Ranges(counts, self.sizes, self.derived).digits(far) + stream.offsets
        useful, moved = footprint(digits, access.width, access.buffer.dtype.bits / 8, SECTOR_BYTES)
        whole = min(stream.whole.moved, stream.requested)
        return min(min(1, moved / useful - 1) * whole / SECTOR_BYTES, stream.asked.uncovered)

    def _through_l2(self, stream: _Stream) -> tuple[float, float, float]:
        """Bytes, requests and partial writes. Stores go through L1."""
        asked = stream.asked
        if stream.first.kind != "load":
            return asked.sectors * SECTOR_BYTES, 0, asked.partial_sectors
        missed = min(1, self._past_l1(stream) / max(1, stream.requested))
        return missed * asked.sectors * SECTOR_BYTES, missed * asked.lines, 0

    def _past_l1(self, stream: _Stream) -> float:
        """L1 answers a block's later loads, if it holds all the lines that are in use."""
        once, launch, sms = stream.whole.moved, self.launch, self.target.multiprocessors
        room = (_L1_BYTES - launch.shared_bytes * launch.resident) * 0.75
        if stream.requested < _REUSED * once:
            return stream.requested
        if once <= room:
            return once * sms
        if stream.serial:
            in_use = self._touched(stream, 1, 0, LINE_BYTES).moved * self.together / sms
            if in_use > room:
                return stream.requested
        return self._touched(stream, 1).moved * self.blocks
