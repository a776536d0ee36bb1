"""The transpose scheduler: tiles pass through shared memory, so both sides use whole vectors.

It has two references: the output, for the tensors that are contiguous along its innermost axis,
and a staged tensor, for those that are contiguous along another. Each must cover its own group.
Only the tile's two axes must be common to both; the second reference may lack the others.
"""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from fusec.auto.anchors import Graph, Read
from fusec.auto.context import ceil_ratio
from fusec.auto.layouts import axis_loops, by_size, labels_of, memory_order, streams, strides
from fusec.auto.loops import Loops
from fusec.auto.pointwise import Pointwise
from fusec.auto.segment import Segment
from fusec.ir.axes import Axis
from fusec.ir.ops import Scatter
from fusec.symbolic import Call, Expr, product, residue
from fusec.target import VECTOR_BYTES, WARP

_SHORTEST_SIDE = 16  # elements; along less, the cache gathers as well as a tile would
_FEWEST_ELEMENTS = 1 << 14
_SHORTER = 4
_LONG_SIDE = 1024
_LINE_BYTES = 128  # all the banks of shared memory, once


class Staged(NamedTuple):
    """A tensor that is read in the other order, by the positions of its axes."""

    name: str
    across: tuple[int, ...]  # contiguous in the output
    along: tuple[int, ...]  # contiguous in the input


class Rejected(Exception):
    """Why a kernel is not a transpose."""


class Transpose(Segment):
    def __init__(self, pointwise: Pointwise, graph: Graph) -> None:
        context = pointwise.context
        vars(self).update(vars(pointwise), parameters={}, alternatives={})
        anchor = self.reference.anchor
        self.order = memory_order(context, anchor)
        turned = [read for read in by_size(context, anchor.reads) if self._run_of(read)]
        if not turned or isinstance(anchor.op, Scatter):
            raise Rejected(pointwise.no_transpose)
        self.along = self._run_of(turned[0])
        steps = strides(context, turned[0])
        inner = takewhile(lambda a: steps[a] and a not in self.along, reversed(self.order))
        self.across = tuple(inner)[::-1]
        self.wraps: dict[Axis, Expr] = {}  # axes that a reshape made by repeating the staged ones
        for name, layout in self.members.items():
            extents = [axis.extent for axis in memory_order(context, layout.anchor)]
            if extents != [axis.extent for axis in self.order] or layout.anchor.readers:
                raise Rejected(f"{name} is not an output of the same shape as {anchor.name}")
        chosen = [self._stage(read, graph) for read in turned if self._run_of(read) == self.along]
        self.staged = list(dict.fromkeys(chosen))
        self.shapes = [self]  # it takes in the transposes that read the same tiles
        self.sides = [product(self.wraps.get(a, a.extent) for a in run) for run in self.runs]
        if context.goal.scheduler != "transpose":
            if (side := min(map(context.estimate, self.sides))) < _SHORTEST_SIDE:
                raise Rejected(f"one side of a tile would be only {side} elements long")
            if context.estimate(self.height * self.width) < _FEWEST_ELEMENTS:
                raise Rejected("the tensors are so small that the cache holds them in any order")

    def _run_of(self, read: Read) -> tuple[Axis, ...]:
        """The axes along which a read is contiguous, if the output's innermost is not one."""
        steps, run, length = strides(self.context, read), [], 1
        if not self.order or steps[self.order[-1]] <= 1:
            return ()
        for axis in sorted(self.order[:-1], key=steps.__getitem__):
            if steps[axis] == length:
                run.append(axis)
                length *= self.context.estimate(axis.extent)
        return tuple(reversed(run))

    def _stage(self, first: Read, graph: Graph) -> Staged:
        """The first tensor on the way from a load that the tile's loops index axis by axis."""
        fusion = self.context.fusion
        read: Read | None = first
        while read and read.name not in graph.anchors.keys() - {first.name}:
            axes = self._axes_of(read)
            ways = {each.at for each in graph.reads[read.name] if each.anchor.name in self.members}
            if len(ways) == 1 and axes and {*self.across, *self.along} <= set(axes):
                across, along = (tuple(map(axes.index, run)) for run in self.runs)
                self.read_axes = axes
                return Staged(read.name, across, along)
            read = read.by
            if read and sum(map(fusion.is_tensor, fusion.producers(read.name))) > 1:
                break
        raise Rejected(f"{first.name} has no axes of its own that cover both sides of a tile")

    def stage_result(self) -> bool:
        """Put the output itself in tiles, which no other kernel reads, if that is as good."""
        anchor = self.reference.anchor
        runs = {self._run_of(read) for read in streams(self.context, anchor)}
        own = Staged(anchor.name, *(tuple(map(anchor.tensor.axes.index, run)) for run in self.runs))
        if self.staged == [own] or len(self.members) > 1 or self.wraps or runs != {self.along}:
            return False
        self.staged = [own]
        return True

    @property
    def runs(self) -> tuple[tuple[Axis, ...], tuple[Axis, ...]]:
        return self.across, self.along

    def _axes_of(self, read: Read) -> list[Axis | None]:
        """The output axis that indexes each axis of a tensor; [] if one has a mixed index."""
        by_index = {index: axis for axis, index in read.anchor.indices.items()}
        axes, wraps = [], {}
        for at, own in zip(read.at, self.context.fusion[read.name].axes, strict=True):
            if isinstance(at.atom, Call) and at.atom.function == "mod":
                at, period = at.atom.args
                if at in by_index and period == own.extent:
                    wraps[by_index[at]] = period
            if at != 0 and (
                at not in by_index or wraps.get(by_index[at], by_index[at].extent) != own.extent
            ):
                return []
            axes.append(by_index.get(at))
        if len(set(axes) - {None}) < len(axes) - axes.count(None):
            return []
        if any(self.wraps.setdefault(axis, period) != period for axis, period in wraps.items()):
            return []
        return axes

    @property
    def scheduler(self) -> str:
        return "transpose"

    @property
    def references(self) -> tuple[str, ...]:
        return self.reference.anchor.name, self.staged[0].name

    def rejections(self) -> dict[str, str]:
        output, staged = self.references
        nothing = "the kernel reduces nothing"
        staged = "what it reads" if staged == output else staged
        differ = f"{output} and {staged} are contiguous along different axes"
        return {"pointwise": differ, "reduction": nothing, "normalization": nothing}

    @property
    def element_bytes(self) -> int:
        return max(self.context.fusion[each.name].dtype.size for each in self.staged)

    @property
    def tiling(self) -> tuple[int, int, int]:
        """A vector's lanes and a tile's sides, on which all readers of a staged tensor agree."""
        context = self.context
        size = self.element_bytes
        lanes = VECTOR_BYTES // max(size, 2) if context.goal.vectors else 1
        if any(residue(side, lanes) != 0 for side in self.sides):
            lanes = 1
        longest = 64, 64 if size <= 2 else 32
        if lanes == 1 and size <= 2 and min(map(context.estimate, self.sides)) >= _LONG_SIDE:
            longest = 128, 128  # a misaligned row of a tile wastes a sector, however long it is
        wide, high = map(context.estimate, self.sides)
        across, along = longest[0], longest[1] if high > 32 else 32
        if wide < 2.5 * across and wide % across:  # the last tile would be mostly idle
            across = ceil_ratio(wide, lanes) * lanes
            along *= 2 if across <= 40 and high > 2 * along else 1
        across = self.parameter("tile_across", across, (32, 64, 128))
        return lanes, across, self.parameter("tile_along", along, (32, 64, 128))

    def write(self) -> None:
        context = self.context
        lanes, across, along = self.tiling
        threads = 256 if self.element_bytes <= 2 and across * along < 128 * 128 else 512
        threads = min(self.parameter("threads", threads, (128, 256, 512)), across * along // lanes)

        # Blocks run along the shorter side first, so that whole rows of it are touched together.
        grid = ["along_tile", "across_tile"]
        if context.estimate(self.sides[1]) * _SHORTER < context.estimate(self.sides[0]):
            grid.reverse()

        def tile(loops: Loops, across_labels: list[str], along_labels: list[str]) -> None:
            loops.merge(across_labels, "across_tile")
            loops.merge(along_labels, "along_tile")
            outer = [label for label in loops.labels if label not in (*grid, "copies")]
            loops.split("across_tile", across, "across")
            loops.split("along_tile", along, "along")
            loops.merge([*outer, *grid], "block")

        def distribute(loops: Loops, labels: list[str]) -> None:
            loops.merge(labels, "unroll")
            loops.split("unroll", threads, "thread")
            loops.arrange(
                block="BIDx", copies="Serial", unroll="Unroll", thread="TIDx", lane="Vectorize"
            )

        for each in self.staged:
            name, tensor = each.name, context.fusion[each.name]
            if not context.claim(f"{name} in tiles"):
                continue
            if name in context.fusion.inputs or name in context.graph.anchors:
                name = context.fresh_name(f"{name}.tile")
                cache = "cache-before" if each.name in self.members else "cache-after"
                context.step(cache, each.name, f"as={name}")
            context.step("set-memory", name, "shared")
            labels = labels_of(tensor.axes)
            loops = Loops(context, name, labels)
            tile(loops, [labels[n] for n in each.across], [labels[n] for n in each.along])
            # The rows that one warp reads together have their vectors rotated into different banks.
            loops.split("along", lanes, "lane")
            loops.split("across", lanes, "row")
            loops.pair("swizzle", "across", "along")
            distribute(loops, ["row", "across", "along"])
            loops.inline("block")

        line = _LINE_BYTES // VECTOR_BYTES if lanes > 1 else WARP
        for shape, layout in ((s, each) for s in self.shapes for each in s.members.values()):
            loops = axis_loops(context, layout.anchor)
            labels = labels_of(memory_order(context, layout.anchor))
            own = dict(zip(shape.order, labels, strict=True))
            loops.reorder(*labels)
            for axis, period in shape.wraps.items():
                loops.split(own[axis], period, f"{own[axis]}wrapped")
                own[axis] += "wrapped" * (period != 1)
            if len(self.shapes) > 1:  # a block makes all the copies of its tile
                used = [own[axis] for axis in shape.read_axes if axis]
                loops.merge([label for label in loops.labels if label not in used], "copies")
                loops.reorder(*used)
            tile(loops, [own[axis] for axis in shape.across], [own[axis] for axis in shape.along])
            loops.split("across", lanes, "lane")
            vectors = across // lanes
            loops.split("across", vectors if vectors % line else line, "line")
            distribute(loops, ["across", "along", "line"])


def _share_tiles(segments: list[Segment]) -> list[Segment]:
    """Join the transposes that stage one tensor and read nothing but inputs."""
    sharing: dict[Staged | int, list[Segment]] = {}
    for place, each in enumerate(segments):
        from_inputs = all(name in each.context.fusion.inputs for name, _ in each.loads)
        tiles = each.staged if isinstance(each, Transpose) and from_inputs else []
        sharing.setdefault(tiles[0] if len(tiles) == 1 else place, []).append(each)
    joined = []
    for group in sharing.values():
        # The largest output covers the others, so it is the reference.
        largest = max(group, key=lambda each: each.context.estimate(each.height * each.width))
        if isinstance(largest, Transpose) and len(group) > 1:
            largest.shapes = [each for each in group if isinstance(each, Transpose)]
            largest.stored, largest.cuts = [name for each in group for name in each.stored], {}
        joined.append(largest)
    return joined


def use_transposes(segments: list[Segment], graph: Graph) -> list[Segment]:
    """`segments`, with each pointwise one that is better off as a transpose replaced."""
    found: dict[Segment, Transpose] = {}
    for segment in segments:
        if isinstance(segment, Pointwise):
            try:
                found[segment] = Transpose(segment, graph)
            except Rejected as reason:
                segment.no_transpose = str(reason)
    # A staged tensor has one schedule, so every kernel that reads it must stage it alike.
    while True:
        plans: dict[tuple[Staged, tuple[int, int, int]], set[str]] = {}
        for transpose in found.values():
            for each in transpose.staged:
                plans.setdefault((each, transpose.tiling), set()).update(transpose.members)
        unfit = [
            (segment, each.name)
            for segment, transpose in found.items()
            for each in transpose.staged
            if any(
                r.anchor.name not in plans[each, transpose.tiling] for r in graph.reads[each.name]
            )
        ]
        if not unfit:
            return _share_tiles([found.get(segment, segment) for segment in segments])
        for segment, name in dict(unfit).items():
            assert isinstance(segment, Pointwise)
            if not found[segment].stage_result():
                segment.no_transpose = f"another kernel reads {name} in another way"
                del found[segment]
