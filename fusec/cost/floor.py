"""The bytes that a fusion must move, whatever its schedule: each needed one once."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from fusec.ir import ops
from fusec.ir.axes import Axis, Domain, TransformKind, stored_extent
from fusec.ir.fusion import Fusion

Spans = dict[Axis, tuple[int, int]]  # [start, stop); an axis that is left out is whole


class Needed(NamedTuple):
    """Bytes, by the name of the input or output."""

    read: dict[str, int]
    written: dict[str, int]

    @property
    def totals(self) -> tuple[int, int]:
        return sum(self.read.values()), sum(self.written.values())


class _Region(NamedTuple):
    """Some elements of a tensor: a box around them, and the part of it that they fill."""

    spans: Spans
    density: float = 1.0


_WHOLE = _Region({})


def needed_bytes(fusion: Fusion, sizes: Mapping[str, int]) -> Needed:
    """Indices are taken to be distinct. What an output leaves as it is in place does not move."""
    demand = _Demand(fusion, sizes)
    written = {name: demand.store(name) for name in dict.fromkeys(fusion.outputs)}
    for name in reversed(fusion.upstream(fusion.outputs)):
        if name in demand.regions and name in fusion.definitions:
            demand.pass_back(name, demand.regions[name])
    read = {
        name: round(
            demand.count(fusion[name].axes, demand.regions[name]) * fusion[name].dtype.bits / 8
        )
        for name in fusion.inputs
        if name in demand.regions and fusion.is_tensor(name)
    }
    return Needed(
        read, {name: round(n * fusion[name].dtype.bits / 8) for name, n in written.items()}
    )


class _Demand:
    """Which elements of each tensor the outputs depend on."""

    def __init__(self, fusion: Fusion, sizes: Mapping[str, int]) -> None:
        self.fusion, self.sizes = fusion, sizes
        self.regions: dict[str, _Region] = {}

    def span(self, axis: Axis, spans: Spans) -> tuple[int, int]:
        return spans.get(axis) or (0, max(0, axis.size.evaluate(self.sizes)))

    def count(self, axes: Domain, region: _Region = _WHOLE) -> float:
        spans = (self.span(axis, region.spans) for axis in axes if not axis.is_broadcast)
        return region.density * prod(max(0, stop - start) for start, stop in spans)

    def add(self, name: str, region: _Region) -> None:
        known = self.regions.get(name)
        if known is None or region is _WHOLE:
            self.regions[name] = region
        elif known is not _WHOLE:
            spans = {
                axis: (min(start, known.spans[axis][0]), max(stop, known.spans[axis][1]))
                for axis, (start, stop) in region.spans.items()
                if axis in known.spans
            }
            axes = self.fusion[name].axes
            both = self.count(axes, known) + self.count(axes, region)
            self.regions[name] = self.filled(axes, spans, both)

    def filled(self, axes: Domain, spans: Spans, elements: float) -> _Region:
        room = self.count(axes, _Region(spans))
        if elements < room:
            return _Region(spans, elements / room)
        return _Region(spans) if spans else _WHOLE

    def store(self, name: str) -> float:
        """Demand an output, and give the number of its elements that are written."""
        tensor = self.fusion[name]
        whole = prod(max(0, stored_extent(axis).evaluate(self.sizes)) for axis in tensor.axes)
        if name not in self.fusion.inplace:
            self.add(name, _WHOLE)
            return float(whole)
        changed, waiting = 0.0, [(name, (0,) * len(tensor.axes))]
        while waiting:
            piece, shift = waiting.pop()
            piece = self.uncast(piece)
            op = self.fusion.definitions.get(piece)
            if self.is_in_place(piece, shift, self.fusion.inplace[name]):
                continue
            if (viewed := self.viewed(piece)) != piece and self.is_update(viewed):
                waiting.append((viewed, (0,) * len(self.fusion[viewed].axes)))
            elif isinstance(op, ops.Cat):
                waiting += [self.unresized(str(each), shift) for each in op.operands]
            elif isinstance(op, ops.Scatter):
                updates = self.count(self.fusion[piece].initial_loop)
                changed += updates
                if self.viewed(str(op.base)) != self.fusion.inplace[name]:
                    waiting.append((str(op.base), shift))
                for operand in filter(self.fusion.is_tensor, op.operands[1:]):
                    self.add(str(operand), _WHOLE)
                if op.accumulate:
                    self.add(str(op.base), self.filled(self.fusion[piece].axes, {}, updates))
            else:
                changed += self.count(self.fusion[piece].axes)
                self.add(piece, _WHOLE)
        return min(changed, float(whole))

    def uncast(self, name: str) -> str:
        """What `name` is a copy or a cast of."""
        while isinstance(op := self.fusion.definitions.get(name), ops.Elementwise):
            if op.function not in ("set", "cast") or not self.fusion.is_tensor(op.operands[0]):
                break
            name = str(op.operands[0])
        return name

    def viewed(self, name: str) -> str:
        """What `name` is a reshape or a permutation of."""
        while True:
            op = self.fusion.definitions.get(name := self.uncast(name))
            is_view = isinstance(op, ops.Rearrange) and op.kind in ("reshape", "permute")
            if op is None or not (is_view or isinstance(op, ops.Squeeze | ops.Broadcast)):
                return name
            name = str(op.operands[0])

    def is_update(self, name: str) -> bool:
        return isinstance(self.fusion.definitions.get(name), ops.Scatter)

    def unresized(self, name: str, shift: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
        """The operand of a pad or slice, and where it starts if the result starts at `shift`."""
        op, tensor = self.fusion.definitions.get(name), self.fusion[name]
        if isinstance(op, ops.Pad) or (isinstance(op, ops.Rearrange) and op.kind == "slice"):
            lefts = {each.outputs[0]: each.parameters[0] for each in tensor.structure}
            moved = (lefts[a].evaluate(self.sizes) if a in lefts else 0 for a in tensor.axes)
            return str(op.operands[0]), tuple(map(sum, zip(shift, moved, strict=True)))
        return name, shift

    def is_in_place(self, name: str, shift: tuple[int, ...], target: str) -> bool:
        """Whether `name` is a part of `target`, and goes where it already is."""
        while isinstance(op := self.fusion.definitions.get(name), ops.Rearrange):
            if op.kind != "slice":
                break
            name, shift = self.unresized(name, shift)
            name = self.uncast(name)
        return name == target and not any(shift)

    def pass_back(self, name: str, region: _Region) -> None:
        """Demand of each operand what this region of `name` depends on."""
        fusion = self.fusion
        op = fusion.definitions[name]
        is_slice = isinstance(op, ops.Rearrange) and op.kind == "slice"
        is_gather = op.indexed_axis is not None and op.base is None
        if op.base is not None or (region is _WHOLE and not is_slice and not is_gather):
            for operand in fusion.producers(name):
                self.add(operand, _WHOLE)
            return
        spans, elements = self.at_root(name, region)
        narrowed: dict[int, Spans] = {}
        for position, axis, relation, own in fusion.links(name):
            if own and (own in spans or relation is ops.Relation.WITHIN) and not axis.is_broadcast:
                narrowed.setdefault(position, {})[axis] = self.span(own, spans)
        for position, each in enumerate(op.operands):
            if isinstance(each, str):
                self.add(each, self.filled(fusion[each].axes, narrowed.get(position, {}), elements))

    def at_root(self, name: str, region: _Region) -> tuple[Spans, float]:
        """A region along the axes that line up with the operands', and its elements there."""
        tensor = self.fusion[name]
        carried = self.fusion.definitions[name].carried(tensor)
        spans = {axis: span for axis, span in region.spans.items() if axis not in carried}
        elements = self.count(tensor.logical, _Region(spans, region.density))
        for transform in reversed(tensor.structure) if tensor.transforms else ():
            first, *others = transform.inputs
            ends = [self.span(axis, spans) for axis in transform.outputs]
            (start, stop), (inner_start, inner_stop) = ends[0], ends[-1]
            if transform.kind is TransformKind.RESIZE:
                left = transform.parameters[0].evaluate(self.sizes)
                low, high = max(0, start - left), min(self.span(first, {})[1], stop - left)
                spans[first] = low, max(low, high)
                elements *= max(0, high - low) / max(1, stop - start)
            elif transform.kind is TransformKind.MERGE:
                inner = max(1, self.span(others[0], {})[1])
                spans[first] = start // inner, -(-stop // inner)
            else:
                inner = self.span(transform.outputs[1], {})[1]
                spans[first] = start * inner + inner_start, (stop - 1) * inner + inner_stop
        return spans, elements
