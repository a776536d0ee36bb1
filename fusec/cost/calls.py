"""The time of a call of cuBLAS, whose kernels cannot be counted as ours are."""

from collections.abc import Mapping
from math import ceil, hypot
from typing import NamedTuple

from fusec.cost.model import NOT_LAUNCHED, Bound, Estimate, memory_us
from fusec.ir.dtypes import DType
from fusec.schedule.matrices import Gemm
from fusec.target import VECTOR_BYTES, Target

# Measured on an H100.
_START_US = 3.0
_MEMORY_SHARE, _ARITHMETIC_SHARE = 0.95, 0.72
_UNALIGNED = 4  # times as slow are 16-bit products whose columns do not start at a vector
_TILE = 64, 8  # the least that a block takes of the longer side, and of the shorter


class CallCost(NamedTuple):
    moved: dict[str, int]  # bytes, by tensor
    multiplications: int
    time: Estimate


def call_cost(gemm: Gemm, sizes: Mapping[str, int], target: Target) -> CallCost:
    m, n, k, batch = (max(0, each.evaluate(sizes)) for each in gemm[:4])
    if not m * n * batch:
        return CallCost({}, 0, NOT_LAUNCHED)
    moved = {
        each.name: elements * each.dtype.size * (batch if each.stride != 0 else 1)
        for each, elements in zip(gemm.matrices, (m * k, k * n, m * n), strict=True)
    }
    written = moved[gemm.c.name]
    memory = memory_us(sum(moved.values()) - written, written, target)
    sides = zip((max(m, n), min(m, n)), _TILE, strict=True)
    rows, columns = (ceil(side / tile) * tile for side, tile in sides)
    rate = _ARITHMETIC_SHARE * target.products_per_us(gemm.a.dtype.size)
    arithmetic = batch * rows * columns * k / rate
    busy = hypot(memory / _MEMORY_SHARE, arithmetic)
    starts = (
        e.dtype.size * x.evaluate(sizes) for e in gemm.matrices for x in (e.offset, e.leading)
    )
    if gemm.a.dtype in (DType.HALF, DType.BFLOAT16) and any(x % VECTOR_BYTES for x in starts):
        busy = hypot(memory / _MEMORY_SHARE, _UNALIGNED * arithmetic)
    bounds: dict[Bound, float] = {"memory": memory, "arithmetic": arithmetic, "launch": _START_US}
    time = NOT_LAUNCHED._replace(
        us=_START_US + busy,
        bound=max(bounds, key=bounds.__getitem__),
        memory_us=memory,
        arithmetic_us=arithmetic,
        launch_us=_START_US,
    )
    return CallCost(moved, batch * m * n * k, time)
