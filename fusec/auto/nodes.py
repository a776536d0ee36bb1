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
from fusec.cost.reducers import scan_cost, sort_cost
from fusec.ir.axes import Axis, flatten, unflatten
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Cat, Elementwise, Iota, Pad, Random, Reduce, Scan, Sort
from fusec.ir.promotion import operand_types
from fusec.lower.arithmetic import tolerant_tensors
from fusec.lower.memory import address
from fusec.lower.sort_passes import keys_read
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
MOST_PIECES = 8  # along all the selectors of a thread
_RARE = 1 / 32
_LEAST_PADDED = 16  # times its padding, for the length of a loop


class Access(NamedTuple):
    name: str
    strides: Form
    irregular: frozenset[str]  # indices whose stride is only typical
    offset: int = 0
    looks_up: bool = False  # data gives its position
    read: Read | None = None


class Link(NamedTuple):
    """A read of another node. An axis has a form if its index is that plus a constant."""

    producer: str
    axes: tuple[Form | None, ...]
    offsets: tuple[int, ...]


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
    selectors: frozenset[str] = frozenset()  # the indices that say which piece of a cat is meant
    tied: frozenset[str] = frozenset()  # along which it reads other elements that it replaces
    paddings: Mapping[Axis, tuple[int, int]] = field(default_factory=dict)
    origins: Mapping[str, Hashable] | None = None  # if it merges partial results: its dimensions

    @property
    def is_reduction(self) -> bool:
        return isinstance(self.anchor.op, Reduce)

    @property
    def is_sort(self) -> bool:
        return isinstance(self.anchor.op, Sort)

    @property
    def rounds_by_order(self) -> bool:
        """Whether its result depends on the order in which its elements are merged."""
        op = self.anchor.op
        is_float = self.anchor.tensor.dtype.is_float
        return is_float and isinstance(op, Reduce | Scan) and op.row.rounds_by_order

    @property
    def is_ordered(self) -> bool:
        """Whether it carries state along an axis that it keeps, as a scan or a sort does."""
        return bool(self.carried) and not self.is_reduction


def describe(
    context: Context,
    graph: Graph,
    tied: Mapping[str, Set[Axis]],
    whole_cats: bool,
    pads_loops: bool,
) -> dict[str, Node]:
    """With `whole_cats`, a thread is to take one element of each piece of a cat together."""
    tolerant = tolerant_tensors(context.fusion, context.target)
    nodes = {
        name: _Describer(context, graph, anchor, whole_cats, pads_loops).node(tolerant)
        for name, anchor in graph.anchors.items()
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


def even_cats(fusion: Fusion, anchor: Anchor) -> Iterator[tuple[Read | None, Cat, Expr]]:
    """The cats of equal pieces that an anchor computes, each with the position along it."""
    own = anchor.op, [anchor.indices.get(axis, ZERO) for axis in anchor.tensor.axes]
    for read in (None, *anchor.recomputes):
        op, at = (fusion.definitions[read.name], read.at) if read else own
        if isinstance(op, Cat) and all(e == op.ends[0] * n for n, e in enumerate(op.ends, 1)):
            yield read, op, at[op.axis]


def paddings(fusion: Fusion, anchor: Anchor) -> dict[Axis, tuple[int, int]]:
    """The idle iterations around each loop that make it as long as an axis that it reads."""
    found: dict[Axis, tuple[int, int]] = {}
    if anchor.op.needs_loops and not isinstance(anchor.op, Reduce):
        return found
    own = {i.names: a for a, i in anchor.indices.items() if a.is_reduction or not anchor.readers}
    for read in anchor.reads:
        for at, theirs in zip(read.at, fusion[read.name].axes, strict=True):
            if (axis := own.get(at.names)) and not (at - anchor.indices[axis]).varies:
                more = (theirs.extent - axis.extent).constant or 0
                if sum(found.get(axis, ())) < more <= axis.extent.range[1] / _LEAST_PADDED:
                    found[axis] = more // 2, more - more // 2
    return found


class _Describer:
    def __init__(
        self, context: Context, graph: Graph, anchor: Anchor, whole_cats: bool, pads_loops: bool
    ) -> None:
        self.context, self.graph, self.anchor = context, graph, anchor
        self.view = {str(index): index for index in anchor.indices.values()}
        self.extents = {str(index): axis.extent for axis, index in anchor.indices.items()}
        self.runs = [Run((axis,), (str(index),)) for axis, index in anchor.indices.items()]
        self.paddings = paddings(context.fusion, anchor) if pads_loops else {}
        for axis, (before, after) in self.paddings.items():
            name = str(anchor.indices[axis])
            self.extents[name] += before + after
            self.view[name] = symbol(name, limit=self.extents[name]) - before
        self.is_cut = bool(self.paddings)
        self.selectors: dict[Read | None, str] = {}  # for each cat that is taken whole
        carried = anchor.op.carried(anchor.tensor)
        self.carried = {str(anchor.indices[axis]) for axis in carried if axis in anchor.indices}
        for _ in range(_MOST_CUTS):
            if not any(self._cut(read, *each) for read, each in self._divisions()):
                break
        if whole_cats and not (carried and not isinstance(anchor.op, Reduce)):
            for read, op, position in even_cats(context.fusion, anchor):
                self._select(read, op, position)

    def _divisions(self) -> list[tuple[Read, tuple[Expr, Expr]]]:
        indices = ((read, self._seen(at)) for read in self.anchor.reads for at in read.at)
        return [(read, each) for read, at in indices for each in _divisions(at)]

    def _select(self, read: Read | None, op: Cat, position: Expr) -> None:
        """Find the index that says which piece a position is in, or cut one off."""
        width, count = op.ends[0], len(op.ends)
        taken = set(self.selectors.values())
        has_room = (product(self.extents[each] for each in taken) * count).range[1] <= MOST_PIECES
        form = self._form(self._seen(position)) or {}
        is_plain = list(form.values()) == [1] and self.extents[min(form)] == op.ends[-1]
        if has_room and width != 1 and is_plain and taken.isdisjoint(form):
            self._cut(None, self._seen(position), width)
            form = self._form(self._seen(position)) or {}
        for index, stride in form.items():
            if stride == width and self.extents[index] == count and (has_room or index in taken):
                self.selectors[read] = index

    def _pieces(self, read: Read | None) -> dict[str, Expr]:
        """The selectors' values at which a read is made."""
        found = {}
        while read and self.selectors:
            if read.by in self.selectors:
                cat = self.context.fusion.definitions[(read.by or self.anchor).name]
                found[self.selectors[read.by]] = as_expr(cat.operands.index(read.name))
            read = read.by
        return found

    def _seen(self, index: Expr, read: Read | None = None) -> Expr:
        index = recombine(substitute(index, self.view)) if self.is_cut else index
        return substitute(index, pieces) if (pieces := self._pieces(read)) else index

    def _cut(self, read: Read | None, position: Expr, divisor: Expr) -> bool:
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
        is_needed = read and self.context.fusion.siblings(read.name)[0] in self.graph.anchors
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

    def _follows(self, at: Sequence[Expr], read: Read | None = None) -> frozenset[str]:
        """The indices on which a position depends, also through the data that it looks up."""
        names = frozenset[str]().union(*(self._seen(each, read).names for each in at))
        picked = (index for name in names for index in self.graph.picks.get(name, ()))
        names = names.union(*(self.view[index].names for index in picked if index in self.view))
        return names.intersection(self.extents)

    def _access(self, name: str, at: Sequence[Expr], read: Read | None = None) -> Access:
        context = self.context
        position = address(context.fusion[name], tuple(self._seen(each, read) for each in at))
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
                form, rest = self._terms(self._seen(at, read))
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

    def _link(self, read: Read) -> Link:
        terms = [self._terms(self._seen(at)) for at in read.at]
        forms = tuple(None if rest.constant is None else form for form, rest in terms)
        offsets = tuple(rest.constant or 0 for _, rest in terms)
        return Link(self.context.fusion.siblings(read.name)[0], forms, offsets)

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
                work[read.name, way] = cost, self._follows(read.at, read)
        return Node(
            anchor.name,
            anchor,
            self.extents,
            self.runs,
            frozenset(self.carried).intersection(self.extents),
            tuple(self._form(self._seen(each)) for each in at),
            [*map(self._link, links)],
            [self._access(r.name, r.at, r) for r in reads if not self._is_rare(r)],
            stores,
            work,
            self._forms,
            selectors=frozenset(self.selectors.values()),
            paddings=self.paddings,
        )

    def _cost(self, name: str, tolerant: set[str]) -> Instructions:
        """Of one element of a tensor, from its operands."""
        fusion = self.context.fusion
        op, dtype = fusion.definitions[name], fusion[name].dtype
        if isinstance(op, Elementwise) and op.function == "cast":
            return cast_cost(fusion.dtype_of(op.operands[0]), dtype)
        if isinstance(op, Elementwise):
            return function_cost(op.function, operand_types(fusion, op)[-1], name in tolerant)
        if isinstance(op, Random):
            return function_cost(f"random_{op.distribution}", dtype.math)
        if isinstance(op, Sort):
            return sort_cost(min(keys_read(fusion, op), self.context.elements_of(name)))
        if isinstance(op, Scan):  # each element goes into its thread's total, and into its result
            return scan_cost(op.reducer, dtype, combines=2, finishes=True)
        if op.needs_loops:  # a state of several parts takes two rounds
            rounds = 2 * len(op.results) - 1 if isinstance(op, Reduce) else 3
            return Instructions(plain=rounds, logic=len(op.results) - 1)
        return Instructions(logic=isinstance(op, Pad | Cat | Iota))
