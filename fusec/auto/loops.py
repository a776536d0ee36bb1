"""Writing one tensor's steps with labels for its loops, so that no scheduler counts axes."""

from __future__ import annotations

from collections.abc import Sequence

from fusec.auto.context import Context
from fusec.symbolic import Expr


class Loops:
    """A step on a label that the tensor lacks is skipped, so one recipe serves every tensor."""

    def __init__(self, context: Context, name: str, labels: Sequence[str]) -> None:
        self.context, self.name, self.labels = context, name, list(labels)

    def __contains__(self, label: str) -> bool:
        return label in self.labels

    def step(self, step: str, label: str, *arguments: object) -> None:
        if label in self:
            self.context.step(step, self.name, self.labels.index(label), *arguments)

    def rename(self, **names: str) -> None:
        self.labels = [names.get(label, label) for label in self.labels]

    def split(self, label: str, factor: int | Expr, part: str, outer: bool = False) -> None:
        """Split `part`, of extent `factor`, off the inner (or outer) end of `label`."""
        if label in self and factor != 1:
            self.step("split", label, factor, *["outer"] * outer)
            self.labels.insert(self.labels.index(label) + (not outer), part)

    def merge(self, labels: Sequence[str], merged: str) -> None:
        present = [label for label in labels if label in self]
        self.make_adjacent(*present)
        for label in present[1:]:
            self.step("merge", present[0])
            self.labels.remove(label)
        if present:
            self.rename(**{present[0]: merged})

    def pair(self, step: str, first: str, second: str, *arguments: object) -> None:
        """A step on two neighbouring axes."""
        if first in self and second in self:
            self.make_adjacent(first, second)
            self.step(step, first, *arguments)

    def make_adjacent(self, *labels: str) -> None:
        if labels:
            before = self.labels[: self.labels.index(labels[0])]
            self.reorder(*(label for label in before if label not in labels), *labels)

    def reorder(self, *labels: str) -> None:
        """Put these first, in this order."""
        order = [label for label in labels if label in self]
        order += [label for label in self.labels if label not in order]
        if order != self.labels:
            self.context.step("reorder", self.name, *map(self.labels.index, order))
            self.labels = order

    def arrange(self, **types: str) -> None:
        """Order the loops as given, and give each its parallel type."""
        self.reorder(*types)
        for label, kind in types.items():
            if kind != "Serial":
                self.step("parallelize", label, kind)

    def inline(self, *labels: str) -> None:
        """Inline the leading loops that have these labels."""
        if count := sum(label in self for label in labels):
            self.context.inlined.append((self.name, count))

    def rfactor(self, labels: Sequence[str], new_name: str) -> Loops:
        """Reduce `labels` first; return the loops of the new tensor."""
        present = [label for label in labels if label in self]
        self.context.step("rfactor", self.name, *map(self.labels.index, present), f"as={new_name}")
        first = Loops(self.context, new_name, self.labels)
        self.labels = [label for label in self.labels if label not in present]
        return first
