"""Which loops of a producer and a consumer are the same loop.

Each axis gets a label that spells how it is made from the axes that the op lines up. Loops with
equal labels are the same. An axis that the other tensor has no part in is labelled None, and
merging it into another axis leaves that one's label as it was.
"""

from collections.abc import Hashable, Iterable, Mapping

from fusec.ir.axes import Axis, Domain, Transform, TransformKind, find_path
from fusec.ir.fusion import AxisLink, Fusion
from fusec.ir.ops import Op, Relation
from fusec.ir.tensor import Tensor

Labels = list[Hashable]


def crossing_key(transform: Transform, forward: bool) -> Hashable:
    """Equal for crossings that do the same to equal axes: a split undone is a merge."""
    sources, targets = transform.ends(forward)
    if len(sources) > len(targets):
        return "merge"
    if len(sources) == len(targets):
        return transform.kind, forward, transform.parameters
    if transform.kind is TransformKind.OUTER_SPLIT:
        return "outer", transform.parameters[0]
    return "inner", targets[1].extent


def _spread(
    tensor: Tensor, labels: dict[Axis, Hashable], numbers: dict[Hashable, int]
) -> dict[Axis, Hashable]:
    """Add the labels of the axes from those given up to the loops. `numbers` keeps them short."""
    for transform, forward in find_path(tensor.transforms, labels, tensor.loop):
        sources, targets = transform.ends(forward)
        made = [labels.get(axis) for axis in sources]
        present = tuple(label for label in made if label is not None)
        if len(present) == len(sources):
            key = crossing_key(transform, forward)
            made = [
                numbers.setdefault((key, present, n), len(numbers)) for n in range(len(targets))
            ]
        elif len(sources) != len(targets):
            made = [present[0] if present else None] * len(targets)
        for axis, label in zip(targets, made, strict=True):
            labels.setdefault(axis, label)
    return labels


def loop_labels(tensor: Tensor, labels: Mapping[Axis, Hashable]) -> Labels:
    """A loop that has no label, such as a scatter's, matches no other."""
    return [labels.get(axis, None if axis.is_broadcast else axis) for axis in tensor.loop]


def operand_links(fusion: Fusion, producer: str, consumer: str) -> list[list[AxisLink]]:
    """The links of each operand of `consumer` that is `producer`."""
    operands = enumerate(fusion.definitions[consumer].operands)
    return [fusion.links_at(consumer, at) for at, operand in operands if operand == producer]


def boundary(consumer: Tensor, linked: Iterable[Axis | None]) -> Domain:
    """The domain of `consumer` that an operand lines up with: the root, or a scatter's loops."""
    own = consumer.scatter_loop
    return own if own and any(axis in own for axis in linked) else consumer.root


def axis_labels(
    fusion: Fusion, producer: str, consumer: str
) -> tuple[dict[Axis, Hashable], dict[Axis, Hashable]]:
    """The labels of the producer's axes and of the consumer's."""
    made, user = fusion[producer], fusion[consumer]
    links, *others = operand_links(fusion, producer, consumer)
    ours: dict[Axis, Hashable] = {axis: axis for axis in made.logical}
    theirs: dict[Axis, Hashable] = dict.fromkeys(boundary(user, (k.consumer for k in links)))
    for position, link in enumerate(links):
        if link.relation is Relation.DROPPED:
            ours[link.producer] = None
        elif link.consumer and all(each[position].consumer is link.consumer for each in others):
            # A consumer that reads only part of an axis cannot lend it its loop.
            whole = link.producer.is_broadcast or link.producer.size == link.consumer.size
            if whole or link.relation is Relation.SAME:
                theirs[link.consumer] = link.producer
    numbers: dict[Hashable, int] = {}
    return _spread(made, ours, numbers), _spread(user, theirs, numbers)


def paired_labels(fusion: Fusion, producer: str, consumer: str) -> tuple[Labels, Labels]:
    """The labels of the producer's loops and of the consumer's."""
    ours, theirs = axis_labels(fusion, producer, consumer)
    return loop_labels(fusion[producer], ours), loop_labels(fusion[consumer], theirs)


def matching_loops(ours: Labels, theirs: Labels) -> list[int | None]:
    """Where each of our first loops is among theirs, for as long as they come in one order."""
    remaining = ((place, label) for place, label in enumerate(theirs) if label is not None)
    places: list[int | None] = []
    for label in ours:
        place, other = (None, None) if label is None else next(remaining, (None, None))
        if other != label:
            break
        places.append(place)
    return places


def shared_loops(fusion: Fusion, producer: str, consumer: str) -> list[tuple[Axis, Axis]]:
    """The producer's inlined loops that the consumer has too, each with the consumer's."""
    made, user = fusion[producer], fusion[consumer]
    if not made.compute_at:
        return []
    ours, theirs = paired_labels(fusion, producer, consumer)
    places = matching_loops(ours[: made.compute_at], theirs)
    return [(made.loop[i], user.loop[at]) for i, at in enumerate(places) if at is not None]


def produce_position(fusion: Fusion, name: str) -> int:
    """produce_pos: how many of the tensor's loops have a producer inlined in them."""
    loop = fusion[name].loop
    shared = (pair for each in fusion.producers(name) for pair in shared_loops(fusion, each, name))
    return max((loop.index(axis) + 1 for _, axis in shared), default=0)


def carried_loops(op: Op, tensor: Tensor) -> list[Axis]:
    """The loops along which `op` carries state, those that take the longest steps first."""
    order = list(op.carried(tensor))
    for transform, forward in find_path(tensor.transforms, tensor.logical, tensor.loop):
        sources, targets = transform.ends(forward)
        if transform.kind is TransformKind.ALIGN and sources[0] not in order:
            sources, targets = sources[1:], targets[1:]  # the rows pass through
        if places := [order.index(axis) for axis in sources if axis in order]:
            order[min(places) : min(places)] = targets
            order = [axis for axis in order if axis not in sources]
    reduced = [axis for axis in tensor.loop if axis.is_reduction]
    return [axis for axis in dict.fromkeys([*order, *reduced]) if axis in tensor.loop]
