"""The steps that place tensors inside their consumers' loops."""

from collections.abc import Iterator, Mapping

from fusec.errors import Refusal
from fusec.ir.axes import ParallelType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Op
from fusec.ir.shared_loops import carried_loops, matching_loops, paired_labels
from fusec.ir.tensor import Tensor
from fusec.schedule.propagation import followers, propagate
from fusec.schedule.step import change_siblings, read_position, read_tensor, step

_Stop = tuple[int, str]  # the first loop that cannot be shared, and why


class _SharedLoop:
    """One loop of the nest. Sets of ops are bit masks.

    An op that has the loop, but is not inlined in it, is complete only once the loop has ended,
    so nothing that depends on it can be in the loop. That is what makes a tensor persistent.
    """

    def __init__(self, members: int, later: int) -> None:
        self.members, self.later = members, later
        self.parent = self

    def leader(self) -> "_SharedLoop":
        loop = self
        while loop.parent is not loop:
            loop.parent = loop.parent.parent
            loop = loop.parent
        return loop

    def absorb(self, others: list["_SharedLoop"]) -> None:
        for other in others:
            self.members, self.later = self.members | other.members, self.later | other.later
            other.parent = self

    @staticmethod
    def can_be_one(loops: list["_SharedLoop"]) -> bool:
        return not any(a.members & b.later for a in loops for b in loops if a is not b)


def inline_tensors(
    fusion: Fusion, wanted: Mapping[str, int], best_effort: bool
) -> dict[str, _Stop]:
    """Inline tensors as near to the wanted positions as is legal; return those that fell short."""
    barriers = (ParallelType.Vectorize, *[ParallelType.Unroll] * best_effort)
    loops: dict[Op, list[_SharedLoop]] = {}
    dependents: dict[Op, int] = {}  # each op and all that depend on it
    short = {}
    for number, op in enumerate(reversed(fusion.ops())):
        tensor, bit = fusion[op.results[0]], 1 << number
        uses = [(name, user) for name in op.results for user in fusion.consumers(name)]
        later = 0
        for _, user in uses:
            later |= dependents[fusion.definitions[user]]
        dependents[op] = bit | later
        goal = max(wanted.get(name, 0) for name in op.results) if uses else 0
        goal = max(_before_broadcasts(tensor, goal), tensor.compute_at)
        stops = [(goal, ""), *_own_stops(op, tensor, barriers)]
        theirs: list[list[_SharedLoop]] = [[] for _ in tensor.loop]
        for name, user in uses if goal else ():
            places = matching_loops(*paired_labels(fusion, name, user))
            stops += _consumer_stops(tensor, fusion[user], places, barriers)
            for shared, place in zip(theirs, places, strict=False):
                shared += [] if place is None else [loops[fusion.definitions[user]][place]]
        for place, shared in enumerate(theirs[:goal]):
            if not _SharedLoop.can_be_one(list(dict.fromkeys(each.leader() for each in shared))):
                stops.append((place, "one consumer must finish it before another can start it"))
        stop = min(stops, key=lambda each: each[0])
        position = max(_before_broadcasts(tensor, stop[0]), tensor.compute_at)
        if position < goal:
            short.update(dict.fromkeys(op.results, stop))
        for name in op.results if position > tensor.compute_at else ():
            fusion.put(fusion[name]._replace(compute_at=position))
        loops[op] = [_SharedLoop(bit, later * (at >= position)) for at in range(len(theirs))]
        for loop, shared in zip(loops[op], theirs[:position], strict=False):
            loop.absorb([each.leader() for each in shared])
    return short


def _before_broadcasts(tensor: Tensor, position: int) -> int:
    """Inlining in a last loop that only repeats the tensor would compute it again for nothing."""
    while position and tensor.loop[position - 1].is_broadcast:
        position -= 1
    return position


def _own_stops(op: Op, tensor: Tensor, barriers: tuple[ParallelType, ...]) -> Iterator[_Stop]:
    if tensor.segment is not None:
        yield 0, "the tensor ends a segment"
    carried = carried_loops(op, tensor)
    for place, axis in enumerate(tensor.loop):
        if axis in carried:
            yield place, f"it is {op.verb}"
        elif tensor.parallel_type(axis) in barriers:
            yield place, f"it is {tensor.parallel_type(axis).name}"


def _consumer_stops(
    tensor: Tensor, user: Tensor, places: list[int | None], barriers: tuple[ParallelType, ...]
) -> Iterator[_Stop]:
    yield len(places), f"{user.name} has no such loop there, or reads it at other positions"
    types = [user.parallel_type(axis) for axis in user.loop]
    for place, (axis, at) in enumerate(zip(tensor.loop, places, strict=False)):
        if at is None:
            continue
        if barrier := next((kind for kind in types[: at + 1] if kind in barriers), None):
            yield place, f"it would be inside the {barrier.name} loop of {user.name}"
        ours, theirs = tensor.parallel_type(axis), types[at]
        if ours.is_launched and theirs.is_launched and ours is not theirs:
            yield place, f"it is {ours.name}, but {theirs.name} in {user.name}"


def _region(fusion: Fusion, producer: str, consumer: str) -> tuple[list[str], tuple[str, ...]]:
    """What lies downstream of `producer`, up to a consumer of all its uses; and that consumer.

    That is `consumer` or comes after it. If there is none, the region ends at the outputs.
    """
    region = dict.fromkeys(fusion.siblings(producer))
    waiting = {fusion.definitions[user] for name in region for user in fusion.consumers(name)}
    has_ended = False  # some use has reached an output that nothing reads
    for op in fusion.ops():
        if op in waiting:
            waiting.remove(op)
            if not waiting and not has_ended and (consumer in region or consumer in op.results):
                return list(region), op.results
            users = {fusion.definitions[u] for name in op.results for u in fusion.consumers(name)}
            has_ended |= not users
            waiting |= users
            region.update(dict.fromkeys(op.results))
    return list(region), ()


@step("P,C,POS")
def computeAt(fusion: Fusion, producer: str, consumer: str, position: str) -> list[str]:
    """Make P, and all between it and its uses' common consumer, share C's first POS loops.

    computeAt t,y,1:  for n: t; for i, j: y  ->  for i: (for j: t; for j: y), with n = i * J + j
    """
    name, reference = read_tensor(fusion, producer).name, read_tensor(fusion, consumer)
    count = read_position(reference, position)
    region, common = _region(fusion, name, reference.name)
    within = dict.fromkeys([*region, *common])
    if reference.name not in within or reference.name in fusion.siblings(name):
        readers = ", ".join(fusion.consumers(name)) or "nothing"
        raise Refusal(
            f"{reference.name} does not depend on {name}; name the producer first, then a tensor "
            f"downstream of it ({name} is read by {readers})"
        )
    reached = propagate(fusion, reference.name, count, within, must=(name,))
    wanted = {each: len(reached.get(each, ())) for each in region}
    if stop := inline_tensors(fusion, wanted, best_effort=False).get(name):
        legal = list(reached[name].values())[stop[0]]
        raise Refusal(
            f"{name} cannot be inlined in its axis {stop[0]}, since {stop[1]}; "
            f"the valid positions in {reference.name} are 0 to {legal}"
        )
    return list(within)


def _inline_all(fusion: Fusion, wanted: Mapping[str, int]) -> list[str]:
    before = dict(fusion.tensors)
    inline_tensors(fusion, wanted, best_effort=True)
    return [name for name, tensor in before.items() if fusion[name] is not tensor]


@step("T,POS")
def inline_at(fusion: Fusion, name: str, position: str) -> list[str]:
    """Inline every tensor in the loops that are mapped to T's first POS, as far as is legal."""
    reference = read_tensor(fusion, name)
    wanted = {}
    reached = followers(fusion, reference.name, read_position(reference, position))
    for follower, origins in reached.items():
        beyond = [axis not in origins and not axis.is_broadcast for axis in fusion[follower].loop]
        wanted[follower] = [*beyond, True].index(True)
    return _inline_all(fusion, wanted)


@step()
def inline_most(fusion: Fusion) -> list[str]:
    """Inline every tensor as far as is legal."""
    return _inline_all(fusion, {name: len(each.loop) for name, each in fusion.tensors.items()})


@step("T,POS")
def inline(fusion: Fusion, name: str, position: str) -> tuple[str, ...]:
    """Place one tensor inside its consumers' loops that determine its first POS axes.

    inline t,1:  for i, j: t; for i, j: y  ->  for i: (for j: t; for j: y)
    """
    tensor = read_tensor(fusion, name)
    count = read_position(tensor, position)
    if count and tensor.name not in fusion.definitions:
        raise Refusal(f"{tensor.name} is an input, which has no loops; inline a cache-after of it")
    for place, axis in enumerate(tensor.loop[:count]):
        if axis.is_reduction or tensor.parallel_type(axis) is ParallelType.Vectorize:
            state = "reduced" if axis.is_reduction else "vectorized"
            raise Refusal(
                f"axis {place} of {tensor.name} is {state}, so no consumer can share it; "
                f"the valid positions are 0 to {place}"
            )
    return change_siblings(fusion, tensor, lambda each: each._replace(compute_at=count))
