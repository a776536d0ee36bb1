"""An anchor as the planner sees it: indices, and addresses that are linear in them.

An axis that a read divides, as after a reshape, becomes two indices. So a fusion looks the same
however its reshapes and permutes are spelled.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from fusec.auto.anchors import Anchor, Graph, Read
from fusec.auto.context import Context
from fusec.cost.instructions import Instructions, cast_cost, function_cost
from fusec.ir.axes import Axis, flatten, unflatten
from fusec.ir.ops import Cat, Elementwise, Iota, Pad, Random, Reduce, Sort
from fusec.lower.memory import address
from fusec.lower.values import tolerant_tensors
from fusec.symbolic import (
    ZERO,
    Call,
    Expr,
    as_expr,
    exact_quotient,
    product,
    recombine,
    substitute,
    symbol,
)

Form = dict[str, Expr]
"""How far a step of each index moves a position."""

_MOST_CUTS = 8
_COMPARISONS = 40  # that a sort makes for each element, roughly
_RARE = 1 / 32


class Access(NamedTuple):
    name: str
    strides: Form
    irregular: frozenset[str]  # indices whose stride is only typical
    offset: int = 0
    looks_up: bool = False  # data gives its position
    read: Read | None = None


class Link(NamedTuple):
    """A read of another node. An axis has a form if its index is no more than that."""

    producer: str
    axes: tuple[Form | None, ...]


class Run(NamedTuple):
    """Loops that, merged and split again, give some indices; both outermost first."""

    loops: tuple[Hashable, ...]
    indices: tuple[str, ...]


@dataclass(eq=False)
class Node:
    name: str
    anchor: Anchor
    extents: dict[str, Expr]
    runs: list[Run]
    carried: frozenset[str]  # the indices that it reduces, scans or sorts along
    axes: tuple[Form | None, ...]  # of its own result
    links: list[Link]
    loads: list[Access]  # of inputs and of other nodes
    stores: list[Access]
    work: dict[
        tuple[str, int], tuple[Instructions, frozenset[str]]
    ]  # and the indices that each follows
    forms: Callable[[Read], tuple[Form | None, ...]]  # of each axis of a tensor that it reads
    readers: set[str] = field(default_factory=set)
    tied: frozenset[str] = frozenset()  # along which it reads other elements that it replaces
    origins: Mapping[str, Hashable] | None = None  # if it merges partial results: its dimensions

    @property
    def is_reduction(self) -> bool:
        return isinstance(self.anchor.op, Reduce)

    @property
    def is_sort(self) -> bool:
        return isinstance(self.anchor.op, Sort)

    @property
    def is_ordered(self) -> bool:
        """Whether it carries state along an axis that it keeps, as a scan or a sort does."""
        return bool(self.carried) and not self.is_reduction


def describe(context: Context, graph: Graph, tied: Mapping[str, Set[Axis]]) -> dict[str, Node]:
    tolerant = tolerant_tensors(context.fusion, context.target)
    nodes = {
        name: _Describer(context, graph, a).node(tolerant) for name, a in graph.anchors.items()
    }
    for node in nodes.values():
        runs = (run for run in node.runs if not tied.get(node.name, set()).isdisjoint(run.loops))
        node.tied = frozenset(index for run in runs for index in run.indices)
        for link in node.links:
            nodes[link.producer].readers.add(node.name)
    return nodes


def _divisions(index: Expr) -> Iterator[tuple[Expr, Expr]]:
    for atom in index.atoms:
        if isinstance(atom, Call) and atom.varies:
            for argument in atom.args:
                yield from _divisions(argument)
            if atom.function in ("div", "mod") and not atom.args[1].varies:
                yield atom.args[0], atom.args[1]


class _Describer:
    def __init__(self, context: Context, graph: Graph, anchor: Anchor) -> None:
        self.context, self.graph, self.anchor = context, graph, anchor
        self.view = {str(index): index for index in anchor.indices.values()}
        self.extents = {str(index): axis.extent for axis, index in anchor.indices.items()}
        self.runs = [Run((axis,), (str(index),)) for axis, index in anchor.indices.items()]
        self.is_cut = False
        carried = anchor.op.carried(anchor.tensor)
        self.carried = {str(anchor.indices[axis]) for axis in carried if axis in anchor.indices}
        for _ in range(_MOST_CUTS):
            if not any(self._cut(read, *each) for read, each in self._divisions()):
                break

    def _divisions(self) -> list[tuple[Read, tuple[Expr, Expr]]]:
        indices = ((read, self._seen(at)) for read in self.anchor.reads for at in read.at)
        return [(read, each) for read, at in indices for each in _divisions(at)]

    def _seen(self, index: Expr) -> Expr:
        return recombine(substitute(index, self.view)) if self.is_cut else index

    def _cut(self, read: Read, position: Expr, divisor: Expr) -> bool:
        """Make the quotient and the remainder of a division indices, if they can be."""
        form = self._form(position)
        if not form or len({name in self.carried for name in form}) > 1:
            return False
        names = sorted(form, key=lambda name: -self.context.value(form[name]))
        sizes = [self.extents[name] for name in names]
        outer = exact_quotient(product(sizes), divisor)
        counters = [symbol(name, limit=size) for name, size in zip(names, sizes, strict=True)]
        if outer is None or outer == 1 or flatten(counters, sizes) != position:
            return False
        runs = [next(run for run in self.runs if name in run.indices) for name in names]
        # Merging axes makes other addresses irregular, which only an exchange is worth.
        is_needed = self.context.fusion.siblings(read.name)[0] in self.graph.anchors
        if len(names) > 1 and not (is_needed and all(len(run.indices) == 1 for run in runs)):
            return False
        parts = f"{names[0]}.outer", f"{names[0]}.inner"
        whole = symbol(parts[0], limit=outer) * divisor + symbol(parts[1], limit=divisor)
        values = dict(zip(names, unflatten(whole, sizes), strict=True))
        self.view = {name: substitute(index, values) for name, index in self.view.items()}
        self.extents = {name: e for name, e in self.extents.items() if name not in names}
        self.extents |= dict(zip(parts, (outer, divisor), strict=True))
        self.carried |= set(parts) if names[0] in self.carried else set()
        indices = (p for name in runs[0].indices for p in (parts if name == names[0] else [name]))
        merged = Run(tuple(loop for run in runs for loop in run.loops), tuple(indices))
        self.runs = [merged if r is runs[0] else r for r in self.runs if r not in runs[1:]]
        self.is_cut = True
        return True

    def _terms(self, position: Expr) -> tuple[Form, Expr]:
        """The part of a position that is linear in the indices, and the rest."""
        form: Form = {}
        rest = []
        for monomial, coefficient in position.terms:
            moving = [atom for atom in monomial if atom.varies]
            name = getattr(moving[0], "name", "") if len(moving) == 1 else ""
            if name in self.extents:
                fixed = tuple(atom for atom in monomial if not atom.varies)
                form[name] = form.get(name, ZERO) + Expr(((fixed, coefficient),))
            else:
                rest.append((monomial, coefficient))
        return form, Expr(tuple(rest))

    def _form(self, position: Expr) -> Form | None:
        form, rest = self._terms(position)
        return None if rest.terms else form

    def _follows(self, at: Sequence[Expr]) -> frozenset[str]:
        """The indices on which a position depends, also through the data that it looks up."""
        names = frozenset[str]().union(*(self._seen(each).names for each in at))
        picked = (index for name in names for index in self.graph.picks.get(name, ()))
        names = names.union(*(self.view[index].names for index in picked if index in self.view))
        return names.intersection(self.extents)

    def _access(self, name: str, at: Sequence[Expr], read: Read | None = None) -> Access:
        context = self.context
        position = address(context.fusion[name], tuple(map(self._seen, at)))
        strides, rest = self._terms(position)
        if not rest.varies:
            return Access(name, strides, frozenset(), context.value(rest), False, read)
        picks = [each for each in rest.names if each in self.graph.picks]
        origin = dict.fromkeys(position.names, 0) | context.sample
        start = position.evaluate(origin)
        irregular = rest.names.intersection(self.extents)
        for index in irregular:
            strides[index] = as_expr(abs(position.evaluate(origin | {index: 1}) - start))
        for pick in picks:
            apart = abs(position.evaluate(origin | {pick: 1}) - start)
            followed = self._follows([symbol(pick)])
            strides |= dict.fromkeys(followed, as_expr(apart * context.elements_of(name)))
            irregular |= followed
        return Access(name, strides, irregular, start, bool(picks), read)

    def _is_rare(self, read: Read) -> bool:
        """Whether it is nearly always out of range, as the read that wraps a roll around is."""
        context, part = self.context, 1.0
        for at, axis in zip(read.at, context.fusion[read.name].axes, strict=True):
            if len(at.terms) > 1:
                form, rest = self._terms(self._seen(at))
                if form and not rest.varies:
                    moves = [context.value(s * (self.extents[i] - 1)) for i, s in form.items()]
                    low, high = (
                        context.value(rest) + sum(f(0, m) for m in moves) for f in (min, max)
                    )
                    part *= (min(high, context.value(axis.size) - 1) - max(low, 0) + 1) / (
                        high - low + 1
                    )
        return part < _RARE

    def _forms(self, read: Read) -> tuple[Form | None, ...]:
        return tuple(self._form(self._seen(at)) for at in read.at)

    def node(self, tolerant: set[str]) -> Node:
        anchor, fusion = self.anchor, self.context.fusion
        tensor, op = anchor.tensor, anchor.op
        at = [anchor.indices.get(axis, ZERO) for axis in tensor.scatter_loop or tensor.axes]
        if op.base and op.indexed_axis is not None:
            at[op.indexed_axis] = anchor.picked
        stores = [self._access(name, at) for name in op.results]
        # A scatter's base is in place before its kernel starts.
        reads = [r for r in anchor.reads if r.by or r.name != op.base or op.base in op.operands[1:]]
        links = (r for r in anchor.reads if fusion.siblings(r.name)[0] in self.graph.anchors)
        everything = frozenset(self.extents)
        work: dict[tuple[str, int], tuple[Instructions, frozenset[str]]] = {
            (anchor.name, 0): (self._cost(anchor.name, tolerant), everything)
        }
        ways: dict[str, int] = {}
        for read in anchor.recomputes:
            if (cost := self._cost(read.name, tolerant)).total:
                way = ways[read.name] = ways.get(read.name, -1) + 1
                work[read.name, way] = cost, self._follows(read.at)
        return Node(
            anchor.name,
            anchor,
            self.extents,
            self.runs,
            frozenset(self.carried).intersection(self.extents),
            tuple(self._form(self._seen(each)) for each in at),
            [Link(fusion.siblings(read.name)[0], self._forms(read)) for read in links],
            [self._access(r.name, r.at, r) for r in reads if not self._is_rare(r)],
            stores,
            work,
            self._forms,
        )

    def _cost(self, name: str, tolerant: set[str]) -> Instructions:
        """Of one element of a tensor, from its operands."""
        fusion = self.context.fusion
        op, dtype = fusion.definitions[name], fusion[name].dtype
        if isinstance(op, Elementwise) and op.function == "cast":
            return cast_cost(fusion.dtype_of(op.operands[0]), dtype)
        if isinstance(op, Elementwise):
            return function_cost(op.function, fusion.operand_types(op)[-1], name in tolerant)
        if isinstance(op, Random):
            return function_cost(f"random_{op.distribution}", dtype.math)
        if isinstance(op, Sort):
            return Instructions(logic=_COMPARISONS)
        if op.needs_loops:  # a state of several parts takes two rounds; a scan, three
            rounds = 2 * len(op.results) - 1 if isinstance(op, Reduce) else 3
            return Instructions(plain=rounds, logic=len(op.results) - 1)
        return Instructions(logic=isinstance(op, Pad | Cat | Iota))
