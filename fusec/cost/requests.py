"""What memory does for one warp's load or store: sectors, lines and bank conflicts."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from fusec.cost.model import FETCH_BYTES, LINE_BYTES, SECTOR_BYTES
from fusec.cost.sample import Indices, Lanes, Masks
from fusec.target import WARP

_ALL_LANES = (1 << WARP) - 1
_BANKS, _BANK_BYTES, _TAGS = 32, 4, 4


def _requests(at: Indices, masks: Masks) -> Iterator[tuple[Lanes, int]]:
    """The active lanes' indices in some of the sampled warps, and how many each stands for.

    Warps whose lanes are all active are so alike that two of them will do.
    """
    full = [warp for warp, mask in enumerate(masks) if mask == _ALL_LANES]
    if full:
        yield at.lanes(full[0]), len(full) - len(full) // 2
    if len(full) > 1:
        yield at.lanes(full[-1]), len(full) // 2
    for mask, count in Counter(masks).items():
        if mask not in (0, _ALL_LANES):
            lanes = at.lanes(masks.index(mask))
            yield [index for lane, index in enumerate(lanes) if mask >> lane & 1], count


class Request(NamedTuple):
    """Of global memory, by an average warp, idle ones included."""

    sectors: float
    fetches: float  # the pieces of device memory that hold them
    lines: float
    partial_sectors: float  # what it leaves uncovered of them; that of a few lanes is hidden
    l1_cycles: float
    uncovered: float  # what warps whose lanes are all active leave of their sectors


def global_request(at: Indices, masks: Masks, element_bytes: float, width: int) -> Request:
    """No access is wider than a sector, or crosses one."""
    per_sector = int(SECTOR_BYTES / element_bytes)
    sectors = fetches = lines = partial = uncovered = 0.0
    for lanes, count in _requests(at, masks):
        touched = {index // per_sector for index in lanes}
        sectors += count * len(touched)
        fetches += count * len({each // (FETCH_BYTES // SECTOR_BYTES) for each in touched})
        lines += count * len({each // (LINE_BYTES // SECTOR_BYTES) for each in touched})
        if len(lanes) == WARP:
            uncovered += count * max(0, len(touched) - WARP * width / per_sector)
        if len(lanes) * width <= len(touched) * per_sector / 2:
            partial += count * (len(touched) - len(lanes) * width / per_sector) * len(lanes) / WARP
    warps = len(masks)
    cycles = lines / warps
    if cycles > _TAGS + 1:  # L1 looks up several lines in a cycle, but has shared memory's banks
        cycles = max(cycles / _TAGS, bank_passes(at, masks, element_bytes, width)[0])
    return Request(
        sectors / warps, fetches / warps, lines / warps, partial / warps, cycles, uncovered / warps
    )


def bank_passes(at: Indices, masks: Masks, element_bytes: float, width: int) -> tuple[float, float]:
    """The passes over shared memory of an average warp, and the fewest that its bytes allow."""
    unit = max(_BANK_BYTES, int(width * element_bytes))
    per_unit, slots = int(unit / element_bytes), _BANKS * _BANK_BYTES // unit
    passes = fewest = 0
    for lanes, count in _requests(at, masks):
        for start in range(0, len(lanes), slots):  # wide accesses go a part of a warp at a time
            banks = [word % slots for word in {n // per_unit for n in lanes[start : start + slots]}]
            passes += count * (1 if len(set(banks)) == len(banks) else max(map(banks.count, banks)))
            fewest += count
    return passes / len(masks), fewest / len(masks)
