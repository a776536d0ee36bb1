"""Reductions, scans and sorts of whole arrays. They use none of the reducers' formulas."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusec.reference.numerics import Array, combiner


def _fold(function: str, values: Any, start: Any) -> Any:
    return combiner(function).reduce(values, -1, values.dtype, initial=start[()])


def _welford(rows: Sequence[Array], identity: Sequence[Array]) -> list[Any]:
    averages, deviations, counts = rows
    weights = counts.astype(averages.dtype)
    average = (averages * weights).sum(-1) / np.maximum(weights.sum(-1), 1)
    spread = np.where(counts > 0, weights * (averages - average[..., None]) ** 2, 0)
    return [average, (deviations + spread).sum(-1), counts.sum(-1, counts.dtype)]


def _position(function: str, rows: Sequence[Array], identity: Sequence[Array]) -> list[Any]:
    values, indices = rows
    best = _fold(function, values, identity[0])
    wins = (values == best[..., None]) | np.isnan(values)
    return [best, _fold("min", np.where(wins, indices, identity[1]), identity[1])]


def _max_and_sum(rows: Sequence[Array], identity: Sequence[Array]) -> list[Any]:
    maxima, *sums = rows
    top = _fold("max", maxima, identity[0])
    weights = np.where(maxima == -np.inf, 0, np.exp(maxima - top[..., None]))
    return [top, *((each * weights).sum(-1) for each in sums)]


def _recurrence(factors: Array, terms: Array) -> Array:
    states = terms.copy()
    for step in range(len(states)):
        states[step] += factors[step] * (states[step - 1] if step else 0)
    return states


# A reducer that is in neither table is the elementwise function of its name.
_REDUCTIONS: dict[str, Callable[[Sequence[Array], Sequence[Array]], list[Any]]] = {
    "welford": _welford,
    "argmax": partial(_position, "max"),
    "argmin": partial(_position, "min"),
    "max_and_sum": _max_and_sum,
}
_SCANS: dict[str, Callable[..., Array]] = {
    "logsumexp": np.logaddexp.accumulate,
    "recurrence": _recurrence,
}


def reduce(reducer: str, rows: Sequence[Array], identity: Sequence[Array]) -> list[Any]:
    """The states along the last axis, merged."""
    if reducer in _REDUCTIONS:
        return _REDUCTIONS[reducer](rows, identity)
    return [_fold(reducer, rows[0], identity[0])]


def scan(reducer: str, operands: Sequence[Array], axis: int, reverse: bool) -> Array:
    dtype = np.float64 if operands[0].dtype.kind == "f" else operands[0].dtype
    order = slice(None, None, -1 if reverse else 1)
    given = [np.moveaxis(each, axis, 0)[order].astype(dtype) for each in operands]
    function = _SCANS.get(reducer) or partial(combiner(reducer).accumulate, dtype=dtype)
    return np.moveaxis(function(*given)[order], 0, axis)


def sort(values: Array, axis: int, descending: bool) -> tuple[Array, Array]:
    """The sorted values, and where each was."""
    keys = values if values.dtype.kind in "biu" else values.astype(np.float64)
    if descending:  # sorting the mirror image, and mirroring back, keeps equal keys in order
        mirrored = np.argsort(np.flip(keys, axis), axis, kind="stable")
        order = values.shape[axis] - 1 - np.flip(mirrored, axis)
    else:
        order = np.argsort(keys, axis, kind="stable")
    return np.take_along_axis(values, order, axis), order.astype(np.int64)
