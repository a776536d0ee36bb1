"""Whether an array fits in this machine's memory."""

import os
from collections.abc import Sequence
from math import prod

from fusec.errors import Refusal


def machine_memory() -> int:
    """Windows does not say, and needs no exact figure: there too large an allocation fails."""
    if hasattr(os, "sysconf"):
        return int(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return 1 << 37


def require_memory(name: str, shape: Sequence[int], element_bytes: int) -> None:
    """Refuse an array for which, with a few working copies, this machine has no room."""
    needed, most = prod(shape) * element_bytes, machine_memory() // 3
    if needed > most or prod(filter(None, shape)) >= 2**59:
        raise Refusal(
            f"{name}, of shape {list(shape)}, is too large: it takes {needed >> 20:,} MiB and one "
            f"array may take {most >> 20:,} MiB on this machine; use smaller sizes"
        )
