"""What the automatic schedulers decided, and why."""

from collections.abc import Mapping
from typing import NamedTuple

SCHEDULERS = ("pointwise", "transpose", "reduction", "normalization")

Tuning = Mapping[str, int]
"""Values that override the heuristics' parameters, by name."""


class KernelChoice(NamedTuple):
    scheduler: str
    writes: tuple[str, ...]  # the global tensors that the kernel stores
    references: tuple[str, ...]
    rejected: Mapping[str, str]  # each other scheduler, and why it was not used
    cuts: Mapping[str, str]  # each tensor that an earlier kernel passes to this one, and why
    parameters: Mapping[str, int]  # the heuristics' values
    alternatives: Mapping[str, tuple[int, ...]]  # the values of each that are worth a try
    is_tail: bool = False  # it merges the partial results of the kernel before
