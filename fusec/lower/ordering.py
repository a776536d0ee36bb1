"""Graphs of kernels and of their parts: what hangs together, and what goes first."""

from collections.abc import Iterable, Mapping, Sequence, Set
from heapq import heappop, heappush
from typing import TypeVar

Edge = tuple[int, int]
_Node = TypeVar("_Node")


def connected(
    nodes: Sequence[_Node], ties: Iterable[tuple[_Node, _Node]]
) -> dict[_Node, list[_Node]]:
    """The groups that `ties` make, in the order of `nodes`, each under one of its members."""
    leader = {node: node for node in nodes}

    def find(node: _Node) -> _Node:
        while leader[node] != node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    for one, other in ties:
        leader[find(other)] = find(one)
    groups: dict[_Node, list[_Node]] = {}
    for node in nodes:
        groups.setdefault(find(node), []).append(node)
    return groups


def in_order(
    needs: Sequence[Set[int]], readers: Sequence[Set[int]]
) -> tuple[list[int], list[Edge]] | None:
    """Kernels after those they need, and after the `readers` of what they overwrite.

    Also gives each (reader, writer) for which that cannot be. None if the needs form a cycle.
    Otherwise kernels keep their order.
    """
    waiting = {n: {*needs[n], *readers[n]} for n in range(len(needs))}
    followers: dict[int, list[int]] = {n: [] for n in waiting}
    for later, earlier in waiting.items():
        for each in earlier:
            followers[each].append(later)
    ready = [n for n, earlier in waiting.items() if not earlier]
    order: list[int] = []
    broken: list[Edge] = []

    def release(earlier: int, later: int) -> None:
        if earlier in waiting.get(later, ()):
            waiting[later].remove(earlier)
            if not waiting[later]:
                heappush(ready, later)

    while waiting:
        if ready:
            order.append(done := heappop(ready))
            del waiting[done]
            for later in followers[done]:
                release(done, later)
            continue
        edges = [(a, b) for a, b in _cycle(waiting) if a not in needs[b]]
        if not edges:
            return None
        broken.append(edges[0])
        release(*edges[0])
    return order, broken


def _cycle(waiting: Mapping[int, Set[int]]) -> list[Edge]:
    """Where every kernel waits for some other."""
    path: dict[int, int] = {}
    at = next(iter(waiting))
    while at not in path:
        path[at] = min(waiting[at])
        at = path[at]
    edges = [(earlier, later) for later, earlier in path.items()]
    return edges[list(path).index(at) :]
