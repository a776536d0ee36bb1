"""Why two axes are not mapped."""

from collections.abc import Iterator

from fusec.ir.axes import Axis, AxisKind
from fusec.ir.fusion import AxisLink, Fusion
from fusec.ir.ops import Broadcast, Op, Relation
from fusec.maps.chains import crossing
from fusec.maps.closure import AxisMap, Edge
from fusec.maps.modes import build_maps, op_name


def what_blocks(
    fusion: Fusion, mode: str, axis_map: AxisMap, pair: tuple[Axis, Axis]
) -> list[Edge]:
    """The fewest ops and transforms that lie between two axes and that the map does not cross.

    If nothing lies between them, it gives the ops at which their groups begin and end, each as an
    edge from an axis to itself.
    """
    if mode != "loop":
        between = _fewest(axis_map, list(_uncrossed(fusion)), pair)
        return between or list(_ends(fusion, axis_map, pair))
    loops = {axis for tensor in fusion.tensors.values() for axis in tensor.loop}
    if others := [axis for axis in pair if axis not in loops]:
        return [Edge(axis, axis, "it is not in its tensor's loop domain") for axis in others]
    permissive = build_maps(fusion, ["permissive"])["permissive"]
    if not permissive.are_mapped(*pair):
        return what_blocks(fusion, "permissive", permissive, pair)
    between = _fewest(axis_map, list(_not_inlined(fusion, permissive)), pair)
    return between or [Edge(*pair, "the tensors between them have no loop like these")]


def _fewest(axis_map: AxisMap, edges: list[Edge], pair: tuple[Axis, Axis]) -> list[Edge]:
    leaving: dict[Axis, list[Edge]] = {}
    for edge in edges:
        for each in (edge, Edge(edge.second, edge.first, edge.reason)):
            leaving.setdefault(axis_map.leader(each.first), []).append(each)
    start, goal = map(axis_map.leader, pair)
    arrivals: dict[Axis, Edge | None] = {start: None}
    queue = [start]
    for group in queue:
        # Of the transforms that lead to one group, those of the axes asked about say most.
        for edge in sorted(leaving.get(group, ()), key=lambda e: not {*e[:2]} & {*pair}):
            if (reached := axis_map.leader(edge.second)) not in arrivals:
                arrivals[reached] = edge
                queue.append(reached)
    path = []
    while arrival := arrivals.get(goal):
        path.append(arrival)
        goal = axis_map.leader(arrival.first)
    return path[::-1]


def _statement(op: Op, name: str, link: AxisLink) -> str:
    return f"{name} = {op_name(op)} of {op.operands[link.position]}"


def _uncrossed(fusion: Fusion) -> Iterator[Edge]:
    """Every relation between two axes, with why a map may leave it out."""
    for name, op in fusion.definitions.items():
        result = fusion[name]
        for link in fusion.links(name):
            ours, theirs, where = link.producer, link.consumer, _statement(op, name, link)
            if link.relation is Relation.INDEXED:
                lined_up = {k.consumer for k in fusion.links_at(name, link.position)}
                for axis in (axis for axis in result.root if axis not in lined_up):
                    yield Edge(ours, axis, f"{where}, which is read where an index says")
            elif theirs is None:
                continue
            elif link.relation is Relation.WITHIN:
                yield Edge(ours, theirs, f"{where}, which may be longer than the index")
            elif AxisKind.SYMBOLIC in (ours.kind, theirs.kind):
                yield Edge(ours, theirs, f"{where}: a ? axis may turn out to be a broadcast")
            else:
                yield Edge(ours, theirs, f"{where}: a broadcast meets an axis that is none")
        if result.scatter_loop:
            for loop, axis in zip(result.scatter_loop, result.axes, strict=True):
                yield Edge(loop, axis, f"{name} is a scatter, which loops over its index")
    for name, tensor in fusion.tensors.items():
        for transform in tensor.transforms:
            op_of = fusion.definitions.get(name) if transform in tensor.structure else None
            where = f"the {op_name(op_of)} {name}" if op_of else name
            for source in transform.inputs:
                for target in transform.outputs:
                    yield Edge(
                        source, target, f"{crossing(transform, source, target).reason} in {where}"
                    )


def _not_inlined(fusion: Fusion, permissive: AxisMap) -> Iterator[Edge]:
    for name in fusion.definitions:
        for producer in fusion.producers(name):
            made = fusion[producer]
            for place, ours in enumerate(made.loop):
                reason = f"{producer} is not inlined in {name} at its loop {place}"
                if producer not in fusion.definitions:
                    reason = f"{producer} is an input, which shares no loop"
                for theirs in fusion[name].loop:
                    if permissive.are_mapped(ours, theirs):
                        yield Edge(ours, theirs, reason)


def _ends(fusion: Fusion, axis_map: AxisMap, pair: tuple[Axis, Axis]) -> Iterator[Edge]:
    groups = set(map(axis_map.leader, pair))
    for name, op in fusion.definitions.items():
        result, links = fusion[name], fusion.links(name)
        ends = [(axis, f"{name} reduces it") for axis in result.logical if axis.is_reduction]
        ends += [
            (k.producer, f"{_statement(op, name, k)} drops it") for k in links if not k.consumer
        ]
        what = "a new broadcast" if isinstance(op, Broadcast) else "a new axis"
        lined_up = {link.consumer for link in links}
        ends += [(axis, f"it is {what} of {name}") for axis in result.root if axis not in lined_up]
        for axis, reason in ends:
            if axis_map.leader(axis) in groups:
                yield Edge(axis, axis, reason)
