"""Fitting a fusion's declared memory layouts to the arrays that a caller has."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fusec.errors import Refusal
from fusec.ir.fusion import Fusion
from fusec.ir.tensor import Tensor
from fusec.lower.plan import Argument
from fusec.symbolic import Symbol


class Layout(NamedTuple):
    """Positions of axes."""

    order: tuple[int, ...]  # outermost in memory first
    strided: tuple[int, ...]  # whose strides are given at run time


def stride_values(
    argument: Argument, shape: Sequence[int], strides: Sequence[int], sizes: Mapping[str, int]
) -> dict[str, int] | None:
    """The run-time strides under which `argument` describes an array; None if there are none."""
    rows = list(zip(shape, argument.strides, strides, strict=True))
    found = {
        wanted.atom.name: max(0, given)
        for _, wanted, given in sorted(rows, key=lambda row: row[0])  # the longest axis decides
        if isinstance(wanted.atom, Symbol) and wanted.atom.name not in sizes
    }
    known = {**sizes, **found}
    fits = all(size == 1 or wanted.evaluate(known) == given for size, wanted, given in rows)
    return found if fits or 0 in shape else None


def layout_of(tensor: Tensor, shape: Sequence[int], strides: Sequence[int]) -> Layout:
    """The layout with the fewest run-time strides that describes an array."""
    # Axes that take no room go outermost, where they do not part dense neighbours.
    order = sorted(range(len(shape)), key=lambda p: (shape[p] > 1 and strides[p] > 0, -strides[p]))
    strided, dense = [], 1
    for place in reversed(order):
        if tensor.axes[place].is_broadcast:
            if shape[place] > 1 and strides[place]:
                problem = f"axis {place} of {tensor.name} is an expanded broadcast, stored once"
                raise Refusal(f"{problem}, so its stride must be 0, not {strides[place]}")
        elif shape[place] > 1:
            if strides[place] != dense:
                strided.append(place)
            dense = strides[place] * shape[place]
    return Layout(tuple(order), tuple(strided))


def with_layouts(fusion: Fusion, layouts: Mapping[str, Layout]) -> Fusion:
    """A copy whose inputs and outputs lie as given. An in-place output follows its input."""
    result = fusion.copy()
    followers = {y: layouts[x] for y, x in fusion.inplace.items() if x in layouts}
    for name, (order, strided) in {**layouts, **followers}.items():
        tensor = fusion[name]
        reduced = [axis for axis in tensor.logical if axis.is_reduction]
        allocation = (*(tensor.axes[place] for place in order), *reduced)
        given = tuple(tensor.axes[place] for place in sorted(strided))
        result.put(tensor._replace(allocation=allocation, strided=given))
    return result


@lru_cache(4096)
def span_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """The elements from an array's first to its last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


class Footprint(NamedTuple):
    """The memory that an array takes, from its address on."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def at(self, address: int, owner: object = None) -> np.ndarray:
        """An array of unsigned integers over that memory, which keeps `owner` alive."""
        interface = {
            "shape": self.shape,
            "strides": tuple(stride * self.itemsize for stride in self.strides),
            "typestr": f"<u{self.itemsize}",
            "data": (address, False),
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


@lru_cache(4096)
def overlap(lower: Footprint, upper: Footprint, distance: int) -> bool:
    """Whether arrays that start `distance` bytes apart share a byte; interleaved ones do not."""
    return np.shares_memory(lower.at(1), upper.at(1 + distance))


def repeats_elements(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether two indices may share an address: some axis does not step over those inside it."""
    span = 0
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride <= span:
            return 0 not in shape
        span += stride * (size - 1)
    return False
