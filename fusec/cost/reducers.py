"""The instructions of a scan's and a sort's own work, for kernels that are not lowered yet."""

from functools import cache
from math import log2
from typing import NamedTuple

from fusec.cost.instructions import Instructions, function_cost, total_of
from fusec.ir.dtypes import DType
from fusec.ir.reducers import REDUCERS, Number

_KEY, _MERGE = 8, 12  # counted in what NVRTC 13 builds for keys of 64 bits
_LARGEST_TILE = 1 << 14


class _Term(NamedTuple):
    dtype: DType


class _Counting:
    """Spells a reducer's formulas as their costs."""

    def __init__(self) -> None:
        self.costs: list[tuple[Instructions, float]] = []

    def __call__(self, function: str, *operands: _Term, approximate: bool = False) -> _Term:
        self.costs.append((function_cost(function, operands[-1].dtype, approximate), 1))
        return operands[-1]

    def roughly(self, function: str, *operands: _Term) -> _Term:
        return self(function, *operands, approximate=True)

    def constant(self, value: Number, dtype: DType) -> _Term:
        return _Term(dtype)

    def cast(self, term: _Term, dtype: DType) -> _Term:
        return _Term(dtype)

    def let(self, name: str, term: _Term) -> _Term:
        return term


@cache
def scan_cost(reducer: str, dtype: DType, combines: int, finishes: bool = False) -> Instructions:
    """Of merging states so many times, and perhaps making an element of the result from one."""
    row, f = REDUCERS[reducer], _Counting()
    state = [_Term(dtype.math)] * len(row.parts)
    assert row.combine
    for _ in range(combines):
        row.combine(f, state, state)
    if finishes:
        row.finish(f, state)
    return total_of(f.costs)


def sort_cost(kept: int | float) -> Instructions:
    """For each element of a tile of which so many are kept: its key, and a merge for each bit."""
    return Instructions(logic=_KEY + _MERGE * log2(min(max(2, kept), _LARGEST_TILE)))
