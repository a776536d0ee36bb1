"""What the heuristics know while they plan one variant, and the steps written so far."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from fusec.auto.anchors import Graph
from fusec.auto.choice import Tuning
from fusec.errors import Location
from fusec.ir.axes import Axis
from fusec.ir.fusion import Fusion, StepText
from fusec.ir.tensor import Tensor
from fusec.symbolic import ZERO, Expr, Symbol, product, substitute
from fusec.target import Target

AUTOMATIC = Location("the automatic schedule")


class Goal(NamedTuple):
    """What one variant is for."""

    sample: Mapping[str, int]  # the sizes that it is tuned for
    any_size: bool = False  # it may not put a bound on a size
    vectors: bool = True  # the arguments are aligned
    fuse: bool = True  # tensors may be passed within a kernel, and reductions may share one
    scheduler: str = "auto"


class Context:
    def __init__(
        self,
        fusion: Fusion,
        goal: Goal,
        derived: list[tuple[str, Expr]],
        target: Target,
        tuning: Tuning,
        graph: Graph,
    ) -> None:
        self.fusion, self.goal, self.target, self.tuning = fusion, goal, target, tuning
        self.graph, self.derived = graph, dict(derived)
        self.sample = {**goal.sample, **{n: e.evaluate(goal.sample) for n, e in derived}}
        self.steps: list[StepText] = []
        self.inlined: list[tuple[str, int]] = []  # written last: inlining fixes consumers' loops
        self._names: set[str] = set()
        self._bytes: dict[str, int] = {}
        self.memory_orders: dict[str, tuple[Axis, ...]] = {}  # of reductions, once found

    def estimate(self, size: Expr) -> int:
        """A size at the sample, and at least 1."""
        return max(1, int(size.evaluate(self.sample)))

    def bytes_of(self, tensor: Tensor) -> int:
        if tensor.name not in self._bytes:
            stored = product(axis.extent for axis in tensor.axes if not axis.is_broadcast)
            self._bytes[tensor.name] = self.estimate(stored) * tensor.dtype.size
        return self._bytes[tensor.name]

    def step(self, name: str, *arguments: object) -> None:
        words = tuple(self.spell(a) if isinstance(a, Expr) else str(a) for a in arguments)
        self.steps.append(StepText(name, words, AUTOMATIC))

    def spell(self, size: Expr) -> str:
        """A size in the user's names: 8 * N.over8 is N."""
        plain = ZERO
        for monomial, coefficient in size.terms:
            rest = []
            for atom in monomial:
                quotient = self.derived.get(atom.name) if isinstance(atom, Symbol) else None
                whole, step = getattr(quotient and quotient.atom, "args", (ZERO, ZERO))
                if step.constant and coefficient % step.constant == 0:
                    coefficient //= step.constant
                    rest.append(whole)
                else:
                    rest.append(substitute(Expr.of(atom), self.derived))
            plain += product(rest) * coefficient
        return str(plain)

    def claim(self, name: str) -> bool:
        """Whether this is the first time that `name` is asked for."""
        known = name in self._names or name in self.fusion.tensors
        self._names.add(name)
        return not known

    def fresh_name(self, wanted: str) -> str:
        name, count = wanted, 1
        while not self.claim(name):
            count += 1
            name = f"{wanted}{count}"
        return name


def ceil_ratio(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two_above(value: int) -> int:
    """The least power of two that is not below `value`."""
    return 1 << max(0, value - 1).bit_length()
