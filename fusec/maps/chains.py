"""Why two axes are mapped."""

from fusec.ir.axes import Axis, Transform
from fusec.maps.closure import AxisMap, Edge


def why(axis_map: AxisMap, first: Axis, second: Axis) -> list[Edge] | None:
    """The ops and transforms that lead from `first` to `second`; None if they are not mapped.

    Each edge starts where the one before it ends.
    """
    neighbours: dict[Axis, list[tuple[int, Edge]]] = {}
    for age, edge in enumerate(axis_map.edges):
        turned = Edge(edge.second, edge.first, edge.reason, edge.transforms[::-1])
        for each in (edge, turned):
            neighbours.setdefault(each.first, []).append((age, each))

    def shortest(start: Axis, goal: Axis, before: int) -> list[tuple[int, Edge]] | None:
        """Last edge first. Only edges older than `before` count, so no reason is its own."""
        arrivals: dict[Axis, tuple[int, Edge] | None] = {start: None}
        queue = [start]
        for axis in queue:
            for age, edge in neighbours.get(axis, ()):
                if age < before and edge.second not in arrivals:
                    arrivals[edge.second] = age, edge
                    queue.append(edge.second)
        if goal not in arrivals:
            return None
        path = []
        while arrival := arrivals[goal]:
            path.append(arrival)
            goal = arrival[1].first
        return path

    waiting = shortest(first, second, len(axis_map.edges))
    if waiting is None:
        return None
    chain = []
    while waiting:
        age, edge = waiting.pop()
        if not edge.transforms:
            chain.append(edge)
            continue
        ours, theirs = edge.transforms
        forward = edge.first in ours.outputs
        start, goal = ours.ends(forward)[0][0], theirs.ends(forward)[0][0]
        chain.append(crossing(ours, edge.first, start))
        waiting.append((age, crossing(theirs, goal, edge.second)))
        waiting += shortest(start, goal, age) or []
    return _without_detours(chain)


def _without_detours(chain: list[Edge]) -> list[Edge]:
    """`chain`, less each edge that the next one only retraces."""
    kept: list[Edge] = []
    for edge in chain:
        if kept and kept[-1].first is edge.second:
            kept.pop()
        else:
            kept.append(edge)
    return kept


def crossing(transform: Transform, start: Axis, end: Axis) -> Edge:
    by = " and ".join(map(str, transform.parameters))
    direction = "" if start in transform.inputs else ", backward"
    return Edge(start, end, f"{transform.kind.value}{f' by {by}' if by else ''}{direction}")
