"""Rewrites that may or may not pay. Each is proposed from the plans so far, and cost decides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from math import prod
from typing import NamedTuple

from fusec.analysis.homes import way_to_cat
from fusec.auto.anchors import Read
from fusec.auto.context import AUTOMATIC
from fusec.auto.nodes import MOST_PIECES, Node, even_cats, paddings
from fusec.auto.plans.counts import Work
from fusec.auto.plans.fixed_order import LONGEST_ROW
from fusec.auto.plans.plan import Plan, Scope
from fusec.auto.space import Member
from fusec.errors import Refusal
from fusec.ir.axes import Axis
from fusec.ir.fusion import Fusion, StepText
from fusec.ir.ops import Elementwise, Reduce, Scan
from fusec.ir.resizes import widths_of
from fusec.ir.sizes import unify_sizes
from fusec.ir.tensor import reduced_count
from fusec.schedule import STEPS, apply_steps, hoist_candidates, one_pass_candidates
from fusec.symbolic import ONE, ZERO
from fusec.target import VECTOR_BYTES

SIMPLIFY = StepText("simplify", (), AUTOMATIC)
_BUSY = 0.6  # arithmetic that takes this part of a kernel's time begins to hold it up
_SMALLER, _COSTLY = 8, 5  # times, and ops, from which a broadcast tensor may be kept
_LEAST_LOSS_US = 5
_CLOSE, _SLOW = 1.06, 1.25  # to the time of its traffic
_MOST_REWRITES = 256
_FEW_THREADS = 512  # that exchange cheaply
_MOST_JOINED = 32  # parts of a cat, beyond which one kernel for it is not worth an estimate
_LINE = 8 * VECTOR_BYTES


class Rewrite(NamedTuple):
    steps: tuple[StepText, ...]
    kept: frozenset[str] = frozenset()  # tensors that get loops, though they could be recomputed
    whole_cats: bool = False  # a thread takes an element of each piece of a cat
    pads_loops: bool = False  # a loop nearly as long as an axis that it reads takes all of it

    def then(self, steps: Sequence[StepText]) -> Rewrite:
        return self._replace(steps=(*self.steps, *steps))


def _members(plans: Sequence[Plan]) -> Iterator[tuple[Plan, Member]]:
    members = ((plan, member) for plan in plans for member in plan.layout.space.members)
    return ((plan, member) for plan, member in members if not member.node.origins)


def _waiting(plans: Sequence[Plan]) -> list[str]:
    """The reductions that pay for waiting: a second read, an exchange, or work done twice."""
    names = []
    for plan, member in _members(plans):
        carried = [each for band, each in plan.factors.items() if member in band.carriers]
        is_local = all(each.is_held and each.scope is Scope.BLOCK for each in carried)
        is_local &= bool(member.sources) and prod(each.threads for each in carried) <= _FEW_THREADS
        is_local &= plan.estimate.arithmetic_us < _SLOW * plan.estimate.memory_us + _LEAST_LOSS_US
        # One that is not used along its row again need not have the row kept for it.
        readers = (each for each in plan.layout.space.members if member in each.sources)
        is_last = not any(member.carried & each.dimensions for each in readers)
        if member.node.is_reduction and member.node.links and (is_last or not is_local):
            names.append(member.node.name)
    return names[:_MOST_REWRITES]


def _taken(fusion: Fusion, step: str, names: Iterable[str], *rest: str) -> list[StepText]:
    """Take a step on each tensor to which it applies after those before."""
    steps = []
    for name in filter(fusion.tensors.__contains__, names):
        with suppress(Refusal):
            STEPS[step].apply(fusion, (name, *rest))
            steps.append(StepText(step, (name, *rest), AUTOMATIC))
    return steps


def _scanned_in_place(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """A scan is to leave each element with the thread that reads it."""
    moves: dict[tuple[str, ...], None] = {}
    for plan, member in _members(plans):
        fusion, node = plan.layout.space.context.fusion, member.node
        for read in node.anchor.reads:
            if isinstance(scan := fusion.definitions.get(read.name), Scan):
                moves |= dict.fromkeys(_moves(fusion, node, read, scan.axis))
    trims = [each for each in moves if each[0] == "trim"]
    for tried in dict.fromkeys((tuple(trims), tuple(moves))) if moves else ():
        fusion = apply_steps(math, so_far.steps)
        steps = [s for step, name, *rest in tried for s in _taken(fusion, step, [name], *rest)]
        totals = [each for each in one_pass_candidates(fusion) if each not in math.tensors]
        yield from [so_far.then(steps + _taken(fusion, "one-pass", totals))] if steps else ()


def _moves(fusion: Fusion, node: Node, read: Read, axis: int) -> Iterator[tuple[str, ...]]:
    """The steps after which a read of a scan is at the reader's own position."""
    at, name, by = read.at[axis], read.name, read.by
    path: list[str] = []  # the tensors that are made from it, up to the anchor
    while by:
        path, by = [*path, by.name], by.by
    path.append(node.name)
    slices = [n for n in path if getattr(fusion.definitions[n], "kind", "") == "slice"]
    own = [(a.extent, i) for a, i in node.anchor.indices.items() if i.names <= at.names]
    if not at.varies:
        yield from (("trim", n) for n in slices if fusion[n].shape[axis:][:1] == (ONE,))
    for extent, index in own if len(own) == 1 else ():
        if at == fusion[name].shape[axis] - 1 - index:
            yield "flip-scan", name
        elif (before := (index - at).constant) is not None:
            if path[0] in slices and widths_of(fusion[path[0]])[axis] != (ZERO, ZERO):
                name = path[0]
                before -= widths_of(fusion[name])[axis][0].constant or 0
                yield "trim", name
            after = (extent - before - fusion[name].shape[axis]).constant or 0
            if min(before, after) >= 0 < before + after <= extent.range[1] // _SMALLER:
                yield (
                    "pad-scan",
                    f"{name}.scan" if name in slices else name,
                    f"{before}",
                    f"{after}",
                )


def _without_waiting(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """A sum need not wait for a factor, a maximum or a mean."""
    if not (names := _waiting(plans)):
        return
    fusion, sizes = apply_steps(math, so_far.steps), plans[0].layout.space.context.fusion
    filled = [name for name in names if _is_filled(sizes, name)]
    hoisted = fusion.copy()
    if hoists := _taken(hoisted, "hoist", sorted(set(filled) & set(hoist_candidates(fusion)))):
        sums = [*names, *(f"{each.arguments[0]}.sum" for each in hoists)]
        yield so_far.then(hoists + _taken(hoisted, "one-pass", _among(hoisted, sums)))
    if steps := _taken(fusion, "one-pass", _among(fusion, names)):
        yield so_far.then(steps)


def _without_welford(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """Two plain sums cost a kept row less. Else a mean beside the Welford may join it."""
    ops = (member.node.anchor.op for _, member in _members(plans))
    names = [op.results[1] for op in ops if isinstance(op, Reduce) and op.reducer == "welford"]
    if not names:
        return
    fusion, sizes = apply_steps(math, so_far.steps), plans[0].layout.space.context.fusion
    names = [name for name in names[:_MOST_REWRITES] if _is_filled(sizes, name)]
    if steps := _taken(fusion, "two-pass", names):
        yield (two := so_far.then([*steps, SIMPLIFY]))
        if STEPS["simplify"].apply(fusion, ()):
            yield two.then(_taken(fusion, "one-pass", names))


def _is_filled(fusion: Fusion, name: str) -> bool:
    return all(axis.size.range[0] > 0 for axis in fusion[name].logical)


def _among(fusion: Fusion, names: Sequence[str]) -> list[str]:
    return [name for name in one_pass_candidates(fusion) if name in names]


def _in_two_stages(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """Where what is reduced lies in memory as many runs, reduce across them or along them first."""
    across, along = list[StepText](), list[StepText]()
    for plan, member in _members(plans):
        tensor = member.node.anchor.tensor
        streams = [s for s in plan.layout.space.streams if member in s.members and not s.is_store]
        is_slow = plan.estimate.us > _SLOW * plan.estimate.memory_us or len(plans) > 1
        if not (member.node.is_reduction and streams and is_slow) or tensor.root != tensor.loop:
            continue
        stream = max(streams, key=lambda each: each.moved)
        run = set(takewhile(member.carried.__contains__, stream.strides))
        loops = {
            r.loops[0]: {d for index in r.indices for d in member.indices[index]}
            for r in member.node.runs
            if len(r.loops) == 1 and isinstance(r.loops[0], Axis) and r.loops[0].is_reduction
        }
        inner = [axis for axis, dimensions in loops.items() if dimensions <= run]
        outer = [axis for axis, dimensions in loops.items() if not dimensions & run]
        length = prod(each.size for each in run) * stream.element_bytes
        is_ragged = prod(each.multiple for each in run) * stream.element_bytes % VECTOR_BYTES
        if inner and outer and (length < _LINE or is_ragged):
            for steps, axes in ((across, outer), (along, inner))[: 1 + (length >= _LINE)]:
                places = (str(tensor.loop.index(axis)) for axis in axes)
                name = plan.layout.space.context.fusion.fresh_name(f"{tensor.name}.runs")
                steps.append(StepText("rfactor", (tensor.name, *places, f"as={name}"), AUTOMATIC))
    yield from (so_far.then(steps) for steps in (across, along) if steps)


def _kept_for_later(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """Keep the last values that several passes over a row would each compute."""
    kept: set[str] = set()
    for plan in plans:
        space = plan.layout.space
        if plan.estimate.arithmetic_us < _BUSY * plan.estimate.us:
            continue
        levels, fusion = Work(space).levels, space.context.fusion
        passes: dict[str, set[int]] = {}
        largest = max(member.elements for member in space.members)
        for (name, way), member, _, dimensions in space.work():
            if not way and prod(each.size for each in dimensions) == largest:
                passes.setdefault(name, set()).add(levels[member])
        repeated = {name for name, found in passes.items() if len(found) > 1}
        for name in repeated:
            is_last = all(
                len(passes.get(each, ())) < len(passes[name]) for each in fusion.consumers(name)
            )
            if is_last and not any(each in repeated for each in fusion.consumers(name)):
                kept.add(name)
    if kept:
        yield so_far._replace(kept=so_far.kept | kept)


def _kept_while_small(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """Keep a costly tensor that is then broadcast, so that an earlier kernel may make it."""
    kept: set[str] = set()
    for plan, member in _members(plans):
        if plan.estimate.us < _SLOW * plan.estimate.memory_us + _LEAST_LOSS_US:
            continue
        context, costs = plan.layout.space.context, Counter[str]()
        last: dict[Read | None, str] = {}  # the small tensor that each read is made for
        for read in member.node.anchor.recomputes:
            op = context.fusion.definitions[read.name]
            weight = _COSTLY if op.indexed_axis is not None else isinstance(op, Elementwise)
            is_small = 1 < context.elements_of(read.name) <= member.elements // _SMALLER
            if name := last.get(read.by, read.name if weight and is_small else ""):
                last[read] = name
                costs[name] += weight
        kept.update(name for name, cost in costs.items() if cost > _COSTLY)
    if kept:
        yield so_far._replace(kept=so_far.kept | kept)


def _with_whole_cats(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """Otherwise a thread computes every piece, and takes one; and pieces share no loads."""
    for plan, member in _members(plans):
        is_slow = plan.estimate.us > _CLOSE * plan.estimate.memory_us
        if is_slow and any(even_cats(plan.layout.space.context.fusion, member.node.anchor)):
            yield so_far._replace(whole_cats=True)
            return


def ways_to_join(fusion: Fusion) -> list[list[StepText]]:
    """Each element of a cat computes all its parts. Of many, each may get its own loops."""
    steps, most = [], 0
    for output in fusion.outputs:
        way = [] if output in fusion.inplace else way_to_cat(fusion, output)
        count = len(fusion.definitions[way[-1]].operands) if way else 0
        readers = (len(fusion.consumers(name)) + fusion.outputs.count(name) for name in way)
        if count > MOST_PIECES and set(readers) == {1} and _computed_ops(fusion, output) >= count:
            steps.append(StepText("parts", (way[-1],), AUTOMATIC))
            most = max(most, count)
    return [[]] * (most <= _MOST_JOINED) + [steps] * bool(steps)


def _computed_ops(fusion: Fusion, name: str) -> int:
    def is_kept(each: str) -> bool:
        return each not in fusion.definitions or fusion.definitions[each].needs_loops

    ops = map(fusion.definitions.get, fusion.upstream([name], is_kept))
    return sum(isinstance(op, Elementwise) and op.function not in ("set", "cast") for op in ops)


def _with_padded_loops(so_far: Rewrite, math: Fusion, plans: Sequence[Plan]) -> Iterator[Rewrite]:
    """Tensors of nearly one shape, as a stencil makes them, can then share their loops."""
    for plan, member in _members(plans):
        is_slow = plans[1:] or plan.estimate.us > _CLOSE * plan.estimate.memory_us
        if is_slow and paddings(plan.layout.space.context.fusion, member.node.anchor):
            yield so_far._replace(pads_loops=True)
            return


def in_one_pass(fusion: Fusion, sample: Mapping[str, int]) -> list[StepText]:
    """What replaces the proposals that change rounding, where only a row's length may decide."""
    fusion = unify_sizes(fusion)
    lengths = {name: reduced_count(fusion[name]) for name in one_pass_candidates(fusion)}
    names = [name for name, length in lengths.items() if length.evaluate(sample) > LONGEST_ROW]
    return _taken(fusion, "one-pass", names[:_MOST_REWRITES])


Proposal = Callable[[Rewrite, Fusion, Sequence[Plan]], Iterator[Rewrite]]
EXACT_PROPOSALS: tuple[Proposal, ...] = (_kept_while_small, _kept_for_later)
PROPOSALS: tuple[Proposal, ...] = (
    _scanned_in_place,
    _without_welford,
    _without_waiting,
    _with_padded_loops,
    _with_whole_cats,
    _in_two_stages,
    *EXACT_PROPOSALS,
)
