"""What part of a tensor a tile of the iteration space touches."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from fusec.auto.space import Dimension, Dimensions, Stream
from fusec.cost.model import SECTOR_BYTES
from fusec.target import VECTOR_BYTES

Tile = Mapping[Dimension, float]
"""How many neighbouring elements it spans along each dimension."""

_NEAR = 8  # elements; reads that are further apart share nothing within a thread


class Halo(NamedTuple):
    """A stream's offsets, as a window that moves with the indices."""

    copies: int  # windows that lie far apart
    width: int  # elements side by side, within the least stride
    along: dict[Dimension, int]  # further elements along each dimension


@lru_cache(maxsize=1 << 10)
def halo_of(stream: Stream) -> Halo:
    rests, copies, along = list(stream.offsets), 1, {}
    if len(rests) == 1:
        return Halo(1, 1, {})
    rests = [each - min(rests) for each in rests]
    for each, stride in reversed(stream.strides.items()):
        if stride and each not in stream.irregular:
            nearby = stride // 4 if stride > _NEAR else 0  # an inner index may step back a little
            digits = [(rest + nearby) // stride for rest in rests]
            rests = [rest - digit * stride for rest, digit in zip(rests, digits, strict=True)]
            if max(digits) - min(digits) > _NEAR:
                copies *= len(set(digits))
            elif max(digits) > min(digits):
                along[each] = max(digits) - min(digits)
    width = max(rests) - min(rests) + 1
    if width > _NEAR:
        copies, width = copies * len(set(rests)), 1
    return Halo(min(copies, len(stream.offsets)), width, along)


def staged_lanes(stream: Stream) -> int:
    """The most elements that a thread moves at once between memory and a shared tile."""
    return VECTOR_BYTES // max(2, stream.element_bytes)


def innermost(stream: Stream) -> Dimension | None:
    """The dimension along which neighbours share a sector."""
    for each, stride in stream.strides.items():
        if stride and not each.is_selector:
            return each if stride * stream.element_bytes <= SECTOR_BYTES // 2 else None
    return None


def run_of(stream: Stream, dimensions: Dimensions) -> Dimensions:
    """The innermost dimensions across which a stream has one stride, which may be 0."""
    wanted = stream.strides.get(dimensions[-1], 0)
    for count, each in enumerate(reversed(dimensions)):
        if count and (stream.strides.get(each, 0) != wanted or each in stream.irregular):
            return dimensions[-count:]
        wanted *= each.size
    return dimensions


def spread(dimensions: Dimensions, count: float, tile: dict[Dimension, float]) -> None:
    """Add to `tile` what `count` neighbours along the merged dimensions span."""
    for each in reversed(dimensions):
        if count <= each.size:
            tile[each] = count
            return
        tile[each] = each.size
        count /= each.size


def footprint(stream: Stream, tile: Tile, gap: int = SECTOR_BYTES) -> tuple[float, int]:
    """The separate runs that a tile touches, and the bytes of each, bridging gaps under `gap`."""
    copies, width, along = halo_of(stream)
    size = stream.element_bytes
    runs, length = float(copies), float(width * size)
    for each, stride in stream.strides.items():
        count = tile.get(each, 1) + along.get(each, 0)
        if stride * size < length + gap:
            length += stride * size * (count - 1)
        else:
            runs *= count
    return runs, round(length / size) * size
