"""The steps that say how loops run, and the rule that a shared loop runs in one way."""

from fusec.errors import Refusal
from fusec.ir.axes import Axis, ParallelType
from fusec.ir.fusion import Fusion
from fusec.ir.shared_loops import shared_loops
from fusec.ir.tensor import Tensor
from fusec.schedule.step import change_siblings, read_axis, read_integer, read_tensor, step

LARGEST_CLUSTER = 16
MOST_RESIDENT_BLOCKS = 32

_TYPES = {
    spelling.lower(): kind
    for kind in ParallelType
    for spelling in (kind.name, kind.value if kind.is_launched else kind.name)
}


def with_parallel_type(tensor: Tensor, axis: Axis, kind: ParallelType) -> Tensor:
    """`tensor` with one loop's type set, less the marks that the new type rules out."""
    parallel = {**tensor.parallel, axis: kind}
    if kind is ParallelType.Serial:
        del parallel[axis]
    elif tensor.prefetch is axis:
        tensor = tensor._replace(prefetch=None)
    cluster = None if tensor.cluster is axis and not kind.is_block else tensor.cluster
    return tensor._replace(parallel=parallel, cluster=cluster)


def other_loop_of_type(tensor: Tensor, axis: Axis, kind: ParallelType) -> int | None:
    """The loop that keeps `axis` from taking a block or thread type, by having it already."""
    if kind.is_launched and not axis.is_broadcast:
        for other, taken in tensor.parallel.items():
            if taken is kind and other is not axis and not other.is_broadcast:
                return tensor.loop.index(other) if other in tensor.loop else None
    return None


@step("T,AXIS,TYPE")
def parallelize(fusion: Fusion, name: str, axis: str, spelling: str) -> tuple[str, ...]:
    """Run a loop as BIDx, BIDy, BIDz, TIDx, TIDy, TIDz, Vectorize, Unroll, Unswitch or Serial.

    parallelize T,1,TIDx:  [M, 128]  ->  [M, threadIdx.x{128}]
    """
    tensor = read_tensor(fusion, name)
    place, kind = read_axis(tensor, axis), _TYPES.get(spelling.lower())
    loop = tensor.loop[place]
    if kind is None:
        legal = ", ".join(each.name for each in ParallelType)
        raise Refusal(f"`{spelling}` is no parallel type; the types are {legal}")
    if (other := other_loop_of_type(tensor, loop, kind)) is not None:
        raise Refusal(
            f"axis {other} of {tensor.name} is {kind.name} already, and a tensor can use each "
            "block or thread type once; choose another type, or merge the two axes"
        )
    if kind is ParallelType.Vectorize and loop.extent.constant is None:
        raise Refusal(
            f"Vectorize needs a constant extent, but axis {place} of {tensor.name} has "
            f"{loop.extent}; split it by the vector width and vectorize the inner part"
        )
    if kind is ParallelType.Vectorize and place < tensor.compute_at:
        raise Refusal(
            f"axis {place} of {tensor.name} is inlined, so it cannot be vectorized; "
            f"inline {tensor.name} at position {place} or less"
        )
    return change_siblings(
        fusion, tensor, lambda each: with_parallel_type(each, each.loop[place], kind)
    )


@step("T,AXIS")
def cluster(fusion: Fusion, name: str, axis: str) -> tuple[str, ...]:
    """Make the blocks along an axis one thread block cluster, which can reduce among itself.

    cluster T,1:  [blockIdx.y{M}, blockIdx.x{8}, ...]  ->  the same, in clusters of 8 blocks
    """
    tensor = read_tensor(fusion, name)
    place = read_axis(tensor, axis)
    loop = tensor.loop[place]
    if not tensor.parallel_type(loop).is_block:
        raise Refusal(f"axis {place} of {tensor.name} must be BIDx, BIDy or BIDz to be a cluster")
    if not 1 <= (loop.extent.constant or 0) <= LARGEST_CLUSTER:
        raise Refusal(
            f"a cluster has a constant number of blocks, 1 to {LARGEST_CLUSTER}, "
            f"but axis {place} of {tensor.name} has {loop.extent}"
        )
    return change_siblings(fusion, tensor, lambda each: each._replace(cluster=each.loop[place]))


@step("T,AXIS")
def prefetch(fusion: Fusion, name: str, axis: str) -> tuple[str, ...]:
    """Issue the loads under a serial loop one iteration ahead.

    prefetch T,0:  for i: load(i), use(i)  ->  load(0); for i: load(i + 1), use(i)
    """
    tensor = read_tensor(fusion, name)
    place = read_axis(tensor, axis)
    if kind := tensor.parallel.get(tensor.loop[place]):
        raise Refusal(f"axis {place} of {tensor.name} is {kind.name}; prefetch needs a Serial axis")
    return change_siblings(fusion, tensor, lambda each: each._replace(prefetch=each.loop[place]))


@step("T,N")
def resident_blocks(fusion: Fusion, name: str, count: str) -> tuple[str, ...]:
    """Limit the registers of T's kernel, so that N blocks fit on one SM together."""
    tensor, blocks = read_tensor(fusion, name), read_integer(count, "the number of blocks")
    if not 1 <= blocks <= MOST_RESIDENT_BLOCKS:
        raise Refusal(f"an SM holds 1 to {MOST_RESIDENT_BLOCKS} blocks, not {blocks}")
    return change_siblings(fusion, tensor, lambda each: each._replace(resident_blocks=blocks))


def share_parallel_types(fusion: Fusion) -> None:
    """Give each loop that tensors share by direct inlining one block or thread type, in place."""
    neighbours: dict[tuple[str, Axis], list[tuple[str, Axis]]] = {}

    def join(one: tuple[str, Axis], other: tuple[str, Axis]) -> None:
        neighbours.setdefault(one, []).append(other)
        neighbours.setdefault(other, []).append(one)

    def has_loops(name: str) -> bool:
        return not fusion[name].recomputed or name in fusion.outputs

    segments = _segments_that_compute(fusion)
    for name, tensor in fusion.tensors.items():
        if tensor.compute_at and not tensor.recomputed and name in fusion.definitions:
            for consumer in filter(has_loops, fusion.consumers(name)):
                if tensor.segment is not None and segments[consumer].isdisjoint(
                    (tensor.segment, None)
                ):
                    continue  # a later kernel reads it from memory
                for ours, theirs in shared_loops(fusion, name, consumer):
                    join((name, ours), (consumer, theirs))
    for name, axis in list(neighbours):
        for sibling in fusion.siblings(name):
            if sibling != name:
                join((name, axis), (sibling, fusion[sibling].loop[fusion[name].loop.index(axis)]))
    seen: set[tuple[str, Axis]] = set()
    for start in neighbours:
        if start not in seen:
            seen.add(start)
            members = [start]
            for member in members:
                members += [each for each in dict.fromkeys(neighbours[member]) if each not in seen]
                seen.update(neighbours[member])
            _share_type(fusion, members)


def _segments_that_compute(fusion: Fusion) -> dict[str, set[int | None]]:
    """None stands for a kernel that no `segment` step asked for."""
    found: dict[str, set[int | None]] = {}
    for name in reversed(fusion.ordered()):
        tensor = fusion[name]
        stored = tensor.segment is not None or name in fusion.outputs
        found[name] = {tensor.segment} if stored else set()
        if tensor.segment is None or tensor.recomputed:
            found[name].update(*(found[each] for each in fusion.consumers(name)))
    return found


def _share_type(fusion: Fusion, members: list[tuple[str, Axis]]) -> None:
    typed = {fusion[name].parallel_type(axis): name for name, axis in members}
    launched = [(kind, name) for kind, name in typed.items() if kind.is_launched]
    if not launched:
        return
    (kind, owner), *others = launched
    if others:
        raise Refusal(
            f"{owner} and {others[0][1]} share a loop, but run it as {kind.name} and as "
            f"{others[0][0].name}; give both one type, or inline outside that loop",
            fusion.blame(owner, others[0][1]),
        )
    for name, axis in members:
        tensor = fusion[name]
        if (other := other_loop_of_type(tensor, axis, kind)) is not None:
            raise Refusal(
                f"axis {tensor.loop.index(axis)} of {name} is {kind.name}, being a loop of {owner} "
                f"too, but so is its axis {other}; choose another type for one of them",
                fusion.blame(name, owner),
            )
        if tensor.parallel_type(axis) is not kind:
            fusion.put(with_parallel_type(tensor, axis, kind))
