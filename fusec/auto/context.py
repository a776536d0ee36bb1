"""What the planner knows while it plans one variant."""

from __future__ import annotations

from collections.abc import Mapping
from math import gcd
from typing import NamedTuple

from fusec.errors import Location
from fusec.ir.fusion import Fusion
from fusec.symbolic import Expr, product
from fusec.target import Target

AUTOMATIC = Location("the automatic schedule")


class Goal(NamedTuple):
    """What one variant is for."""

    sample: Mapping[str, int]  # the sizes that it is tuned for
    any_size: bool = False  # it may not put an upper bound on a size
    vectors: bool = True  # the arguments are aligned
    scheduler: str = "auto"
    stays_whole: bool = False  # what can be one kernel is, even if it is slower
    is_last: bool = False  # no later variant takes the sizes that it suits badly


class Context:
    def __init__(
        self, fusion: Fusion, goal: Goal, derived: list[tuple[str, Expr]], target: Target
    ) -> None:
        self.fusion, self.goal, self.target, self.derived = fusion, goal, target, dict(derived)
        self.sample = {**goal.sample, **{n: e.evaluate(goal.sample) for n, e in derived}}
        for tensor in map(fusion.__getitem__, (*fusion.inputs, *fusion.outputs)):
            # A run-time stride is likely to follow the declared order, but is not known to be 1.
            least = 2
            for axis in reversed(tensor.memory_order if tensor.strided else ()):
                for name in tensor.strides[tensor.axes.index(axis)].names:
                    self.sample.setdefault(name, least)
                least = self.estimate(axis.extent * tensor.strides[tensor.axes.index(axis)])
        self._elements: dict[str, int] = {}

    def value(self, size: Expr) -> int:
        """An expression of sizes at the sample."""
        return int(size.evaluate(self.sample)) if size.constant is None else size.constant

    def estimate(self, size: Expr) -> int:
        """A size at the sample, and at least 1."""
        return max(1, self.value(size))

    def elements_of(self, name: str) -> int:
        """How many memory holds."""
        if name not in self._elements:
            stored = (axis.extent for axis in self.fusion[name].axes if not axis.is_broadcast)
            self._elements[name] = self.estimate(product(stored))
        return self._elements[name]


def alignment_of(length: Expr, most: int) -> int:
    """The largest factor of `most` of which `length` is sure to be a multiple."""
    return gcd(most, *[coefficient for _, coefficient in length.terms])


def ceil_ratio(a: int, b: int) -> int:
    return -(-a // b)
