"""Anchors: the few tensors that get loops. Every other tensor is recomputed where it is read.

Outputs and the ops that need loops are anchors by nature. Any other tensor becomes one if the
planner wants it kept, or if recomputing it for each way that it is read would cost too much,
which keeps both the code and the time to compile linear in the size of the fusion.
"""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple

from fusec.analysis.uses import (
    Index,
    counted_position,
    indexed_extent,
    operand_reads,
    root_indices,
)
from fusec.ir.axes import Axis, find_path, follow
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Elementwise, Rearrange, Squeeze
from fusec.lower.launch import is_trivial
from fusec.symbolic import ZERO, Expr, symbol

_FREE_READS = 4  # any tensor may be recomputed this many times
_RECOMPUTE_BUDGET = 512  # beyond that: ways it is read, times the depth of what it is made from
_INDEX_BUDGET = 1500
_MOST_SOURCES = 256  # tensors that one expression may load, well within a kernel's parameters
_PICK_DEPTH = 6  # ops through which an index tensor's broadcasts are looked for


class Read(NamedTuple):
    """One way in which an anchor reads a tensor."""

    anchor: Anchor
    name: str
    at: Index  # in the anchor's `indices`
    by: Read | None  # the read of the consumer that makes this one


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
        self.recomputes: list[Read] = []  # the tensors that it computes anew, consumers first
        self.picked = ZERO  # the position that its own index operand gives


class Graph(NamedTuple):
    anchors: dict[str, Anchor]  # by first result, producers first
    reads: dict[str, list[Read]]  # of every tensor, recomputed or not
    picks: dict[str, frozenset[str]]  # for each position that data gives: the indices it follows


def find_anchors(fusion: Fusion, kept: Set[str] = frozenset()) -> Graph:
    order = [name for name in fusion.upstream(fusion.outputs) if not fusion[name].is_scalar]
    outputs = set(fusion.outputs)
    depths, reasons = _depths(fusion, order, kept)
    wanted: dict[str, dict[tuple[Anchor, Index], Read]] = {name: {} for name in order}
    picks: dict[str, frozenset[str]] = {}

    def descend(anchor: Anchor, name: str, roots: dict[Axis, Expr], by: Read | None) -> None:
        extent, op = indexed_extent(fusion, name), fusion.definitions[name]
        pick = f"pick.{len(picks)}"
        counted = None if extent is None else counted_position(fusion, name, roots)
        picked = ZERO if extent is None else counted or symbol(pick, low=-1, limit=extent)
        found = list(operand_reads(fusion, name, roots, picked))
        if counted is not None:
            found = found[:1]
        elif extent is not None:
            positions = (_followed(fusion, str(op.operands[1]), a) for n, a, _ in found if n == 1)
            used = frozenset[str]().union(*positions)
            picks[pick] = used.union(*(picks.get(each, ()) for each in used))
        if by is None:
            anchor.picked = picked
        if op.base:
            found.append((0, tuple(picked for _ in anchor.tensor.axes), True))
        for position, at, _ in found:
            if (operand := str(op.operands[position])) in wanted:
                wanted[operand].setdefault((anchor, at), Read(anchor, operand, at, by))

    anchors: dict[str, Anchor] = {}
    for name in reversed(order):
        siblings = fusion.siblings(name)
        if name != siblings[0]:
            continue
        reads = [read for each in siblings for read in wanted[each].values()]
        reason = reasons.get(name) or _too_costly(reads, depths[name])
        in_memory = not depths[name] or bool(reason)
        for read in reads:
            if in_memory:
                read.anchor.reads.append(read)
            else:
                read.anchor.recomputes.append(read)
                descend(read.anchor, name, root_indices(fusion[name], read.at, ()), read)
        if name in fusion.definitions and (in_memory or name in outputs):
            anchor = anchors[name] = Anchor(fusion, name, reason)
            anchor.readers = reads if in_memory else []
            tensor, roots = anchor.tensor, dict(anchor.indices)
            if tensor.scatter_loop is None:
                follow(find_path(tensor.transforms, tensor.logical, tensor.root), roots)
            descend(anchor, name, roots, None)
    every = {name: list(reads.values()) for name, reads in wanted.items()}
    return Graph(dict(reversed(anchors.items())), every, picks)


def _depths(
    fusion: Fusion, order: list[str], kept: Set[str]
) -> tuple[dict[str, int], dict[str, str]]:
    """The ops from each tensor back to memory, and why any that could be recomputed is not."""
    depths: dict[str, int] = {}
    reasons: dict[str, str] = {}
    sources: dict[str, frozenset[str]] = {}
    for name in order:
        op = fusion.definitions.get(name)
        producers = [each for each in fusion.producers(name) if each in depths]
        loaded = frozenset[str]().union(*(sources[each] for each in producers))
        is_recomputed = op is not None and not (op.needs_loops or op.ends_kernel)
        if is_recomputed and fusion.consumers(name):
            if name in kept:
                reasons[name] = "it costs more to recompute than to keep"
            elif len(loaded) > _MOST_SOURCES:
                reasons[name] = "one kernel cannot take many more tensors than it is made from"
        is_recomputed &= name not in reasons
        depths[name] = (
            1 + max(map(depths.__getitem__, producers), default=0) if is_recomputed else 0
        )
        sources[name] = loaded if is_recomputed else frozenset([name])
    return depths, reasons


def _followed(fusion: Fusion, name: str, at: Index, depth: int = _PICK_DEPTH) -> frozenset[str]:
    """The indices on which an element depends: not those along which it is only repeated."""
    op = fusion.definitions.get(name)
    if not depth or not isinstance(op, Elementwise | Rearrange | Broadcast | Squeeze):
        return frozenset[str]().union(*(each.names for each in at))
    reads = operand_reads(fusion, name, root_indices(fusion[name], at, ()), ZERO)
    found = (_followed(fusion, str(op.operands[n]), index, depth - 1) for n, index, _ in reads)
    return frozenset[str]().union(*found)


def _too_costly(reads: list[Read], depth: int) -> str:
    weights = [sum(at.weight for at in read.at) for read in reads] if depth else []
    # A few anchors that read it alike are likely to share a kernel, and so the work.
    ways = max(len({read.at for read in reads}), len(reads) // _FREE_READS)
    if ways > _FREE_READS and (len(reads) + sum(weights) // 100) * depth > _RECOMPUTE_BUDGET:
        return f"it is read in {len(reads)} ways, too many to recompute it for each"
    if max(weights, default=0) > _INDEX_BUDGET:
        return "the index at which it is read has grown too long to recompute it there"
    return ""
