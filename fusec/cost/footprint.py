"""How much memory an index touches, when each name in it takes a given number of values.

An index is a sum of digits: a stride times an atom that takes some number of evenly spaced values.
A quotient and its remainder count as independent. Counts may be fractions, which keeps them smooth.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import ceil, gcd, prod
from typing import NamedTuple

from fusec.symbolic import Atom, Call, Expr, Symbol

Digit = tuple[float, float]  # stride and count


class Derived(NamedTuple):
    """An index that was a value: computed from `origin`, or loaded from that place."""

    origin: Expr
    extent: int
    is_data: bool


class Footprint(NamedTuple):
    useful: float  # bytes
    moved: float  # those of the units that hold them


class Ranges(NamedTuple):
    counts: Mapping[str, float]  # of threads, blocks and loops
    sizes: Mapping[str, int]
    derived: Mapping[str, Derived]

    def digits(self, expr: Expr) -> list[Digit]:
        found: list[Digit] = []
        for monomial, coefficient in expr.terms:
            stride, count = float(abs(coefficient)), 1.0
            for atom in monomial:
                if atom.varies or not atom.names.isdisjoint(self.derived):
                    step, values = self._values(atom)
                    stride, count = stride * step, count * values
                else:
                    stride *= abs(Expr.of(atom).evaluate(self.sizes))
            if stride and count > 1:
                found.append((stride, count))
        return found

    def _values(self, atom: Atom) -> Digit:
        if isinstance(atom, Symbol):
            if atom.name not in self.derived:
                return 1, self.counts.get(atom.name, 1)
            origin, extent, is_data = self.derived[atom.name]
            count = max(1, min(extent, _distinct(self.digits(origin))))
            return extent / count if is_data else 1, count
        assert isinstance(atom, Call)
        first, last = atom.args[0], atom.args[-1]
        if atom.function not in ("div", "mod", "ceilDiv") or last.varies:
            count = max(_distinct(self.digits(each)) for each in atom.args)
            return 1, min(count, atom.high - atom.low + 1)
        digits, divisor = self.digits(first), max(1, last.evaluate(self.sizes))
        count, span = _distinct(digits), 1 + sum(stride * (n - 1) for stride, n in digits)
        if atom.function == "mod":
            step = gcd(divisor, *(int(stride) for stride, _ in digits))
            count, span = min(count, divisor / step), min(span, divisor - step + 1)
        else:
            count, span = min(count, ceil(span) / divisor), span / divisor
        return (max(1, (span - 1) / (count - 1)), count) if count > 1 else (1, 1)


def offset_digits(offsets: Sequence[int]) -> list[Digit]:
    """Sorted constants, such as a stencil's, as evenly spaced groups of evenly spaced groups."""
    if len(offsets) < 2:
        return []
    widest, groups = max(b - a for a, b in pairwise(offsets)), [[offsets[0]]]
    for before, offset in pairwise(offsets):
        if offset - before > widest / 4:
            groups.append([])
        groups[-1].append(offset)
    outer = (groups[-1][0] - groups[0][0]) / (len(groups) - 1), len(groups)
    return [outer, *offset_digits(max(groups, key=len))]


def _runs(digits: Iterable[Digit], width: float, gap: float) -> tuple[float, float, float]:
    """The length of a run, their number and their least distance. Runs within `gap` are one."""
    run, span, count, distance = width, width, 1.0, 0.0
    for stride, values in sorted(digits):
        span += stride * (values - 1)
        if not distance and stride <= run + gap:
            run = span
        else:
            distance = distance or stride
            count = min(count * values, (span - run) / distance + 1)
    return run, count, distance


def _distinct(digits: list[Digit]) -> float:
    return prod(_runs(digits, 1, 0)[:2]) if digits else 1


def footprint(digits: list[Digit], width: int, element_bytes: float, unit: int) -> Footprint:
    """Of accesses of `width` elements, to memory that moves `unit` bytes at a time."""
    useful = prod(_runs(digits, width, 0)[:2]) * element_bytes
    run, count, distance = _runs(digits, width, unit / element_bytes - 1)
    run, distance = run * element_bytes, distance * element_bytes
    alignment = gcd(int(distance), unit) if distance == int(distance) else 1
    # A run starts anywhere in a unit that its alignment allows.
    moved = count * (ceil(run / alignment) * alignment + unit - alignment)
    return Footprint(min(useful, moved), moved)
