"""What the axis numbers of a dump say of the order of a tensor's axes.

A tensor's root axes are made together, so they are numbered consecutively, in their order, and
most often right after another tensor's. A schedule may hide some of them, but renumbers none.
"""

import re
from collections.abc import Container, Mapping, Sequence

from fusec.ir.axes import Axis, Domain


def is_run(axes: Sequence[Axis]) -> bool:
    """Whether the axes were made together, as those of a freshly built tensor are."""
    numbers = [axis.number for axis in axes]
    return bool(numbers) and max(numbers) - min(numbers) == len(numbers) - 1


def by_number(axes: Sequence[Axis]) -> Domain:
    return tuple(sorted(axes, key=lambda axis: axis.number))


def number_in(name: str) -> int:
    """The number that ends a name, such as T12 or i7; -1 if there is none."""
    match = re.search(r"\d{1,9}$", name)
    return int(match[0]) if match else -1


def by_name(axes: Sequence[Axis], names: Mapping[Axis, str]) -> Domain:
    """`axes`, with those whose sizes have numbered `names` sorted among their own places."""
    numbered = [axis for axis in axes if number_in(names.get(axis, "")) >= 0]
    ordered = iter(sorted(numbered, key=lambda axis: number_in(names[axis])))
    return tuple(next(ordered) if axis in numbered else axis for axis in axes)


class Numbering:
    def __init__(self, shown: Container[int]) -> None:
        self.shown = shown  # the numbers of all axes in the dump
        self.end = 0  # the number after the last tensor's
        self._ends = {0}

    def _starts(self, axes: Sequence[Axis | None]) -> set[int]:
        return {a.number - at for at, a in enumerate(axes) if a and a.number in self.shown}

    def note(self, root: Domain) -> None:
        self.end = min(self._starts(root), default=self.end) + len(root)
        self._ends.add(self.end)

    def support(self, axes: Sequence[Axis | None]) -> int:
        """How well the numbers bear this order out, from 0 to 3. None is a hidden axis."""
        starts = self._starts(axes)
        if len(starts) != 1:
            return int(not starts)
        (start,) = starts
        own = {axis.number for axis in axes if axis}
        others = (n in self.shown and n not in own for n in range(start, start + len(axes)))
        return 0 if start < 0 or any(others) else 1 + (start in self._ends) + (start == self.end)

    def ordered(self, axes: Domain) -> Domain:
        """`axes` in the order that the numbers bear out best. Hidden ones keep theirs."""
        known = {axis.number: axis for axis in axes if axis.number in self.shown}
        orders = [axes]
        for start in range(max(known) - len(axes) + 1, min(known) + 1) if known else ():
            hidden = (axis for axis in axes if axis.number not in known)
            orders.append(tuple(known.get(start + at) or next(hidden) for at in range(len(axes))))
        return max(orders, key=self.support)
