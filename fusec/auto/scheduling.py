"""An automatic schedule: its variants, and for each the steps of every kernel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

from fusec.analysis.in_place import as_stored, piece_steps, tied_axes
from fusec.auto.anchors import Graph, find_anchors
from fusec.auto.choice import KernelChoice, Tuning
from fusec.auto.context import AUTOMATIC, Context, Goal
from fusec.auto.doubts import other_layouts
from fusec.auto.explanation import explain_kernels
from fusec.auto.nodes import describe
from fusec.auto.plans.plan import Plan, Scope
from fusec.auto.products import around_calls, ways_to_multiply
from fusec.auto.rewrites import (
    EXACT_PROPOSALS,
    PROPOSALS,
    SIMPLIFY,
    Rewrite,
    in_one_pass,
    ways_to_join,
)
from fusec.auto.segment.segmenter import Segment, Segmenter
from fusec.auto.sizes import assumptions, sample_sizes, summed_sizes
from fusec.auto.steps.kernel import KernelSteps
from fusec.auto.steps.loops import Loops, Script
from fusec.cost.program import program_cost
from fusec.errors import Location, Refusal
from fusec.ir.axes import Axis
from fusec.ir.fusion import Fusion, StepText
from fusec.ir.sizes import shaping_scalars, size_names, unify_sizes
from fusec.ir.tensor import Memory
from fusec.lower.plan import Program
from fusec.lower.prepare import apply_assumptions
from fusec.lower.repeats import MOST_ROWS
from fusec.schedule import apply_steps
from fusec.symbolic import product
from fusec.target import WARP, Target

_TRIES = 4  # plans for one kernel, after which its nodes are no longer kept together
_LEAST_DOUBTED_US, _MOST_DOUBTED_TENSORS = 10, 400  # each doubt costs a whole compile
_GAIN = 0.995  # a rewrite that saves less is not worth a change in rounding


class _Draft(NamedTuple):
    """One variant's kernels, after some rewrites."""

    rewrite: Rewrite
    context: Context
    graph: Graph
    segmenter: Segmenter
    segments: list[Segment]
    calls_us: float

    @property
    def plans(self) -> list[Plan]:
        return [segment.plan for segment in self.segments if segment.plan]

    @property
    def us(self) -> float:
        """A kernel's time includes that of the kernels that merge its partial results."""
        return self.calls_us + sum(plan.estimate.us for plan in self.plans)


class _Variant:
    def __init__(
        self,
        fusion: Fusion,
        goal: Goal,
        target: Target,
        tuning: Tuning,
        homes: Mapping[str, Segment],
    ) -> None:
        self.homes = homes  # of the last draft, which may be another variant's
        self.fusion, self.goal, self.target, self.tuning = fusion, goal, target, tuning
        self.dropped: dict[frozenset[str], int] = {}  # how many plans lowering has refused
        self.plan()

    def plan(self) -> None:
        first = [
            StepText("assume", (each,), AUTOMATIC)
            for each in assumptions(unify_sizes(self.fusion), self.goal)
        ]
        first += piece_steps(apply_steps(self.fusion, first)) if self.fusion.inplace else []
        is_invariant = self.target.batch_invariant
        first += in_one_pass(self.fusion, self.goal.sample) if is_invariant else []
        ways = ways_to_multiply(self.fusion, self.goal, self.target)
        joins = ways_to_join(self.fusion)
        pairs = [(*way, *join) for way in ways for join in joins]
        drafts = (self._draft(Rewrite((*first, *way)), {}) for way in pairs)
        self.draft = draft = min(drafts, key=lambda each: each.us)
        for propose in EXACT_PROPOSALS if is_invariant else PROPOSALS:
            for rewrite in propose(draft.rewrite, self.fusion, draft.plans):
                if (other := self._draft(rewrite, {})).us < _GAIN * self.draft.us:
                    self.draft = other
            draft, self.homes = self.draft, self.draft.segmenter.homes
        self._settle()

    def retuned(self, tuning: Tuning) -> _Variant:
        other = copy(self)
        other.tuning, other.dropped = tuning, dict(self.dropped)
        other._settle()
        return other

    def _settle(self) -> None:
        if self.tuning:
            self.draft = self._draft(self.draft.rewrite, self.tuning)
        self.steps, self.stored = self._write(self.draft)
        self.choices = explain_kernels(self.draft.segments, self.draft.segmenter, self.stored)

    def _draft(self, rewrite: Rewrite, tuning: Tuning) -> _Draft:
        # Plan on the very sizes that lowering will reason with.
        unified = unify_sizes(apply_steps(self.fusion, rewrite.steps))
        rest, calls = around_calls(unified, self.goal.sample, self.target)
        assumed, derived = apply_assumptions(rest)
        tied: dict[str, set[Axis]] = {}
        if assumed.inplace or any(each.name == "parts" for each in rewrite.steps):
            tied, assumed = tied_axes(assumed), as_stored(assumed)
        context = Context(assumed, self.goal, derived, self.target)
        graph = find_anchors(assumed, rewrite.kept)
        apart = {names for names, count in self.dropped.items() if count >= _TRIES}
        choose = partial(self._choose, tuning)
        nodes = describe(context, graph, tied, rewrite.whole_cats, rewrite.pads_loops)
        segmenter = Segmenter(context, graph, nodes, apart, choose, calls.levels)
        segments, self.homes = segmenter.run(self.homes), segmenter.homes
        return _Draft(rewrite, context, graph, segmenter, segments, calls.us)

    def _choose(self, tuning: Tuning, segment: Segment) -> Plan:
        rank = tuning.get(segment.name, 0)
        passed_over = self.dropped.get(frozenset(node.name for node in segment.nodes), 0)
        plans = segment.search.runners_up() if rank or passed_over else [segment.search.settled()]
        if passed_over == _TRIES:  # the last try leaves the least to prove, and to fit
            return min(plans, key=lambda plan: (bool(plan.layout.stagings), plan.knobs.cluster))
        return plans[min(rank + passed_over, len(plans) - 1)]

    def drop(self, stored: Sequence[str]) -> bool:
        """Pass over the plan of the kernel that stores these. False if there is no other."""
        for segment, names in zip(self.draft.segments, self.stored, strict=True):
            if any(f"{each}.".startswith(f"{name}.") for each in stored for name in names):
                assert segment.plan
                key = frozenset(each.node.name for each in segment.plan.layout.space.members)
                self.dropped[key] = self.dropped.get(key, 0) + 1
                if self.dropped[key] <= _TRIES:
                    self.homes = {}
                    self.plan()
                    return True
        return False

    def _write(self, draft: _Draft) -> tuple[list[StepText], list[list[str]]]:
        """The steps, and what each kernel stores."""
        script, fusion = Script(draft.context), draft.context.fusion
        for condition in dict.fromkeys(
            c for plan in draft.plans for c in self._least_sizes(script, plan)
        ):
            script.step("assume", condition)
        script.step("recompute")
        members = [member for plan in draft.plans for member in plan.layout.space.members]
        stored = {member.node.name for member in members if member.is_stored}
        for name, anchor in draft.graph.anchors.items():
            if name in fusion.outputs:
                if anchor.readers and (anchor.reason or anchor.op.ends_kernel):
                    script.step("set-memory", name, "global")
            elif name not in stored and (anchor.reason or fusion[name].memory is not Memory.LOCAL):
                script.step("set-memory", name, "local")
        nodes = draft.segmenter.nodes.values()
        partials = {node.name: node.links[0].producer for node in nodes if node.origins}
        started: dict[str, Loops] = {}
        kernels = [KernelSteps(script, plan, partials, started) for plan in draft.plans]
        for kernel in kernels:
            kernel.write()
        for name, position in (each for kernel in kernels for each in kernel.inlined):
            script.step("inline", name, position)
        return [*draft.rewrite.steps, *script.steps], [kernel.stored for kernel in kernels]

    def _least_sizes(self, script: Script, plan: Plan) -> Iterator[str]:
        """A size far below its hint would idle nearly all threads, so a later variant takes it."""
        for band in plan.layout.bands[:-1] if not self.goal.is_last else ():
            each = plan.factors[band]
            threads = each.threads * (each.blocks if each.scope is Scope.CLUSTER else 1)
            if band.extent.constant is None and threads > WARP:
                yield f"{script.spell(band.extent)} >= {min(band.size, threads // 2)}"
        for positions in plan.layout.space.counted if not self.goal.is_last else ():
            if (count := product(each.extent for each in positions)).constant is None:
                yield f"{script.spell(count)} >= {MOST_ROWS + 1}"

    @property
    def restricts_sizes(self) -> bool:
        def restricts(step: StepText) -> bool:
            signs = step.arguments[0].split() if step.name == "assume" else ()
            is_bounded = step.name == "resize" and not step.arguments[-1].isdigit()
            return is_bounded or "%" in signs or "<=" in signs

        return any(map(restricts, self.steps))


class Planner:
    """The schedule of a fusion that has none. `goal.sample` need only hold the hints."""

    def __init__(self, fusion: Fusion, goal: Goal, target: Target, tuning: Tuning) -> None:
        simpler = apply_steps(fusion, [SIMPLIFY])
        self._common = [SIMPLIFY] * bool(simpler.history[-1][2])
        fusion = simpler if self._common else fusion
        unified = unify_sizes(fusion)
        names = [*size_names(unified), *shaping_scalars(unified)]
        hints = {**(summed_sizes(unified) if target.batch_invariant else {}), **goal.sample}
        goal = goal._replace(sample=sample_sizes(unified, names, hints))
        self.sample = goal.sample
        self._variants = [_Variant(fusion, goal, target, tuning, {})]
        if self._misfit(goal.scheduler):
            goal = goal._replace(stays_whole=True)
            self._variants = [_Variant(fusion, goal, target, tuning, {})]
        if kernel := self._misfit(goal.scheduler):
            reason = kernel.rejected[goal.scheduler]
            problem = f"the {goal.scheduler} scheduler does not apply: {reason}"
            advice = f"use --scheduler auto, which picks {kernel.scheduler}"
            raise Refusal(f"{problem}; {advice}", Location(f"--scheduler {goal.scheduler}"))
        if names:
            # Behind the tuned variant stand one for any size, and one for any address too.
            goal = goal._replace(any_size=True)
            if goal.vectors and self._variants[0].restricts_sizes:
                self._variants.append(_Variant(fusion, goal, target, {}, self._variants[-1].homes))
            general = goal._replace(vectors=False, is_last=True)
            self._variants.append(_Variant(fusion, general, target, {}, self._variants[-1].homes))

    def _misfit(self, scheduler: str) -> KernelChoice | None:
        misfits = (each for each in self.choices[0] if scheduler in each.rejected)
        return next((each for each in misfits if not each.is_tail), None)

    @property
    def steps(self) -> list[StepText]:
        heading = [StepText("variant", (), AUTOMATIC)] * (len(self._variants) > 1)
        return self._common + [s for each in self._variants for s in (*heading, *each.steps)]

    @property
    def choices(self) -> tuple[tuple[KernelChoice, ...], ...]:
        return tuple(each.choices for each in self._variants)

    def weigh(self, program: Program) -> float:
        """The product of both estimates, by which doubts are settled."""
        return self._variants[0].draft.us * program_cost(program, self.sample, 0).us

    def doubts(self, program: Program) -> list[Tuning]:
        """Plans that are worth lowering too, now that these have been."""
        first = self._variants[0]
        if first.draft.us < _LEAST_DOUBTED_US or len(first.fusion.tensors) > _MOST_DOUBTED_TENSORS:
            return []
        cost = program_cost(program, self.sample, 0)
        return other_layouts(first.draft.segments, first.stored, cost, first.tuning)

    def retuned(self, tuning: Tuning) -> Planner:
        """With other plans in the first variant. The rewrites and the other variants stay."""
        other = copy(self)
        other._variants = [self._variants[0].retuned(tuning), *self._variants[1:]]
        return other

    def drop(self, variant: int, stored: Sequence[str]) -> bool:
        """Take the next plan for a kernel that lowering has refused. False if there is none."""
        return self._variants[variant].drop(stored)
