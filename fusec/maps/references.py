"""Whether a tensor can be a scheduler's reference: whether its loops reach the others'.

Everything here looks at initial loop domains, so a scatter counts as large as its index.
"""

from collections.abc import Iterable, Iterator

from fusec.ir.axes import Axis, Transform, TransformKind
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Reduce, Relation
from fusec.maps.closure import AxisMap, Edge
from fusec.maps.modes import exact_map, link_edges
from fusec.maps.names import owners
from fusec.write import format_axis


def _has_loop(axis: Axis) -> bool:
    return not axis.is_broadcast and axis.extent != 1


class Coverage:
    """What each tensor's initial loop domain determines, through the ops and the views."""

    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        # Not the broadcast map: one broadcast may be stretched to two unrelated axes.
        unstretched = link_edges(fusion, lambda _, link: not link.producer.is_broadcast)
        self.same = exact_map(fusion).join(unstretched)
        self.views: list[Transform] = []
        self.picked: list[Axis] = []  # read at positions that no loop of their own gives
        self.expanded: dict[Axis, tuple[str, Axis]] = {}  # the broadcasts that a group realizes
        for name, op in fusion.definitions.items():
            tensor = fusion[name]
            self.views += tensor.structure
            for position, axis, relation, consumer in fusion.links(name):
                if relation is Relation.INDEXED or (op.base and position == 0):
                    self.picked.append(axis)
                elif consumer and axis.expanded is not None and not consumer.is_broadcast:
                    origin = str(op.operands[position]), axis
                    self.expanded.setdefault(self.same.leader(consumer), origin)
        self.touching: dict[Axis, list[Transform]] = {}
        for view in self.views:
            if not any(map(_has_loop, view.outputs)):
                self.picked += view.inputs
            for axis in view.inputs + view.outputs:
                self.touching.setdefault(self.same.leader(axis), []).append(view)
        named = dict.fromkeys(fusion.outputs + fusion.inputs)
        self.arguments = [name for name in named if fusion.is_tensor(name)]

    def reach(self, axes: Iterable[Axis]) -> set[Axis]:
        """The leaders of all groups whose index follows from those of `axes`."""
        leader = self.same.leader
        queue = list(dict.fromkeys(leader(axis) for axis in axes if _has_loop(axis)))
        known = set(queue)
        for axis in queue:
            for view in self.touching.get(axis, ()):
                for sources, targets in (view.ends(True), view.ends(False)):
                    needed = [leader(each) for each in sources if _has_loop(each)]
                    if needed and known.issuperset(needed):
                        queue += [each for each in map(leader, targets) if each not in known]
                        known.update(map(leader, targets))
        return known

    def gap(self, reference: str, names: Iterable[str]) -> str | None:
        """The first axis of `names` that the reference's loops do not reach, in words."""
        loops = self.fusion[reference].initial_loop
        written, read = self.reach(loops), self.reach((*loops, *self.picked))
        for name in names:
            known = written if name in self.fusion.definitions else read
            for axis in filter(_has_loop, self.fusion[name].initial_loop):
                if self.same.leader(axis) not in known:
                    return f"{reference} does not cover {self._describe(name, axis, known)}"
        return None

    def _describe(self, name: str, axis: Axis, known: set[Axis]) -> str:
        where = f"axis {format_axis(axis)} of {name}"
        queue = [self.same.leader(axis)]
        for group in queue:
            if group in self.expanded:
                owner, origin = self.expanded[group]
                return (
                    f"the expanded axis {format_axis(origin)} of {owner}, which {where} loops over"
                )
            for view in self.touching.get(group, ()):
                if group in map(self.same.leader, view.outputs):
                    parts = map(self.same.leader, view.inputs)
                    queue += [each for each in parts if each not in known and each not in queue]
        return where

    def innermost(self, name: str) -> Axis | None:
        """The axis along which the loops of `name` step through its memory."""
        tensor = self.fusion[name]
        loops = dict(zip(tensor.logical, tensor.initial_loop, strict=True))
        stored = [loops[axis] for axis in tensor.memory_order if _has_loop(loops[axis])]
        return stored[-1] if stored else None

    def inner_map(self) -> AxisMap:
        """`same`, with each axis of a view joined to its innermost part."""
        edges = (Edge(*pair, "innermost part") for pair in self._inner_pairs())
        return AxisMap(map(self.same.leader, owners(self.fusion))).join(edges)

    def _inner_pairs(self) -> Iterator[tuple[Axis, Axis]]:
        leader = self.same.leader
        for view in self.views:
            parts, whole = sorted(view.ends(True), key=len, reverse=True)
            real = [leader(axis) for axis in parts if _has_loop(axis)]
            if view.kind is TransformKind.MERGE:
                real = [axis for axis in real if axis not in self.expanded] or real
            if real and _has_loop(whole[0]):
                yield real[-1], leader(whole[0])

    def groups(self, also: Iterable[str] = ()) -> list[list[str]]:
        """The outputs and inputs by innermost axis, the largest group first.

        A table whose innermost axis is indexed is in none: no loop order helps it.
        """
        inner = self.inner_map()
        looped = self.reach(
            axis for o in self.fusion.outputs for axis in self.fusion[o].initial_loop
        )
        picked = self.reach(self.picked) - looped
        found: dict[Axis, list[str]] = {}
        for name in dict.fromkeys([*self.arguments, *also]):
            if (axis := self.innermost(name)) and self.same.leader(axis) not in picked:
                found.setdefault(inner.leader(self.same.leader(axis)), []).append(name)
        return sorted(found.values(), key=len, reverse=True)

    def crosses(self, reference: str, group: list[str]) -> bool:
        """Whether the reference has a loop along the innermost axis of some tensor of `group`."""
        known = self.reach(self.fusion[reference].initial_loop)
        return any(self.same.leader(axis) in known for axis in map(self.innermost, group) if axis)


def check_reference(fusion: Fusion, name: str, scheduler: str) -> str | None:
    """None if `name` is a valid reference for the scheduler; otherwise the reason."""
    if not fusion.is_tensor(name):
        return f"{name} is a scalar, which has no loops"
    coverage = Coverage(fusion)
    if scheduler != "transpose":
        if scheduler != "pointwise" and not isinstance(fusion.definitions.get(name), Reduce):
            return f"{name} is not the result of a reduction"
        return coverage.gap(name, coverage.arguments)
    groups = coverage.groups([name])
    own = next((group for group in groups if name in group), None)
    if own is None:
        return f"no loop steps through the memory of {name}, so it is in no group"
    if gap := coverage.gap(name, own):
        return f"{gap}; both are in the group {', '.join(own)}"
    if not any(coverage.crosses(name, group) for group in groups if group is not own):
        return f"no input or output has another axis of {name} innermost, so nothing is transposed"
    return None
