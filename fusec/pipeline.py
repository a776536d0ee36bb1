"""The whole pipeline: a fusion as read, through its schedule, to a launch plan."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import NamedTuple

from fusec.auto.choice import KernelChoice, Tuning
from fusec.auto.context import Goal
from fusec.auto.scheduling import Planner
from fusec.errors import Refusal
from fusec.ir.fusion import Fusion, Source, StepText
from fusec.ir.sizes import bind_sizes
from fusec.lower.kernels import KernelRefusal
from fusec.lower.lowering import lower
from fusec.lower.plan import Program
from fusec.schedule import apply_steps, is_scheduled, split_variants, steps_of
from fusec.schedule.products import calls_of
from fusec.target import Target

_RESET = StepText("reset", ())
_KEPT_BY_A_SCHEDULER = ("concretize", "replace-sizes")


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


class _Plan(NamedTuple):
    math: Fusion  # with sizes bound
    given: list[StepText]
    planner: Planner | None = None

    @property
    def steps(self) -> list[StepText]:
        return self.given + (self.planner.steps if self.planner else [])


def apply_schedule(source: Source, options: Options, after: AfterStep | None = None) -> Fusion:
    """The IR after the given steps, or the named scheduler's; of the first variant, if several."""
    if options.scheduler:
        plan = _plan(source, options)
        return apply_steps(plan.math, plan.steps, after)
    return apply_steps(_bind(source.fusion, options), (*source.steps, *options.steps), after)


def compile_source(source: Source, options: Options, after: AfterStep | None = None) -> Compilation:
    plan = _plan(source, options)
    if not plan.planner:
        return _lower(plan, options, after)
    best = _lower_or_plan_again(plan, options)
    if doubts := plan.planner.doubts(best.program):
        tried = [(plan.planner.weigh(best.program), best)]
        for tuning in doubts:
            with suppress(Refusal):
                other = plan.planner.retuned(tuning)
                compilation = _lower_or_plan_again(plan._replace(planner=other), options)
                tried.append((other.weigh(compilation.program), compilation))
        best = min(tried, key=lambda each: each[0])[1]
    for steps in split_variants(best.steps) if after else ():
        apply_steps(plan.math, steps, after)
    return best


def _lower_or_plan_again(plan: _Plan, options: Options) -> Compilation:
    while True:
        try:
            return _lower(plan, options, None)
        except KernelRefusal as refusal:
            # Lowering's proofs are not complete, and only it knows a kernel's exact resources.
            if not (plan.planner and plan.planner.drop(refusal.variant, refusal.stored)):
                raise


def _lower(plan: _Plan, options: Options, after: AfterStep | None) -> Compilation:
    scheduled = tuple(apply_steps(plan.math, each, after) for each in split_variants(plan.steps))
    kinds = (kind for each in scheduled[0].tensors.values() for kind in each.parallel.values())
    is_serial = not any(kind.is_launched for kind in kinds) and not calls_of(scheduled[0])
    if not plan.planner and is_serial:
        advice = "parallelize a loop as BIDx or TIDx, or use --scheduler auto"
        scheduled[0].warn(f"as scheduled, the fusion runs on one thread: {advice}")
    program = lower(options.name, plan.math, scheduled, options.target)
    if not plan.planner:
        return Compilation(program, tuple(plan.steps), scheduled, ((),) * len(scheduled))
    steps = plan.steps
    if len(program.variants[0].kernels) > 1:
        from fusec.auto.launches import with_shared_launches  # one kernel starts faster without it

        program, steps, added = with_shared_launches(program, steps, plan.planner.sample)
        scheduled = (apply_steps(scheduled[0], added), *scheduled[1:])
    return Compilation(program, tuple(steps), scheduled, plan.planner.choices)


def _plan(source: Source, options: Options) -> _Plan:
    math = _bind(source.fusion, options)
    given = [*source.steps, *options.steps]
    resets = [position for position, step in enumerate(given) if step.name == "reset"]
    # A dump's own schedule becomes steps too, so that one list says it all.
    dumped = steps_of(math) if is_scheduled(math) and not resets else []
    steps = [_RESET, *dumped, *given[resets[-1] + 1 if resets else 0 :]]
    fusion = apply_steps(math, steps)
    if is_scheduled(fusion) or any(step.name == "variant" for step in steps):
        if not options.scheduler:
            return _Plan(math, steps)
        steps = [_RESET, *(step for step in steps if step.name in _KEPT_BY_A_SCHEDULER)]
        fusion = apply_steps(math, steps)
    for step in (each for each in steps if each.name in ("set-memory", "resident-blocks")):
        problem = f"{step.name} alone is no schedule, so the automatic one may override it"
        math.warn(f"{problem}; start from --emit schedule", step.location)
    goal = Goal(options.hints, False, options.aligned, options.scheduler or "auto")
    return _Plan(math, steps, Planner(fusion, goal, options.target, options.tuning))


def _bind(fusion: Fusion, options: Options) -> Fusion:
    return bind_sizes(fusion, options.bind) if options.bind else fusion
