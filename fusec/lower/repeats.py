"""Rows that a kernel both gathers from a pool and scatters back into it.

Note [Repeated rows]. Each block has one position of the index. If two positions name one row, one
block could replace the row while the other reads it. So every block first searches the index.
The first to name a row then does the work of all that name it, in turn, and only the last turn
stores the row; the others do nothing. An index with no repeats pays only for the search.

A long index, or one that blocks share, is counted by earlier kernels instead. A row that is
named once is stored at once. The others are staged, and a later kernel stores them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from typing import Any, NamedTuple

from fusec.ir.axes import ParallelType, flatten
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply, when
from fusec.lower.kernel_ir import (
    Barrier,
    Buffer,
    For,
    IndexValue,
    Let,
    LetIndex,
    Load,
    Shuffle,
    Space,
    Statement,
    Store,
    Value,
    Variable,
    VectorStore,
    walk,
)
from fusec.lower.launch import THREAD_TYPES
from fusec.lower.rewriting import named_index, rewritten, substituted
from fusec.symbolic import ONE, ZERO, Call, Expr, as_expr, ceil_div, guard, mod, substitute, symbol

MOST_ROWS = 2048  # searching a longer index in every block costs more than counting it
_LONGEST_LOOKUP = 200  # nodes of kernel IR


class Rows(NamedTuple):
    position: Expr  # in the index
    length: Expr
    stored: Expr  # the pick of a store
    picks: frozenset[Expr]  # what the loads and the stores take for the row
    others: list[Expr]  # the stores' indices along the other axes
    pools: Set[str]

    @staticmethod
    def joined(several: Sequence[Rows]) -> Rows | None:
        if len({each[:2] for each in several}) > 1:
            return None
        picks = frozenset(pick for each in several for pick in each.picks)
        others = [index for each in several for index in each.others]
        return Rows(*several[0][:3], picks, others, {p for each in several for p in each.pools})


def run_repeats_in_turn(
    code: Code, rows: Rows, written: Set[str], body: list[Statement]
) -> list[Statement] | None:
    """See Note [Repeated rows]. None unless each block loads and stores just one row."""
    launch, lookup = code.launch, _one_row(body, rows, written)
    if lookup and rows.length == 1:
        return body
    stepping = _block_step(code, rows)
    if not (lookup and stepping) or launch.cluster:
        return None
    kind, step = stepping
    own, blocks = launch.index(kind), launch.extent(kind)

    def look_up(role: str, block: Expr) -> tuple[list[Statement], Expr]:
        """The row of another block."""
        names = {each.name: code.name(f"{each.name}.{role}") for each in lookup}
        picks = {e.name: symbol(names[e.name], low=-1, limit=e.extent) for e in lookup}
        return substituted([*lookup], {kind.value: block, **picks}, names), picks[str(rows.stored)]

    def same(one: Expr, other: Expr) -> tuple[Expr, ...]:
        return one - other, other - one

    span = code.allocate_shared("repeats", DType.INT, as_expr(2))
    kinds = THREAD_TYPES[::-1]
    thread = flatten([*map(launch.index, kinds)], [*map(launch.extent, kinds)])
    mine, our_row = look_up("own", own)
    here = IndexValue(rows.position, DType.INT)
    start: list[Statement] = [Store(span, at, here) for at in (ZERO, ONE)]

    rounds = code.new_loop("search", ceil_div(rows.length, launch.threads))
    other = rounds.counter * launch.threads + thread
    name, block = named_index(code.name("rival"), own + (other - rows.position) * step, blocks)
    theirs, their_row = look_up("rival", block)
    marks: list[Statement] = [
        Store(span, at, IndexValue(other, DType.INT), combine, scattered=True)
        for at, combine in ((ZERO, "min"), (ONE, "max"))
    ]
    marks = when((*same(our_row, their_row), our_row), marks)
    search = when(guard([rows.length - 1 - other]), [name, *theirs, *marks])

    first, last = Load(span, ZERO), Load(span, ONE)
    spanned = apply("add", apply("sub", last, first), Constant(1, DType.INT))
    is_first = apply("eq", first, here, dtype=DType.BOOL)
    count = apply("where", is_first, spanned, Constant(0, DType.INT))
    counted = LetIndex(code.name("turns"), count, rows.length + 1)
    turns, turn = symbol(counted.name, limit=counted.extent), code.new_loop("turn", rows.length)
    name, block = named_index(code.name("block"), own + turn.counter * step, blocks)
    theirs, their_row = look_up("turn", block)

    def only_last(node: Any) -> Any:
        stores = isinstance(node, Store | VectorStore) and node[0].name in rows.pools
        return when((turn.counter + 1 - turns,), [node])[0] if stores else node

    work = rewritten(substituted(body, {kind.value: block}), only_last)
    return [
        *mine,
        *when(guard([-thread]), start),
        Barrier(),
        For(rounds.name, rounds.extent, search, unroll=rounds.extent.range[1] <= 4),
        Barrier(),
        counted,
        For(turn.name, turns, [name, *theirs, *when(same(our_row, their_row), [*work, Barrier()])]),
    ]


def _block_step(code: Code, rows: Rows) -> tuple[ParallelType, Expr] | None:
    """The block type, and the distance along it, to the block that has the next position."""
    launch, steps, atom = code.launch, [ONE], rows.position.atom
    while isinstance(atom, Call) and atom.function in ("div", "mod"):
        steps = [atom.args[1]] if atom.function == "div" else steps
        atom = atom.args[0].atom
    kinds = [k for k, index in launch.indices.items() if k.is_block and index.atom == atom]
    if not kinds or steps[0].varies:
        return None
    # With the block's index taken apart at the position, nothing else may depend on that.
    kind, step = kinds[0], steps[0]
    position = symbol("position", limit=rows.length)
    within_row = ZERO if step == 1 else symbol("part", limit=step)
    outer = symbol("outer", limit=launch.extent(kind))
    if launch.extent(kind) == rows.length * step:
        outer = ZERO
    elif mod(launch.extent(kind), rows.length * step) != 0:
        return None
    block = {kind.value: (outer * rows.length + position) * step + within_row}
    others = (substitute(index, block) for index in rows.others)
    if substitute(rows.position, block) != position or any("position" in i.names for i in others):
        return None
    return kind, step


class _Picks:
    """How some statements look their picks up."""

    def __init__(self, statements: Iterable[object]) -> None:
        self.values: dict[str, Value] = {}  # of the variables, with no other in them if short
        self.lookups: dict[str, LetIndex] = {}
        self.firsts: dict[str, Expr] = {}  # for each pick, the first that has its value
        distinct: dict[tuple[object, str], Expr] = {}
        for each in statements:
            if isinstance(each, Let):
                value = rewritten(each.value, self._inlined)
                is_short = sum(1 for _ in walk([each._replace(value=value)])) <= _LONGEST_LOOKUP
                self.values[each.variable.name] = value if is_short else each.variable
            elif isinstance(each, LetIndex):
                self.lookups[each.name] = own = rewritten(each, self._inlined)
                key = rewritten(substituted(own[1:], self.firsts), _unguarded)
                name = symbol(each.name, low=-1, limit=each.extent)
                self.firsts[each.name] = distinct.setdefault((key, repr(key)), name)

    def _inlined(self, node: Any) -> Any:
        return self.values.get(node.name, node) if isinstance(node, Variable) else node

    def are_equal(self, picks: Set[Expr]) -> bool:
        firsts = {self.firsts.get(str(pick)) for pick in picks}
        return len(firsts) == 1 and None not in firsts


def _unguarded(node: Any) -> Any:
    """Loads of one element differ only where one of them is not needed.

    Where a guard's 0 is a pad's value, the select stays in what is compared. It is dropped only
    for a read of a window's registers, and two reads of one register are equal.
    """
    return node._replace(guard=()) if isinstance(node, Load) else node


def stores_the_row_it_reads(body: list[Statement], rows: Rows) -> bool:
    return _Picks(walk(body)).are_equal(rows.picks)


def _one_row(body: list[Statement], rows: Rows, written: Set[str]) -> list[LetIndex] | None:
    """If a whole block reads and stores one row, the statements that look it up."""
    picks = _Picks(body)
    if not picks.are_equal(rows.picks):
        return None
    needed = {str(rows.stored)}
    for lookup in reversed(picks.lookups.values()):
        for node in walk([lookup]) if lookup.name in needed else ():
            needed |= node.names if isinstance(node, Expr) else set()
            is_local = isinstance(node, Variable) and node.name in picks.values
            may_change = isinstance(node, Buffer) and (
                node.space is not Space.GLOBAL or node.name in written
            )
            if is_local or may_change or isinstance(node, Shuffle):
                return None
    if any(kind.value in needed for kind in THREAD_TYPES):
        return None
    return [each for each in picks.lookups.values() if each.name in needed]
