"""Coordinate descent over the parameters of the automatic schedulers."""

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
    """Each schedule tried, the default first, until no change of one parameter is a gain.

    `check` raises `Fault` for a wrong result. Candidates that are refused, or that come to a
    schedule already tried, are passed over.
    """
    default = compile_with({})
    check(default)
    least = time(default)
    best = Trial({}, default, least, is_best=True)
    yield best
    schedules = {_schedule(default)}
    moves: list[tuple[str, int]] = []  # tried from the best so far
    last = ""
    while untried := [move for move in _moves(best.compilation, last) if move not in moves]:
        last, value = untried[0]
        moves.append((last, value))
        tuning = {**best.tuning, last: value}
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
            moves = [move for move in moves if move[0] == last]
        yield trial


def _schedule(compilation: Compilation) -> tuple[tuple[str, tuple[str, ...]], ...]:
    return tuple((step.name, step.arguments) for step in compilation.steps)


def _moves(compilation: Compilation, current: str) -> list[tuple[str, int]]:
    """Each parameter with each value worth a try, going round from the `current` parameter."""
    moves = [
        (name, value)
        for choices in compilation.choices[:1]
        for choice in choices
        for name, values in choice.alternatives.items()
        for value in values
    ]
    start = next((n for n, (name, _) in enumerate(moves) if name == current), 0)
    return moves[start:] + moves[:start]
