"""An automatic schedule: its variants, and for each the steps of every kernel."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from fusec.auto.anchors import find_anchors
from fusec.auto.choice import KernelChoice, Tuning
from fusec.auto.context import AUTOMATIC, Context, Goal, power_of_two_above
from fusec.auto.rewrites import one_pass_steps, rfactor_steps
from fusec.auto.segmenter import Segmenter
from fusec.auto.transpose import use_transposes
from fusec.errors import Location, Refusal
from fusec.ir.fusion import Fusion, StepText
from fusec.ir.sizes import shaping_scalars, size_names, unify_sizes
from fusec.lower.prepare import apply_assumptions
from fusec.schedule import apply_steps
from fusec.symbolic import Call, Symbol, product
from fusec.target import VECTOR_BYTES, Target

_TYPICAL_ELEMENTS = 1 << 26
_TYPICAL_ROW = 4096


class Schedule(NamedTuple):
    steps: list[StepText]
    choices: tuple[tuple[KernelChoice, ...], ...]


def schedule_automatically(fusion: Fusion, goal: Goal, target: Target, tuning: Tuning) -> Schedule:
    """Steps for a fusion that has no schedule. `goal.sample` need only hold the hints."""
    unified = unify_sizes(fusion)
    names = [*size_names(unified), *shaping_scalars(unified)]
    sample = _sample(unified, names, goal.sample)
    goal = goal._replace(sample=sample)
    variants = [_schedule_variant(unified, goal, target, tuning)]
    if names:
        # Behind the tuned variant stand one for any size, and one for any address and index too.
        general = goal._replace(any_size=True, vectors=False)
        if goal.vectors and any(map(_restricts_sizes, variants[0][0])):
            variants.append(_schedule_variant(unified, general._replace(vectors=True), target, {}))
        variants.append(_schedule_variant(unified, general, target, {}))
    heading = [StepText("variant", (), AUTOMATIC)] * (len(variants) > 1)
    steps = [step for own, _ in variants for step in (*heading, *own)]
    choices = [kernels for _, kernels in variants]
    if goal.scheduler != "auto":
        for kernel in choices[0]:
            if goal.scheduler in kernel.rejected and not kernel.is_tail:
                reason = kernel.rejected[goal.scheduler]
                problem = f"the {goal.scheduler} scheduler does not apply: {reason}"
                advice = f"use --scheduler auto, which picks {kernel.scheduler}"
                raise Refusal(f"{problem}; {advice}", Location(f"--scheduler {goal.scheduler}"))
    return Schedule(steps, tuple(choices))


def _restricts_sizes(step: StepText) -> bool:
    return step.name == "resize" or (step.name == "assume" and "%" in step.arguments[0])


def _sample(fusion: Fusion, names: list[str], hints: Mapping[str, int]) -> dict[str, int]:
    """The hints and, for sizes without one, values that make the largest tensors typical."""
    sample = {name: hints[name] for name in names if name in hints}
    tensors = [fusion[name] for name in (*fusion.inputs, *fusion.outputs)]
    for tensor in sorted(tensors, key=lambda each: -len(each.axes)):
        sizes = [axis.size for axis in reversed(tensor.memory_order)]
        missing = list(
            dict.fromkeys(s.name for e in sizes for s in e.symbols if s.name not in sample)
        )
        for count, name in zip(range(len(missing), 0, -1), missing, strict=True):
            so_far = max(1, abs(product(sizes).evaluate(dict.fromkeys(missing, 1) | sample)))
            share = max(1, _TYPICAL_ELEMENTS // so_far).bit_length() // count
            if name in sizes[0].names and len(sizes) > 1:
                unit = max(1, sizes[0].evaluate(dict.fromkeys(missing, 1) | sample))
                sample[name] = min(1 << share, power_of_two_above(_TYPICAL_ROW // unit))
            else:
                sample[name] = max(32, 1 << share)
    return dict.fromkeys(names, 32) | sample


def _assumptions(fusion: Fusion, goal: Goal) -> list[str]:
    """What the sample suggests of the sizes, as far as it buys wider or simpler accesses."""
    if goal.any_size:
        return []
    found = [f"{name} >= 1" for name in size_names(fusion) if goal.sample[name] >= 1]
    tensors = [fusion[name] for name in (*fusion.inputs, *fusion.outputs)]
    sizes = [product(tensor.shape).evaluate(goal.sample) for tensor in tensors]
    halved = {
        name
        for tensor in fusion.tensors.values()
        for axis in tensor.logical
        for atom in axis.size.atoms
        if isinstance(atom, Call)
        for name in atom.names
    }
    multiples: dict[str, int] = {}
    for tensor, size in zip(tensors, sizes, strict=True):
        stored = [axis.extent.atom for axis in tensor.memory_order if not axis.is_broadcast]
        if (
            goal.vectors
            and len(stored) > 1
            and 64 * size >= max(sizes)
            and isinstance(stored[-1], Symbol)
        ):
            name, lanes = stored[-1].name, VECTOR_BYTES // tensor.dtype.size
            for multiple in (lanes, 2 * lanes)[: 1 + (name in halved)]:
                if goal.sample[name] % multiple == 0 and name not in fusion.inputs:
                    multiples[name] = max(multiple, multiples.get(name, 1))
    return found + [f"{name} % {multiple} == 0" for name, multiple in multiples.items()]


def _schedule_variant(
    fusion: Fusion, goal: Goal, target: Target, tuning: Tuning
) -> tuple[list[StepText], tuple[KernelChoice, ...]]:
    first = [StepText("assume", (each,), AUTOMATIC) for each in _assumptions(fusion, goal)]

    def survey() -> Context:
        # Plan on the very sizes that lowering will reason with.
        assumed, derived = apply_assumptions(apply_steps(fusion, first))
        return Context(assumed, goal, derived, target, tuning, find_anchors(assumed))

    context = survey()
    for rewrites in (partial(one_pass_steps, fusion), rfactor_steps):
        if steps := list(rewrites(context)):
            first += steps
            context = survey()
    fusion, graph = context.fusion, context.graph
    segments = Segmenter(context).run()
    if goal.fuse and goal.scheduler != "pointwise":
        segments = use_transposes(segments, graph)

    context.step("recompute")
    stored = {name for segment in segments for name in segment.stored}
    for name, anchor in graph.anchors.items():
        if name in fusion.outputs:
            if anchor.readers and (anchor.reason or anchor.ends_kernel):
                context.step("set-memory", name, "global")
        elif stored.isdisjoint(anchor.op.results) and (
            anchor.reason or fusion[name].memory.name != "LOCAL"
        ):
            context.step("set-memory", name, "local")
    choices = []
    for segment in segments:
        segment.write()
        context.step("segment", *segment.stored)
        choices.append(segment.choice())
    for name, position in context.inlined:
        context.step("inline", name, position)
    return first + context.steps, tuple(choices)
