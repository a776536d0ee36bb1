"""A scan whose axis is cut into pieces among blocks, as three kernels.

The first totals each piece, the second scans the totals, and the third scans each piece from its
start. Blocks that waited for each other instead would add in an order that differs between runs.
"""

from math import prod

from fusec.ir.axes import Domain
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Link, Reduce, Relation, Scan, record
from fusec.ir.shared_loops import carried_loops
from fusec.ir.tensor import Memory, Tensor
from fusec.lower.launch import is_trivial
from fusec.schedule import STEPS
from fusec.schedule.rfactor import as_reduction, first_stage

_FEW_PIECES = 64  # one thread scans so many totals sooner than a block does
_THREADS = 256
_TILE = (4, "Vectorize"), (_THREADS, "TIDx"), (4, "Unroll")
TOTALS_AT_ONCE = prod(factor for factor, _ in _TILE)


@record
class ScanTotals(Reduce):
    """A reduction in the order of a scan, along the loops at `places`."""

    places: tuple[int, ...]
    reverse: bool

    runs_alone = True

    @property
    def direction(self) -> int:
        return -1 if self.reverse else 1

    def carried(self, result: Tensor) -> Domain:
        return tuple(result.loop[place] for place in self.places)


class ScanStarts(Scan):
    """It has a result for each part of the state, which is that before each element."""


@record
class PieceScan(Scan):
    """Scans along the loops at `places[1:]`. Its last operands are the start of each piece."""

    places: tuple[int, ...] = ()

    @property
    def starts(self) -> range:
        return range(len(self.operands) - len(self.row.parts), len(self.operands))

    def carried(self, result: Tensor) -> Domain:
        return tuple(result.loop[place] for place in self.places[1:])

    def links(self, position: int, result: Tensor) -> list[Link]:
        links = super().links(position, result)
        if position in self.starts:
            links[self.axis] = Relation.SAME, result.loop[self.places[0]]
        return links


def split_grid_scans(fusion: Fusion) -> None:
    for op in fusion.ops():
        if not isinstance(op, Scan):
            continue
        tensor = fusion[op.results[0]]
        loops = [axis for axis in carried_loops(op, tensor) if not is_trivial(axis)]
        if not loops or loops[0] is tensor.cluster or not tensor.parallel_type(loops[0]).is_block:
            continue
        if whole := as_reduction(fusion, tensor, op.axis):  # else its stage is refused
            places = tuple(map(tensor.loop.index, loops))
            starts = _scan_totals(fusion, op, _add_totals(fusion, op, whole, places))
            operands = (*op.operands, *starts)
            fusion.define(
                PieceScan(op.results, operands, op.reducer, op.axis, op.reverse, places=places)
            )


def _add_totals(
    fusion: Fusion, op: Scan, whole: Tensor, places: tuple[int, ...]
) -> tuple[str, ...]:
    piece = whole.loop[places[0]]
    names: list[str] = []
    for _ in op.row.parts:
        within = [axis for axis in whole.loop if axis.is_reduction and axis is not piece]
        names.append(fusion.fresh_name(f"{whole.name}.totals"))
        part = first_stage(fusion, whole, within)
        fusion.put(part._replace(name=names[-1], memory=Memory.GLOBAL, compute_at=0))
    fusion.define(ScanTotals(tuple(names), op.operands, op.reducer, places[1:], op.reverse))
    return tuple(names)


def _scan_totals(fusion: Fusion, op: Scan, totals: tuple[str, ...]) -> tuple[str, ...]:
    like = fusion[totals[0]]
    names: list[str] = []
    for _ in totals:
        names.append(fusion.fresh_name(f"{op.results[0]}.starts"))
        axes = tuple(fusion.new_axis(a.kind.plain, a.extent, a.expanded) for a in like.axes)
        start = Tensor(names[-1], like.dtype, axes, axes, axes, location=like.location)
        fusion.put(start._replace(memory=Memory.GLOBAL))
    fusion.define(ScanStarts(tuple(names), totals, op.reducer, op.axis, op.reverse))

    def step(name: str, *arguments: object) -> None:
        STEPS[name].apply(fusion, [names[0], *map(str, arguments)])

    rank, pieces = len(like.axes), like.axes[op.axis].extent.range[1]
    step("reorder", *(axis for axis in range(rank) if axis != op.axis), op.axis)
    for _ in range(rank - 2):
        step("merge", 0)
    if pieces <= _FEW_PIECES and rank > 1:
        step("split", 0, _THREADS)
        step("parallelize", 1, "TIDx")
    else:
        for factor, kind in _TILE:
            step("split", min(1, rank - 1), factor)
            step("parallelize", min(2, rank), kind)
    if rank > 1:
        step("parallelize", 0, "BIDx")
    return tuple(names)
