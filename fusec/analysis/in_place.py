"""In-place outputs: what changes, and which stores replace what is read.

Note [Read before it is replaced]. A read of an overwritten buffer is carried to the element that is
stored in its place, and from there to the iteration that stores it. If that is the reader's own
thread, block or cluster, lowering puts the store after the load. If it is in another kernel, the
reader's kernel goes first. Only where neither holds is what changes staged in workspace.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

from fusec.analysis.homes import (
    Home,
    Homes,
    Region,
    any_element,
    are_equal,
    can_hold,
    is_copy,
    regions,
)
from fusec.analysis.uses import Index, Use, bounds, operand_reads, root_indices, trace
from fusec.errors import Location, Refusal
from fusec.ir.axes import Axis, TransformKind
from fusec.ir.fusion import Fusion, StepText
from fusec.ir.ops import Cat, Elementwise, Pad, Rearrange, Scatter
from fusec.ir.sizes import unify_sizes
from fusec.ir.tensor import Memory, Tensor
from fusec.schedule import STEPS
from fusec.symbolic import ZERO, Expr, Facts, guard, is_nonnegative, product, within

_MOST_CUTS = 16  # of one output
_LEAST_SPARED = 1 / 16  # a smaller part, such as a border, saves less than its cuts cost in vectors


class Read(NamedTuple):
    """An element that is loaded where `facts` hold."""

    name: str
    at: Index
    facts: Facts


def reads_of(fusion: Fusion, uses: list[Use]) -> Iterator[Read]:
    """The uses of tensors in memory, but for those that only a pad's padding would take."""
    needed: dict[Use, Facts] = {uses[-1]: ()}
    for use in reversed(uses):
        if use not in needed:
            continue
        known = needed[use]
        if use.roots is None:
            yield Read(use.name, use.index, known)
        elif isinstance(fusion.definitions[use.name], Pad):
            padded = (t.inputs[0] for t in fusion[use.name].structure)
            known += guard(c for a in padded for c in within(use.roots.get(a, ZERO), a.size))
            if not can_hold(known):
                continue
        for operand in use.operands.values():
            needed[operand] = tuple(c for c in needed.get(operand, known) if c in known)


def stored_over(
    fusion: Fusion, read: Read, home: Home | None, writer: Home
) -> tuple[Index, Facts] | None:
    """The writer's element in the place that is read, and what then holds; None if it has none."""
    facts = read.facts + (bounds(fusion[read.name], read.at) if read.name in fusion.tensors else ())
    facts = tuple(each for each in facts if each.range[0] < 0)
    place = home.place(fusion, read.at, facts) if home else read.at
    index, conditions = writer.element(fusion, place, facts)
    return (index, conditions) if can_hold(facts + conditions) else None


def changing_operand(fusion: Fusion, name: str, home: Home) -> tuple[str, int] | None:
    """A `where` and a position in it, if the tensor changes only where that operand is taken."""
    parts = list(islice(regions(fusion, name, home), 2))
    if len(parts) != 1 or parts[0].scatters or not parts[0].source:
        return None
    select, index = parts[0].source
    op = fusion.definitions[select]
    if isinstance(op, Elementwise) and op.function == "where":
        roots = root_indices(fusion[select], index, ())
        for position, at, _ in operand_reads(fusion, select, roots, ZERO):
            found = regions(fusion, name, home, (str(op.operands[position]), at))
            if position and all(part.is_unchanged and not part.scatters for part in found):
                return select, 3 - position
    return None


def piece_steps(fusion: Fusion) -> list[StepText]:
    """Steps that cut the in-place outputs into the pieces that change and those that do not."""
    if not fusion.inplace:
        return []
    fusion, steps = unify_sizes(fusion), list[StepText]()
    for name, owner in fusion.inplace.items():
        while (op := fusion.definitions.get(name)) and op.base is not None:
            name = op.base  # all in one place, so what is not scattered is what may change
        if op and (name in fusion.inplace or _is_only_a_base(fusion, name, owner)):
            with suppress(Refusal):  # sizes too involved to cut at
                fusion, own = _cut_up(fusion, name, Home(owner))
                steps += own
    return steps


def _cut_up(given: Fusion, name: str, home: Home) -> tuple[Fusion, list[StepText]]:
    shape = _cut_shape(given, name)
    if not (shape or _cut(given, name, home)):
        return given, []
    fusion, steps = given.copy(), list[StepText]()

    def take(step: str, *arguments: object) -> tuple[str, ...]:
        steps.append(StepText(step, tuple(map(str, arguments)), Location("the automatic schedule")))
        return STEPS[step].apply(fusion, steps[-1].arguments)

    pending = [(name, home)]
    if shape:
        viewed = take("view", name, *shape)[-1]
        pending = [(viewed, _home_under(fusion, name, viewed, home))]
    for name, home in pending:
        if len(steps) < _MOST_CUTS and (cut := _cut(fusion, name, home)):
            pieces = take("pieces", name, *cut)[-2:]
            pending += [(each, _home_under(fusion, name, each, home)) for each in pieces]
    return (fusion, steps) if pending[1:] else (given, [])


def _is_only_a_base(fusion: Fusion, name: str, owner: str) -> bool:
    is_like = fusion[name].dtype is fusion[owner].dtype
    return is_like and len(fusion.consumers(name)) == 1 and name not in fusion.outputs


def _home_under(fusion: Fusion, top: str, name: str, home: Home) -> Home:
    """The home of a tensor that a step has just made `top` of."""
    hops = []
    while name != top:
        user = fusion.consumers(name)[0]
        hops.append((user, fusion.definitions[user].operands.index(name)))
        name = user
    for hop in reversed(hops):
        home = home.beneath(*hop)
    return home


def _cut_shape(fusion: Fusion, name: str) -> tuple[Expr, ...]:
    """The shape in which a tensor is put together, if it is reshaped after that."""
    reshaped = False
    while is_copy(fusion, name):
        op = fusion.definitions[name]
        if isinstance(op, Rearrange) and op.kind != "reshape":
            return ()
        reshaped |= any(t.kind is not TransformKind.RESIZE for t in fusion[name].structure)
        name = str(op.operands[0])
    is_joined = isinstance(fusion.definitions.get(name), Cat | Pad)
    return fusion[name].shape if reshaped and is_joined else ()


def _cut(fusion: Fusion, name: str, home: Home) -> tuple[int, Expr] | None:
    """An axis and a place on it, where the largest box of unchanged elements ends."""
    index, shape = any_element(fusion[name].axes), fusion[name].shape
    parts = list(regions(fusion, name, home))
    boxes = [box for part in parts if part.is_unchanged and (box := _box(part, index, shape))]
    if not boxes or all(part.is_unchanged for part in parts):
        return None
    sizes = [product(end - first for first, end in box).constant for box in boxes]
    known, whole = [size for size in sizes if size is not None], product(shape).constant
    if len(known) == len(sizes):
        if whole and sum(known) < _LEAST_SPARED * whole:
            return None
        boxes = [boxes[known.index(max(known))]]
    ends = [(axis, at) for axis, span in enumerate(boxes[0]) for at in span]
    return next(((axis, at) for axis, at in ends if at not in (ZERO, shape[axis])), None)


def _box(part: Region, index: Index, shape: tuple[Expr, ...]) -> list[tuple[Expr, Expr]] | None:
    """For each axis, the first index and the end, if the region is a box that lies inside."""
    spans = [[ZERO, size] for size in shape]
    for condition in guard(part.conditions):
        for span, at in zip(spans, index, strict=True):
            if at != 0 and not (condition - at).varies:
                span[0] = at - condition
                break
            if at != 0 and not (condition + at).varies:
                span[1] = condition + at + 1
                break
        else:
            if condition.varies:
                return None
    pairs, facts = zip(spans, shape, strict=True), part.sizes
    inside = all(
        is_nonnegative(gap, facts) for span, size in pairs for at in span for gap in (at, size - at)
    )
    return [(first, end) for first, end in spans] if inside else None


def as_stored(fusion: Fusion) -> Fusion:
    """A copy to plan on, whose outputs are the tensors that kernels must store for this one's.

    `inplace` has each of them that is stored in an input, but for a scatter whose base is copied.
    """
    found, stored = Homes(fusion), fusion.copy()
    unstored, copied = set(found.unstored), set(found.copied)
    placed = [name for name, home in found.homes.items() if home.owner != name]
    stored.outputs = [*(name for name in fusion.outputs if name not in unstored)]
    stored.outputs += [name for name in placed if name not in fusion.outputs]
    stored.inplace = {
        name: owner
        for name in placed
        if (owner := found.homes[name].owner) in fusion.inputs and name not in copied
    }
    for name in stored.inplace:
        if fusion.definitions[name].base is not None and not found.after[name]:
            stored.inputs.append(detach_base(stored, name))
    live = {*stored.inputs, *stored.upstream(stored.outputs)}
    for name in reversed(stored.ordered()):
        if name not in live:
            stored.remove(name)
    return stored


def detach_base(fusion: Fusion, scatter: str) -> str:
    """Give a scatter a base that nothing computes, as its own is in place before it runs."""
    op, base = fusion.definitions[scatter], fusion.fresh_name(f"{scatter}.base")
    axes = fusion[scatter].axes
    fusion.put(Tensor(base, fusion[scatter].dtype, axes, axes, axes, memory=Memory.GLOBAL))
    fusion.define(replace(op, operands=(base, *op.operands[1:])))
    return base


def tied_axes(fusion: Fusion) -> dict[str, set[Axis]]:
    """For each tensor stored in an input, the axes along which it reads what it also replaces.

    Loops that keep these within a block need no staging. A scatter's own axis is not among them.
    """
    homes = {n: home for n, home in Homes(fusion).homes.items() if home.owner in fusion.inputs}
    inlined, picks = fusion.copy(), count()
    for name in fusion.upstream(homes):
        if op := fusion.definitions.get(name):
            inlined.put(fusion[name]._replace(recomputed=not op.needs_loops))
    found: dict[str, set[Axis]] = {}
    for name, home in homes.items():
        tensor, op = fusion[name], fusion.definitions[name]
        axes = tensor.scatter_loop or tensor.axes
        top = Use(name, any_element(axes))
        top.roots = dict(zip(axes, top.index, strict=True))
        if op.base is None:
            top.roots = root_indices(tensor, top.index, ())
        found[name] = set()
        try:
            uses = trace(inlined, top, (), lambda _: f"pick.{next(picks)}")
        except Refusal:  # too much to recompute, so part of it will come from memory
            continue
        for read in reads_of(fusion, uses):
            if read.name == home.owner and (over := stored_over(fusion, read, None, home)):
                pairs = enumerate(zip(axes, top.index, over[0], strict=True))
                own, facts = op.axis if isinstance(op, Scatter) else None, read.facts + over[1]
                found[name].update(
                    axis for n, (axis, a, b) in pairs if n != own and not are_equal(a, b, facts)
                )
    return found
