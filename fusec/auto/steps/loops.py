"""Writing steps with labels for a tensor's loops, so that nothing else counts axes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from fusec.auto.context import AUTOMATIC, Context
from fusec.ir.fusion import StepText
from fusec.symbolic import ZERO, Expr, Symbol, product, substitute

Label = Hashable


class Script:
    """The steps written so far."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.steps: list[StepText] = []
        self._names: set[str] = set()

    def step(self, name: str, *arguments: object) -> None:
        words = tuple(self.spell(a) if isinstance(a, Expr) else str(a) for a in arguments)
        self.steps.append(StepText(name, words, AUTOMATIC))

    def spell(self, size: Expr) -> str:
        """A size in the user's names: 8 * N.over8 is N."""
        plain, derived = ZERO, self.context.derived
        for monomial, coefficient in size.terms:
            rest = []
            for atom in monomial:
                quotient = derived.get(atom.name) if isinstance(atom, Symbol) else None
                whole, step = getattr(quotient and quotient.atom, "args", (ZERO, ZERO))
                if step.constant and coefficient % step.constant == 0:
                    coefficient //= step.constant
                    rest.append(whole)
                else:
                    rest.append(substitute(Expr.of(atom), derived))
            plain += product(rest) * coefficient
        return str(plain)

    def fresh_name(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._names or name in self.context.fusion.tensors:
            count += 1
            name = f"{wanted}{count}"
        self._names.add(name)
        return name


class Loops:
    """A step on a label that the tensor lacks is skipped, so one recipe serves every tensor."""

    def __init__(self, script: Script, name: str, labels: Sequence[Label]) -> None:
        self.script, self.name, self.labels = script, name, list(labels)

    def __contains__(self, label: Label) -> bool:
        return label in self.labels

    def step(self, step: str, label: Label, *arguments: object) -> None:
        if label in self:
            self.script.step(step, self.name, self.labels.index(label), *arguments)

    def rename(self, old: Label, new: Label) -> None:
        self.labels = [new if label == old else label for label in self.labels]

    def split(self, label: Label, factor: int | Expr, part: Label, outer: bool = False) -> None:
        """Split `part`, of extent `factor`, off the inner (or outer) end of `label`."""
        if label in self and factor != 1:
            self.step("split", label, factor, *["outer"] * outer)
            self.labels.insert(self.labels.index(label) + (not outer), part)

    def merge(self, labels: Sequence[Label], merged: Label) -> None:
        present = [label for label in labels if label in self]
        self.make_adjacent(*present)
        for label in present[1:]:
            self.step("merge", present[0])
            self.labels.remove(label)
        if present:
            self.rename(present[0], merged)

    def pair(self, step: str, first: Label, second: Label, *arguments: object) -> None:
        """A step on two neighbouring axes."""
        if first in self and second in self:
            self.make_adjacent(first, second)
            self.step(step, first, *arguments)

    def make_adjacent(self, *labels: Label) -> None:
        if labels:
            before = self.labels[: self.labels.index(labels[0])]
            self.reorder(*(label for label in before if label not in labels), *labels)

    def reorder(self, *labels: Label) -> None:
        """Put these first, in this order."""
        order = [label for label in labels if label in self]
        order += [label for label in self.labels if label not in order]
        if order != self.labels:
            self.script.step("reorder", self.name, *map(self.labels.index, order))
            self.labels = order

    def arrange(self, types: Sequence[tuple[Label, str]]) -> None:
        """Order the loops as given, and give each its parallel type."""
        self.reorder(*(label for label, _ in types))
        for label, kind in types:
            if kind != "Serial":
                self.step("parallelize", label, kind)

    def rfactor(self, labels: Sequence[Label], new_name: str) -> Loops:
        """Reduce `labels` first; return the loops of the new tensor."""
        present = [label for label in labels if label in self]
        self.script.step("rfactor", self.name, *map(self.labels.index, present), f"as={new_name}")
        first = Loops(self.script, new_name, self.labels)
        self.labels = [label for label in self.labels if label not in present]
        return first
