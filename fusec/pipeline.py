"""The whole pipeline: a fusion as read, through its schedule, to a launch plan."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from fusec.auto.choice import KernelChoice, Tuning
from fusec.ir.fusion import Fusion, Source, StepText
from fusec.lower.plan import Program
from fusec.lower.target import Target


class Options(NamedTuple):
    name: str = "fusion"  # of the launcher; any text, which the CUDA printer makes a C name
    steps: tuple[StepText, ...] = ()  # after the file's own
    bind: Mapping[str, int] = MappingProxyType({})
    hints: Mapping[str, int] = MappingProxyType({})  # what unbound sizes are tuned for
    scheduler: str | None = None  # "auto" or one of SCHEDULERS: drops any schedule
    target: Target = Target()
    tuning: Tuning = MappingProxyType({})
    aligned: bool = True  # whether the arguments' addresses are multiples of 16


class Compilation(NamedTuple):
    program: Program
    steps: tuple[StepText, ...]  # the complete schedule, `reset` first
    scheduled: tuple[Fusion, ...]  # the IR that each variant was lowered from
    choices: tuple[tuple[KernelChoice, ...], ...]  # for each variant; empty if given a schedule


AfterStep = Callable[[StepText, Fusion], None]


def apply_schedule(source: Source, options: Options, after: AfterStep | None = None) -> Fusion:
    """The IR after the given steps, or the named scheduler's; of the first variant, if several."""
    raise NotImplementedError


def compile_source(source: Source, options: Options, after: AfterStep | None = None) -> Compilation:
    raise NotImplementedError
