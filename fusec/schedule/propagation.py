"""Replaying one tensor's loops across a fusion, along the paths that keep most of them."""

from collections.abc import Container, Iterable, Iterator
from functools import reduce
from heapq import heappop, heappush
from itertools import count
from operator import or_
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.axes import Axis, Domain, find_path
from fusec.ir.fusion import Fusion
from fusec.ir.shared_loops import boundary, operand_links, paired_labels
from fusec.ir.sizes import map_axes
from fusec.ir.tensor import Tensor
from fusec.schedule.loops import fixed_loops
from fusec.schedule.parallel import other_loop_of_type, with_parallel_type
from fusec.schedule.replay import Replay
from fusec.schedule.step import read_tensor, step

Origins = dict[Axis, int]
"""A tensor's leading loops, each with the position of the reference's loop that it follows."""

_Kept = dict[Axis, int]
"""For each axis, which of the reference's axes it holds: two bits each, one lost in a broadcast."""


class _Hop(NamedTuple):
    source: str
    target: str
    downstream: bool
    start: Domain  # the source's domain that lines up with `onto`, the target's
    onto: Domain
    pairs: dict[Axis, Axis]


def propagate(
    fusion: Fusion, reference: str, position: int, within: Container[str], must: Container[str] = ()
) -> dict[str, Origins]:
    """Replay the reference's first `position` loops on the tensors `within`, in place.

    A tensor whose inlined loops would change is refused if it is in `must`, or else left alone.
    """
    reached: dict[str, Origins] = {}
    queue: list[tuple[int, int, _Hop, _Kept]] = []
    arrivals = count()
    loop = fusion[reference].loop
    name, origins = reference, {axis: place for place, axis in enumerate(loop[:position])}
    kept, solid = _reference_bits(fusion[reference], position)
    while True:
        tensor = fusion[name]
        for sibling in map(fusion.__getitem__, fusion.siblings(name)):
            twins = dict(zip(_domains(tensor), _domains(sibling), strict=False))
            reached[sibling.name] = {twins[axis]: place for axis, place in origins.items()}
            bits = {twins[axis]: each for axis, each in kept.items() if axis in twins}
            for hop in _hops(fusion, sibling):
                if hop.target in within and hop.target not in reached:
                    given = {b: bits.get(a, 0) for a, b in hop.pairs.items()}
                    carried = _spread(fusion[hop.target], hop.onto, given, solid)
                    if score := _union(carried.values()).bit_count():
                        heappush(queue, (-score, next(arrivals), hop, carried))
        while queue and queue[0][2].target in reached:
            heappop(queue)
        if not queue:
            return reached
        *_, hop, kept = heappop(queue)
        name, origins = hop.target, _replay(fusion, hop, reached[hop.source], hop.target in must)


def _domains(tensor: Tensor) -> Domain:
    return tensor.root + tensor.logical + tensor.initial_loop + tensor.loop


def _union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def _reference_bits(tensor: Tensor, position: int) -> tuple[_Kept, int]:
    """What the reference holds of itself, and the bits that only real axes carry."""
    path = find_path(tensor.transforms, tensor.initial_loop, tensor.loop[:position])
    used = {axis for each, forward in path for axis in each.ends(forward)[0]}
    used.update(tensor.loop[:position])
    axes = dict.fromkeys(tensor.initial_loop + tensor.root)
    own = {axis: 3 << 2 * place for place, axis in enumerate(axes)}
    given = {axis: own[axis] for axis in tensor.initial_loop if axis in used}
    # A root axis has bits of its own, or else half of a merge would count as all of it.
    held = _spread(tensor, tensor.logical, given, 0)
    roots = {axis: own[axis] for axis, bits in held.items() if bits and axis in own}
    kept = given | _spread(tensor, tensor.root, roots, 0)
    solid = _union(own.values()) // 3  # the low bit of each pair
    return {axis: bits | roots.get(axis, 0) for axis, bits in kept.items()}, solid


def _spread(tensor: Tensor, known: Domain, given: _Kept, solid: int) -> _Kept:
    """`given`, on the domain `known`, carried to the root and logical domains."""
    kept = {axis: bits & ~solid if axis.is_broadcast else bits for axis, bits in given.items()}
    for transform, forward in find_path(tensor.transforms, known, tensor.root + tensor.logical):
        sources, targets = transform.ends(forward)
        for axis in targets:
            kept.setdefault(axis, _union(kept.get(each, 0) for each in sources))
    return kept


def _hops(fusion: Fusion, tensor: Tensor) -> Iterator[_Hop]:
    name = tensor.name
    edges = [(name, each) for each in fusion.consumers(name)]
    edges += [(each, name) for each in fusion.producers(name) if fusion.is_tensor(each)]
    for producer, consumer in edges:
        user = fusion[consumer]
        for links in operand_links(fusion, producer, consumer):
            pairs = {link.producer: link.consumer for link in links if link.consumer}
            ours, theirs = fusion[producer].logical, boundary(user, pairs.values())
            if user.scatter_loop is not None and theirs != user.scatter_loop:
                continue  # a scatter does not loop over its base
            if producer == name:
                yield _Hop(name, consumer, True, ours, theirs, pairs)
            elif fusion[producer].scatter_loop is None:
                yield _Hop(name, producer, False, theirs, ours, {b: a for a, b in pairs.items()})


def _replay(fusion: Fusion, hop: _Hop, origins: Origins, must: bool) -> Origins:
    source, target = fusion[hop.source], fusion[hop.target]
    if (matched := _matched_already(fusion, hop, origins)) is not None:
        return matched
    replay = Replay(fusion, target, hop.onto, hop.pairs)
    replayed, shared = replay.run(source, hop.start, len(origins))
    places = {replay.pairs.get(axis): place for axis, place in origins.items()}
    if replayed.loop != target.loop:
        fixed = fixed_loops(fusion, target.name)
        if replayed.loop[:fixed] == target.loop[:fixed]:
            _put_with_siblings(fusion, replayed)
        elif must:
            raise Refusal(
                f"{target.name} cannot loop like {source.name}: other tensors share its first "
                f"{fixed} loop(s), which would change; transform it before inlining"
            )
        else:
            same = [a is b for a, b in zip(replayed.loop, target.loop, strict=False)]
            shared = min(shared, [*same, False].index(False))
    return {axis: places[axis] for axis in replayed.loop[:shared]}


def _matched_already(fusion: Fusion, hop: _Hop, origins: Origins) -> Origins | None:
    if hop.downstream:
        ours, theirs = paired_labels(fusion, hop.source, hop.target)
    else:
        theirs, ours = paired_labels(fusion, hop.target, hop.source)
    wanted = [
        (label, place)
        for label, (axis, place) in zip(ours, origins.items(), strict=False)
        if label is not None and not (hop.downstream and axis.is_reduction)
    ]
    if not wanted or [label for label, _ in wanted] != theirs[: len(wanted)]:
        return None
    return {axis: place for axis, (_, place) in zip(fusion[hop.target].loop, wanted, strict=False)}


def _put_with_siblings(fusion: Fusion, tensor: Tensor) -> None:
    fusion.put(tensor)
    for sibling in map(fusion.__getitem__, fusion.siblings(tensor.name)):
        if sibling is not tensor:
            twins = dict(
                zip(tensor.root + tensor.logical, sibling.root + sibling.logical, strict=True)
            )
            for axis in tensor.all_axes:
                if axis not in twins:
                    twins[axis] = fusion.new_axis(axis.kind, axis.extent, None, axis.rfactor)
            copy = map_axes(tensor, twins.__getitem__)
            fields = ("loop", "transforms", "parallel", "cluster", "prefetch")
            fusion.put(sibling._replace(**{field: getattr(copy, field) for field in fields}))


def followers(fusion: Fusion, reference: str, position: int) -> dict[str, Origins]:
    """What `propagate` would find, with nothing changed: its origins may name axes that are not."""
    trial = fusion.copy()
    for tensor in fusion.tensors.values():
        if tensor.compute_at:
            trial.put(tensor._replace(compute_at=0))
    return propagate(trial, reference, position, fusion.tensors)


@step("T")
def propagate_from(fusion: Fusion, name: str) -> list[str]:
    """Replay T's loop domain on every tensor that it can reach; no shape changes.

    propagate-from y:  t[M, N], y[M * N / 4, 4]  ->  t[M * N / 4, 4], y[M * N / 4, 4]
    """
    tensor, before = read_tensor(fusion, name), dict(fusion.tensors)
    reached = propagate(fusion, tensor.name, len(tensor.loop), before, must=before)
    return [each for each in reached if fusion[each] is not before[each]]


@step("T")
def parallelize_like(fusion: Fusion, name: str) -> list[str]:
    """Copy T's block and thread types to the loops of other tensors that are mapped to its own.

    parallelize-like y:  t[M, 128], y[BIDx{M}, TIDx{128}]  ->  t[BIDx{M}, TIDx{128}]
    """
    reference = read_tensor(fusion, name)
    types = [reference.parallel_type(axis) for axis in reference.loop]
    touched = []
    for follower, origins in followers(fusion, reference.name, len(types)).items():
        tensor = fusion[follower]
        changes = {
            place: types[origins[axis]]
            for place, axis in enumerate(tensor.loop)
            if axis in origins and types[origins[axis]].is_launched
        }
        if not changes or follower not in fusion.definitions:
            continue
        for each in map(fusion.__getitem__, fusion.siblings(follower)):
            for place, kind in changes.items():
                each = with_parallel_type(each, each.loop[place], kind)
            fusion.put(each)
            touched.append(each.name)
        for place, kind in changes.items():
            other = other_loop_of_type(fusion[follower], tensor.loop[place], kind)
            if other is not None:
                raise Refusal(
                    f"axis {place} of {follower} would become {kind.name}, which its axis {other} "
                    "is already; give that one another type first"
                )
    return touched
