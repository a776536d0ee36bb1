"""Timing the planner's runners-up, one kernel at a time."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from fusec.auto.choice import Tuning
from fusec.errors import Fault, Refusal
from fusec.ir.fusion import Fusion
from fusec.pipeline import Compilation
from fusec.reference.compare import check_outputs, compare_outputs, require_agreement
from fusec.reference.evaluate import evaluate
from fusec.reference.numerics import Array

NOISE = 0.005  # a smaller gain does not count, so that chance does not steer the search


class Trial(NamedTuple):
    tuning: Tuning
    compilation: Compilation
    seconds: float | None  # None if it was wrong
    fault: Fault | None = None
    is_best: bool = False  # so far


class Referee:
    """Checks one set of outputs after another, evaluating the math only once."""

    def __init__(
        self, fusion: Fusion, inputs: Mapping[str, Array], sizes: Mapping[str, int]
    ) -> None:
        self._case = fusion, inputs, sizes
        self._exact = evaluate(fusion, inputs, sizes, wide=True)
        self._passed: dict[str, bytes] = {}  # most schedules give the same bits as the last

    def check(self, outputs: Mapping[str, Array]) -> None:
        bits = {name: array.tobytes() for name, array in outputs.items()}
        new = {name: x for name, x in self._exact.items() if bits[name] != self._passed.get(name)}
        if new and not all(each.passed for each in compare_outputs(self._case[0], outputs, new)):
            require_agreement(check_outputs(*self._case, outputs))  # which allows for cancellation
        self._passed = bits


def search(
    compile_with: Callable[[Tuning], Compilation],
    check: Callable[[Compilation], None],
    time: Callable[[Compilation], float],
) -> Iterator[Trial]:
    """Each schedule tried, the default first, each with one kernel changed from the best so far.

    `check` raises `Fault` for a wrong result. Candidates that are refused, or that come to a
    schedule already tried, are passed over.
    """
    default = compile_with({})
    check(default)
    least = time(default)
    best = Trial({}, default, least, is_best=True)
    yield best
    schedules = {_schedule(default)}
    tried: set[tuple[int, str]] = set()
    while untried := _runners_up(best.compilation) - tried:
        rank, kernel = min(untried)  # so a short search still reaches every kernel
        tried.add((rank, kernel))
        tuning = {**best.tuning, kernel: rank}
        try:
            candidate = compile_with(tuning)
            if _schedule(candidate) in schedules:
                continue
            schedules.add(_schedule(candidate))
            check(candidate)
            seconds = time(candidate)
        except Refusal:
            continue
        except Fault as fault:
            yield Trial(tuning, candidate, None, fault)
            continue
        trial = Trial(tuning, candidate, seconds, is_best=seconds < least * (1 - NOISE))
        if trial.is_best:
            best, least = trial, seconds
        yield trial


def _schedule(compilation: Compilation) -> tuple[tuple[str, tuple[str, ...]], ...]:
    return tuple((step.name, step.arguments) for step in compilation.steps)


def _runners_up(compilation: Compilation) -> set[tuple[int, str]]:
    """A plan can add a kernel that merges its results, so these depend on the plans so far."""
    kernels = (each for choice in compilation.choices[0] for each in choice.alternatives.items())
    return {(rank, kernel) for kernel, ranks in kernels for rank in ranks}
