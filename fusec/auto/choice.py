"""What the planner decided, and why."""

from collections.abc import Mapping
from typing import NamedTuple

SCHEDULERS = ("pointwise", "transpose", "reduction", "normalization")

Tuning = Mapping[str, int]
"""Which runner-up to take in place of the best plan, by a tensor that the kernel computes."""


class KernelChoice(NamedTuple):
    scheduler: str
    writes: tuple[str, ...]  # the global tensors that the kernel stores
    references: tuple[str, ...]
    rejected: Mapping[str, str]  # each other scheduler, and why it was not used
    cuts: Mapping[str, str]  # each tensor that an earlier kernel passes to this one, and why
    parameters: Mapping[str, int]  # the plan's
    alternatives: Mapping[str, tuple[int, ...]]  # for `Tuning`: the runners-up
    is_tail: bool = False  # it merges the partial results of the kernel before
