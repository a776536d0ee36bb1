"""How one thread reaches each stream under a layout, whatever the factors."""

from __future__ import annotations

from math import gcd, prod
from typing import NamedTuple

from fusec.auto.context import ceil_ratio
from fusec.auto.plans.plan import Band, Layout, Ragged
from fusec.auto.plans.tiles import footprint, halo_of, innermost, run_of, spread
from fusec.auto.space import Dimension, Stream
from fusec.cost.model import kept_in_l2
from fusec.target import VECTOR_BYTES

_STRIDED_BYTES = 64  # a thread's elements come from whole vectors up to this far apart
_L1_BYTES = 64 << 10
_RUNNING_ROWS = 4096  # more than the card works on at a time
_PART_OF_A_BYTE = 200  # instructions' worth of the atomic loop that stores one
_SHIFT, _DIVISION = 7, 5  # instructions to move a vector into place, and to divide an index


class Reach(NamedTuple):
    """A stream, for one tile of a thread's lanes."""

    stream: Stream
    alike: int  # streams that are reached alike
    bands: tuple[Band, ...]  # those that it follows
    accesses: float
    vector_bytes: int  # that each moves
    extra: float  # instructions besides the accesses
    registers: float
    is_aligned: bool
    is_streamed: bool  # it brings new data with each element, rather than data from a cache
    is_near: bool  # what the running blocks read of it stays in each SM's own cache
    passes: int  # over it, with a reduction between each two
    device_bytes: float  # in one pass


def reaches_of(layout: Layout, levels: dict[object, int]) -> list[Reach]:
    space, every = layout.space, (*layout.bands, *layout.sides)
    tile: dict[Dimension, float] = {}
    for band in every:
        spread(band.dimensions, band.lanes, tile)
    total = sum(stream.moved for stream in space.streams)
    shared = {each.stream for each in layout.stagings if each.in_shared}
    found: dict[object, Reach] = {}
    for stream in space.streams:
        passes = len({levels[member] for member in stream.members})
        offsets = tuple(sorted(offset - min(stream.offsets) for offset in stream.offsets))
        is_covered = _is_covered(layout, stream, tile)
        kind = stream.element_bytes, stream.is_store, is_covered
        key = kind, *stream.strides.items(), passes, offsets
        if (key, stream in shared) in found:
            known = found[key, stream in shared]
            found[key, stream in shared] = known._replace(alike=known.alike + 1)
            continue
        bands = tuple(b for b in every if not stream.strides.keys().isdisjoint(b.dimensions))
        most = max(member.elements for member in stream.members)
        is_streamed = prod(each.size for each in space.selectors.union(stream.strides)) * 2 > most
        cost = _tile_cost(layout, stream, tile, bands)
        device = 0 if is_covered else _device_bytes(layout, stream, total)
        reach = Reach(
            stream, 1, bands, *cost, is_streamed, _is_near(layout, stream), passes, device
        )
        found[key, stream in shared] = reach
    return list(found.values())


def _tile_cost(
    layout: Layout, stream: Stream, tile: dict[Dimension, float], bands: tuple[Band, ...]
) -> tuple[float, int, float, float, bool]:
    size, halo = stream.element_bytes, halo_of(stream)
    distinct = prod(tile.get(each, 1) for each in stream.strides)
    window = prod(tile.get(each, 1) + halo.along.get(each, 0) for each in stream.strides)
    elements = min(window * halo.width * halo.copies, distinct * len(stream.offsets))
    breaks = sum(len(run_of(stream, band.dimensions)) < len(band.dimensions) for band in bands)
    divisions = _DIVISION * (breaks + len(stream.irregular) * (not stream.looks_up))
    unpacking = 0.75 * elements * (size < 4)
    if stream.is_store and stream.bits < 8 and distinct < 2:
        return elements, size, _PART_OF_A_BYTE, elements, True
    inner = innermost(stream)
    # Lanes that each look up a row leave the vectors within those rows whole.
    is_by_rows = stream.looks_up and inner in layout.bands[0].dimensions[-1:]
    along = bands[:1] if is_by_rows else bands
    unbroken = min((_unbroken(layout, stream, band) for band in along), default=VECTOR_BYTES)
    if unbroken < VECTOR_BYTES:
        lanes = max(band.lanes for band in bands)
        if not any(stream.strides.get(band.dimensions[-1]) for band in bands if band.lanes > 1):
            return 2, size, lanes + 2 * _DIVISION, 2, True  # one value, or the next, for each lane
        # Only what a cache holds is loaded in pairs and fours.
        is_repeated = any(not m.dimensions <= stream.strides.keys() for m in stream.members)
        unbroken = unbroken if is_repeated else 1
        accesses = max(elements, lanes) / unbroken
        return accesses, unbroken * size, unpacking + accesses * 2 * _DIVISION, 2 * accesses, True
    runs, length = footprint(stream, tile, 1 if stream.is_store else _STRIDED_BYTES)
    runs = min(runs, max(1, elements * size / length))
    width = min(VECTOR_BYTES, length & -length if stream.is_store else 1 << length.bit_length() - 1)
    if inner is None or length == size or not layout.space.context.goal.vectors:
        return elements, size, unpacking + divisions, elements, True
    is_aligned = _is_aligned(layout, stream, tile, width // size)
    if stream.is_store and not is_aligned:
        return elements, size, unpacking + elements, elements, True
    vectors = runs * ceil_ratio(length, width)
    spare = runs * (not is_aligned)
    extra = unpacking + divisions + vectors * _SHIFT * (not is_aligned)
    return vectors + spare, width, extra, (vectors + spare) * max(4, width) / 4, is_aligned


def _unbroken(layout: Layout, stream: Stream, band: Band) -> int:
    """How many of a band's lanes are sure to lie evenly in a stream; a vector's bytes, if all."""
    if band.lanes == 1:
        return VECTOR_BYTES
    last = band.dimensions[-1]
    if last in stream.irregular and (stream.looks_up or last.multiple % band.lanes):
        return 1
    is_first = band is layout.bands[0]
    if is_first and layout.phases > 1:
        is_dense = stream.strides.get(layout.bands[1].dimensions[-1]) == band.size
        return VECTOR_BYTES if is_dense else 1
    run = run_of(stream, band.dimensions)
    if len(run) >= (layout.row if is_first and layout.row else len(band.dimensions)):
        return VECTOR_BYTES
    multiple = prod(each.multiple for each in run)
    is_even = multiple % band.lanes == 0 or (band.lanes % multiple == 0 and _are_whole(band))
    return VECTOR_BYTES if is_even else gcd(multiple, band.lanes)


def _are_whole(band: Band) -> bool:
    """Whether the lanes are whole inner dimensions and an even part of the next."""
    lanes = band.lanes
    for each in reversed(band.dimensions):
        if each.multiple % lanes == 0:
            return True
        if not each.extent.constant or lanes % each.size:
            return False
        lanes //= each.size
    return True


def _is_aligned(layout: Layout, stream: Stream, tile: dict[Dimension, float], width: int) -> bool:
    if min(stream.offsets) % width and len(stream.offsets) == 1:
        return False
    if halo_of(stream).copies > 1 and any(offset % width for offset in stream.offsets):
        return False
    if layout.ragged is not Ragged.NOTHING:  # the loops are aligned to a dense tensor
        dense = 1
        for each in (d for band in layout.bands for d in reversed(band.dimensions)):
            is_known = each not in stream.irregular
            if (stream.strides.get(each, 0) - dense) % width or not (
                is_known or dense % width == 0
            ):
                return False
            dense *= each.size
        return True
    length = 1  # of the run that a thread takes; each of its other runs must be aligned too
    for each, stride in stream.strides.items():
        count = int(tile.get(each, 1))
        if stride != length and stride >= width and count > 1 and stream.multiples[each] % width:
            return False
        length = stride * count if stride == length else length
    for band in (*layout.bands, *layout.sides):
        run = run_of(stream, band.dimensions) if band.dimensions else ()
        for each in band.dimensions:
            if each in stream.strides and not (each in run[:-1] and band.lanes > 1):
                is_inside = tile.get(each, 1) == each.extent.constant
                steps = band.lanes if each is run[-1] else int(tile.get(each, 1))
                if not is_inside and stream.multiples[each] * steps % width:
                    return False
    return True


def _is_near(layout: Layout, stream: Stream) -> bool:
    touched, repeats = stream.element_bytes, 1
    for each in (d for band in (*layout.sides, *layout.bands) for d in reversed(band.dimensions)):
        if each not in stream.strides:
            repeats *= each.size
        elif repeats < _RUNNING_ROWS:
            touched *= each.size
    return not stream.is_store and min(touched, stream.bytes) <= _L1_BYTES


def _is_covered(layout: Layout, stream: Stream, tile: dict[Dimension, float]) -> bool:
    """Whether another load of the same tensor brings its elements into the cache."""
    for other in layout.space.loads.get(stream.name, ()) if not stream.is_store else ():
        further = other.strides.keys() - stream.strides.keys()
        is_wider = further and stream.strides.items() <= other.strides.items()
        in_thread = is_wider and all(tile.get(each, 1) == each.size for each in further)
        if not other.looks_up and (stream.looks_up or in_thread):
            return True
    return False


def _device_bytes(layout: Layout, stream: Stream, total: int) -> float:
    """Whole sectors, read again wherever a loop comes back to them after L2 has let them go."""
    runs, length = footprint(stream, {each: each.size for each in stream.strides})
    sectors = runs * (length if runs == 1 else -(-length // 32) * 32)
    once = sectors if stream.looks_up else min(stream.bytes, sectors)
    once = min(once, max(stream.bytes, 32))
    bands = [band for band in reversed(layout.bands) if band is not layout.first]
    bands += [layout.first] if layout.first else []
    repeats = 1
    for each in (d for band in bands for d in band.dimensions):
        if each in stream.strides or not any(each in m.dimensions for m in stream.members):
            break
        repeats *= each.size
    target = layout.space.context.target
    if stream.is_store or once * 16 < target.l2_bytes:
        return once
    return once * (1 + (repeats - 1) * (1 - kept_in_l2(total / repeats, target)))
