"""The one engine behind every map: groups of axes, closed under equal transforms."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from fusec.ir.axes import Axis, Transform, TransformKind


class Edge(NamedTuple):
    """One reason for two axes to be in a group."""

    first: Axis
    second: Axis
    reason: str
    transforms: tuple[Transform, ...] = ()  # the equal transforms, one of each, that imply it


class AxisMap:
    """A partition of axes. If it is given transforms, it is a congruence: equal transforms of
    mapped inputs have mapped outputs, and those with mapped outputs have mapped inputs.
    """

    def __init__(self, axes: Iterable[Axis], transforms: Iterable[Transform] = ()) -> None:
        self.edges: list[Edge] = []
        self._parents = {axis: axis for axis in axes}
        self._touching: dict[Axis, list[Transform]] = {}  # by leader
        self._signed: dict[Hashable, Transform] = {}
        self._backward = True
        waiting = list(transforms)
        for transform in waiting:
            for axis in transform.inputs + transform.outputs:
                self._touching.setdefault(axis, []).append(transform)
        self._close(waiting)

    def copy(self, backward: bool = True) -> AxisMap:
        """Without `backward`, what is joined from now on maps transforms' outputs only."""
        twin = AxisMap(())
        twin._backward = backward
        twin.edges, twin._parents = list(self.edges), dict(self._parents)
        twin._touching = {axis: list(each) for axis, each in self._touching.items()}
        twin._signed = dict(self._signed)
        return twin

    def leader(self, axis: Axis) -> Axis:
        """One member that stands for the group of `axis`."""
        parents = self._parents
        while parents[axis] is not axis:
            parents[axis] = parents[parents[axis]]
            axis = parents[axis]
        return axis

    def are_mapped(self, first: Axis, second: Axis) -> bool:
        return self.leader(first) is self.leader(second)

    def groups(self) -> list[list[Axis]]:
        """All groups, those of one axis too, ordered by axis number."""
        found: dict[Axis, list[Axis]] = {}
        for axis in sorted(self._parents, key=lambda axis: axis.number):
            found.setdefault(self.leader(axis), []).append(axis)
        return list(found.values())

    def join(self, edges: Iterable[Edge]) -> AxisMap:
        for edge in edges:
            self.edges.append(edge)
            self._close(self._unite(edge.first, edge.second))
        return self

    def _unite(self, first: Axis, second: Axis) -> list[Transform]:
        """Make two groups one; return the transforms whose signatures have changed."""
        kept, gone = self.leader(first), self.leader(second)
        if kept is gone:
            return []
        if len(self._touching.get(kept, ())) < len(self._touching.get(gone, ())):
            kept, gone = gone, kept
        self._parents[gone] = kept
        moved = self._touching.pop(gone, [])
        if moved:
            self._touching[kept] += moved
        return moved

    def _close(self, waiting: list[Transform]) -> None:
        while waiting:
            transform = waiting.pop()
            for forward, signature in list(self._signatures(transform)):
                other = self._signed.setdefault((forward, signature), transform)
                for pair in zip(other.ends(forward)[1], transform.ends(forward)[1], strict=True):
                    if not self.are_mapped(*pair):
                        side = "outputs" if forward else "inputs"
                        reason = f"{side} of equal transforms ({transform.kind.value})"
                        self.edges.append(Edge(*pair, reason, (other, transform)))
                        waiting += self._unite(*pair)

    def _signatures(self, transform: Transform) -> Iterator[tuple[bool, Hashable]]:
        inputs, outputs = (tuple(map(self.leader, side)) for side in transform.ends(True))
        what = transform.kind, transform.parameters
        yield True, (what, inputs)
        if not self._backward:
            return
        if transform.kind is not TransformKind.MERGE:
            yield False, (what, outputs)
            return
        # A product does not say where it is cut: one of the two parts must be known to agree.
        for position, axis in enumerate(transform.inputs):
            yield False, (what, outputs, position, axis.extent)
            yield False, (what, outputs, position, inputs[position])
