"""Anchors: the few tensors that get loops. Every other tensor is recomputed where it is read.

Outputs, reductions, scans and scatters are anchors by nature. Any other tensor becomes one only
if recomputing it for each way that it is read would cost too much, which keeps both the code
and the time to compile linear in the size of the fusion.
"""

from __future__ import annotations

from itertools import count
from typing import NamedTuple

from fusec.analysis.uses import Index, indexed_extent, operand_reads, root_indices
from fusec.ir.axes import Axis, find_path, follow
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise, Reduce, Scan, Scatter
from fusec.lower.launch import is_trivial
from fusec.symbolic import ZERO, Expr, symbol

_FREE_READS = 4  # any tensor may be recomputed this many times
_RECOMPUTE_BUDGET = 256  # beyond that: ways it is read, times the depth of what it is made from
_INDEX_BUDGET = 1500
_PICK = "pick."


class Read(NamedTuple):
    """One way in which an anchor reads a tensor."""

    anchor: Anchor
    name: str
    at: Index  # in the anchor's `indices`
    repeated: bool  # through a broadcast, so mostly from cache
    by: Read | None  # the read of the consumer that makes this one

    @property
    def looks_up(self) -> bool:
        """Whether its position comes from data."""
        return any(name.startswith(_PICK) for at in self.at for name in at.names)


class Anchor:
    def __init__(self, fusion: Fusion, name: str, reason: str = "") -> None:
        self.name, self.tensor, self.op = name, fusion[name], fusion.definitions[name]
        self.reason = reason  # why a tensor that could be recomputed is not
        self.indices: dict[Axis, Expr] = {
            axis: symbol(f"axis.{position}", limit=axis.extent)
            for position, axis in enumerate(self.tensor.initial_loop)
            if not is_trivial(axis)
        }
        self.reads: list[Read] = []  # of inputs and of other anchors
        self.readers: list[Read] = []
        self.recomputes: list[str] = []  # the tensors that it computes anew for each element
        self.operations = 0  # that it computes for each element

    @property
    def is_reduction(self) -> bool:
        return isinstance(self.op, Reduce)

    @property
    def ends_kernel(self) -> bool:
        asks = isinstance(self.op, Elementwise) and self.op.function == "segmenter_set"
        return asks or isinstance(self.op, Scatter)


class Graph(NamedTuple):
    anchors: dict[str, Anchor]  # by first result, producers first
    reads: dict[str, list[Read]]  # of every tensor, recomputed or not


def find_anchors(fusion: Fusion) -> Graph:
    order = [name for name in fusion.upstream(fusion.outputs) if not fusion[name].is_scalar]
    outputs = set(fusion.outputs)
    depths: dict[str, int] = {}
    for name in order:
        recomputable = name in fusion.definitions and not _needs_loops(fusion, name)
        below = (depths.get(each, 0) for each in fusion.producers(name))
        depths[name] = 1 + max(below, default=0) if recomputable else 0

    wanted: dict[str, dict[tuple[Anchor, Index], Read]] = {name: {} for name in order}
    picks = count()

    def descend(anchor: Anchor, name: str, roots: dict[Axis, Expr], by: Read | None) -> None:
        extent, operands = indexed_extent(fusion, name), fusion.definitions[name].operands
        picked = ZERO if extent is None else symbol(f"{_PICK}{next(picks)}", low=-1, limit=extent)
        anchor.operations += isinstance(fusion.definitions[name], Elementwise)
        found = list(operand_reads(fusion, name, roots, picked))
        if isinstance(anchor.op, Scatter) and by is None:
            found.append((0, tuple(picked for _ in anchor.tensor.axes), True))
        for position, at, repeated in found:
            if (operand := str(operands[position])) in wanted:
                read = Read(anchor, operand, at, repeated or bool(by and by.repeated), by)
                wanted[operand].setdefault((anchor, at), read)

    anchors: dict[str, Anchor] = {}
    for name in reversed(order):
        siblings = fusion.siblings(name)
        if name != siblings[0]:
            continue
        reads = [read for each in siblings for read in wanted[each].values()]
        reason = _too_costly(reads, depths[name])
        in_memory = not depths[name] or bool(reason)
        for read in reads:
            if in_memory:
                read.anchor.reads.append(read)
            else:
                read.anchor.recomputes += [name] * (not read.repeated)
                descend(read.anchor, name, root_indices(fusion[name], read.at, ()), read)
        if name in fusion.definitions and (in_memory or name in outputs):
            anchor = anchors[name] = Anchor(fusion, name, reason)
            anchor.readers = reads if in_memory else []
            tensor, roots = anchor.tensor, dict(anchor.indices)
            if tensor.scatter_loop is None:
                follow(find_path(tensor.transforms, tensor.logical, tensor.root), roots)
            descend(anchor, name, roots, None)
    every = {name: list(reads.values()) for name, reads in wanted.items()}
    return Graph(dict(reversed(anchors.items())), every)


def _needs_loops(fusion: Fusion, name: str) -> bool:
    op = fusion.definitions[name]
    asks = isinstance(op, Elementwise) and op.function == "segmenter_set"
    return asks or isinstance(op, (Reduce, Scan, Scatter))


def _too_costly(reads: list[Read], depth: int) -> str:
    weights = [sum(at.weight for at in read.at) for read in reads] if depth else []
    if len(reads) > _FREE_READS and (len(reads) + sum(weights) // 100) * depth > _RECOMPUTE_BUDGET:
        return f"it is read in {len(reads)} ways, too many to recompute it for each"
    if max(weights, default=0) > _INDEX_BUDGET:
        return "the index at which it is read has grown too long to recompute it there"
    return ""
