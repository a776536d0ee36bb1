"""How a sorted axis is best cut; see Note [A sort is scheduled like a reduction]."""

from typing import NamedTuple

from fusec.lower.sort_passes import power_of_two
from fusec.target import WARP, Target

_KEYS = 16  # of a thread: with fewer, more comparisons cross threads; more cost occupancy
_MOST_THREADS = 512
_LEAST_BLOCK = 128


class SortTiling(NamedTuple):
    """The axis as [blocks][serial][keys][threads], where `keys` are Unroll and Vectorize loops."""

    blocks: int  # more than 1 means that kernels merge the runs, and readers come after those
    serial: int
    keys: int
    threads: int
    rows: int  # of a block, along another thread axis


def sort_tiling(length: int, read: int | float, rows: int, target: Target) -> SortTiling:
    """For `rows` of `length` elements, of which `keys_read` are wanted."""
    whole, wanted = power_of_two(length), power_of_two(int(min(read, length)))
    room = target.multiprocessors * target.resident_threads // 2
    keys = min(whole, _KEYS if rows * whole >= room * _KEYS // 4 else _KEYS // 2)
    threads = min(whole // keys, _MOST_THREADS)
    if wanted < whole and wanted <= keys * _MOST_THREADS // 2:
        # Each thread more means one more run to merge at the end, so take only enough.
        enough = power_of_two(max(-(-room // max(rows, 1)), wanted // keys, WARP // 8))
        threads = min(threads, enough, _MOST_THREADS // 2)
        tiles = -(-length // (threads * keys))
        blocks = max(1, min(tiles, enough // threads)) if tiles > 4 else 1
    else:
        blocks = tiles = -(-length // (threads * keys))
    return SortTiling(
        blocks, -(-tiles // max(blocks, 1)), keys, threads, max(1, _LEAST_BLOCK // threads)
    )
