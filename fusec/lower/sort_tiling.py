"""How a sorted axis is best cut; see Note [A sort is scheduled like a reduction]."""

from typing import NamedTuple

from fusec.target import Target, power_of_two_above

_FEW_KEYS, _KEYS, _MANY_KEYS = 4, 16, 32  # of a thread; see `sort_tiling`
_MOST_THREADS, _REGISTERS = 512, 128  # of a block, and of each of them
_FEW_TILES = 4  # one block takes so many sooner than a kernel merges them


class SortTiling(NamedTuple):
    """The axis as [blocks][serial][keys][threads], where `keys` are Unroll and Vectorize loops."""

    blocks: int  # more than 1 means that kernels merge the runs, and readers come after those
    serial: int
    keys: int
    threads: int


def key_bytes(element_bytes: int) -> int:
    """At most, with its position."""
    return max(8, element_bytes + 4)


def _most_threads(keys: int, copies: int, element_bytes: int, target: Target) -> int:
    """Shared memory holds `copies` of the tile: to merge, of the best so far, and as the result."""
    by_shared = target.shared_bytes // (copies * (keys + 1) * key_bytes(element_bytes))
    by_registers = target.registers // _REGISTERS
    return power_of_two_above(min(_MOST_THREADS, by_shared, by_registers) + 1) // 2


def sort_tiling(
    length: int,
    read: int | float,
    rows: int,
    target: Target,
    element_bytes: int = 4,
    most_keys: int = _MANY_KEYS,
) -> SortTiling:
    """For `rows` of `length` elements, of which `keys_read` are wanted.

    `most_keys` leaves registers for whatever else the kernel does.

    The more keys a thread has, the fewer comparisons cross threads, but the fewer threads fit an
    SM and the further apart are their accesses. The counts are the fastest found on an H100.
    """
    whole, wanted = power_of_two_above(length), power_of_two_above(int(min(read, length)))
    room = target.multiprocessors * _MOST_THREADS  # threads that keep the card busy
    keys = min(whole, _KEYS, most_keys, max(_FEW_KEYS, whole // 4))
    is_little = rows * length < room * _FEW_KEYS
    keys = min(keys, _KEYS // 2) if is_little else keys
    most = _most_threads(keys, 3, element_bytes, target)
    if wanted < whole and 2 * wanted <= keys * most:
        # Each thread more means one more run to merge at the end, so take only enough.
        enough = max(power_of_two_above(room // max(rows, 1) + 1) // 2, wanted // keys, _FEW_KEYS)
        threads = min(whole // keys, enough, most // 2)
        tiles = -(-length // (threads * keys))
        blocks = max(1, min(tiles, enough // threads)) if tiles > _FEW_TILES else 1
    elif whole <= keys * _most_threads(keys, 2, element_bytes, target):
        threads, blocks, tiles = whole // keys, 1, 1
    else:
        if whole >= _MANY_KEYS * _MOST_THREADS and element_bytes <= 4 and not is_little:
            keys = min(_MANY_KEYS, most_keys)
        threads = min(whole // keys // 2, _most_threads(keys, 1, element_bytes, target))
        if is_little:  # merges come anyway, and more SMs can help
            threads = min(threads, _MOST_THREADS // 2)
        blocks = tiles = -(-length // (threads * keys))
    return SortTiling(blocks, -(-tiles // blocks), keys, threads)
