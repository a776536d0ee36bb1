"""Counter-based random numbers: a value depends only on a seed, an offset and a position."""

from typing import Any

import numpy as np

from fusec.ir.dtypes import DType
from fusec.reference.numerics import Array, numpy_type

_LOW = 0xFFFFFFFF


def philox(key: Any, block: Any, offset: Any) -> list[Array]:
    """The four words of Philox4x32-10. Each argument is 64 bits: two words, the low one first."""
    key, block, offset = (np.asarray(each).astype(np.uint64) for each in (key, block, offset))
    a, b, c, d = block & _LOW, block >> 32, offset & _LOW, offset >> 32
    key_low, key_high = key & _LOW, key >> 32
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b = (second >> 32) ^ b ^ key_low, second & _LOW
        c, d = (first >> 32) ^ d ^ key_high, first & _LOW
        key_low, key_high = (key_low + 0x9E3779B9) & _LOW, (key_high + 0xBB67AE85) & _LOW
    return [a, b, c, d]


def _uniform(seed: Array, offset: Array, position: Array, dtype: DType) -> Any:
    if dtype is DType.DOUBLE:
        a, b, c, d = philox(seed, position // 2, offset)
        return (np.where(position % 2, c << 32 | d, a << 32 | b) >> 11) * 2.0**-53
    word = np.choose(position % 4, philox(seed, position // 4, offset))
    return ((word >> 8) * 2.0**-24).astype(numpy_type(dtype.math))


def draw(distribution: str, seed: Array, offset: Array, position: Array, dtype: DType) -> Array:
    """Floats or doubles, "uniform" on [0, 1) or "normal" by the Box-Muller transform."""
    if distribution == "uniform":
        return np.asarray(_uniform(seed, offset, position, dtype))
    radius, turn = (_uniform(seed, offset, 2 * position + part, dtype) for part in (0, 1))
    return np.asarray(np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * np.pi * turn))
