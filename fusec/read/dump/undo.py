"""Undoing the splits and merges of a loop domain that is given without its transforms.

The clues are the spelling of the extents (`ceilDiv(X, F)` is half of a split, `X * Y` a merge)
and the axis numbers (a split numbers its outputs consecutively, outer first, and above its
input). Constants may have been folded, so the clues only guide a bounded search.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from copy import copy
from itertools import permutations
from math import inf
from typing import NamedTuple

from fusec.ir.axes import Axis, AxisKind
from fusec.ir.size_arithmetic import apply_to_sizes
from fusec.read.syntax import Node
from fusec.symbolic import ONE, Expr, ceil_div

_MAX_LOOPS = 16
_MAX_HISTORY = 200  # characters in a key: a merge and a split can undo each other for ever
_STATES = 400


class Part:
    """An axis: one that the dump shows, or one that was split or merged to make others."""

    def __init__(self, kind: AxisKind, extent: Expr, spelling: Node | None, key: str) -> None:
        self.kind = kind
        self.extent = extent  # of a part that is not `exact`, the largest that it can be
        self.spelling = spelling
        self.key = key  # equal for equal histories
        self.exact = True
        self.axis: Axis | None = None  # if the dump shows it
        self.below: float = inf  # its number is less than this
        self.halves: tuple[Part, Part] | None = None  # what it was split into
        self.merge: Merge | None = None

    @staticmethod
    def shown(axis: Axis, spelled: Node) -> Part:
        part = Part(axis.kind, axis.extent, spelled.args[0], str(axis.number))
        part.axis, part.below = axis, axis.number + 1
        return part

    @property
    def is_logical(self) -> bool:
        return self.axis is not None and self.axis.rfactor

    def operands(self, function: str) -> Sequence[Node]:
        node = self.spelling
        return node.args if node and node.text == function and len(node.args) == 2 else ()

    def can_be(self, extent: Expr) -> bool:
        """Whether an axis of this extent, split as this part was, has its folded halves."""
        if self.exact or not self.halves:
            return extent == self.extent
        orders = self.halves, self.halves[::-1]
        return any(b.exact and a.can_be(ceil_div(extent, b.extent)) for a, b in orders)

    def settled(self, extent: Expr) -> Part:
        part = copy(self)
        part.extent, part.exact = extent, True
        return part


class Merge(NamedTuple):
    outer: Part
    inner: Part
    merged: Part


State = tuple[Part, ...]


class Undoer:
    def __init__(self, size: Callable[[Node], Expr], shown: Container[int]) -> None:
        self.size = size
        self.shown = shown  # the numbers of all axes in the dump

    def states(self, loop: State, through_rfactor: bool = False) -> Iterator[State]:
        """`loop`, and what it may have been before its last transforms; likeliest first."""
        stack = [loop]
        seen: set[frozenset[str]] = set()
        while stack and len(seen) < _STATES:
            state = stack.pop()
            if (key := frozenset(part.key for part in state)) not in seen:
                seen.add(key)
                yield state
                if len(state) <= _MAX_LOOPS and max(map(len, key), default=0) <= _MAX_HISTORY:
                    free = [part for part in state if through_rfactor or not part.is_logical]
                    moves = [
                        *self._unsplits(state, free, through_rfactor),
                        *self._unmerges(state, free),
                    ]
                    stack += [move for _, move in sorted(moves, key=lambda move: move[0])]

    def _numbered(self, outer: Part, inner: Part) -> float | None:
        """The highest number that `inner` can have, if it can come right after `outer`."""
        if outer.axis and inner.axis:
            return inner.axis.number if inner.axis.number == outer.axis.number + 1 else None
        if outer.axis:
            number = outer.axis.number + 1
            return number if number < inner.below and number not in self.shown else None
        if inner.axis:
            number = inner.axis.number - 1
            return number + 1 if 0 <= number < outer.below and number not in self.shown else None
        return min(outer.below, inner.below - 1)

    def _unsplits(
        self, state: State, free: list[Part], mixed: bool
    ) -> Iterator[tuple[tuple[int, float], State]]:
        for outer, inner in permutations(free, 2):
            number = self._numbered(outer, inner)
            kinds = {outer.kind.plain, inner.kind.plain}
            if number is None or (len(kinds) > 1 and (not mixed or AxisKind.BROADCAST in kinds)):
                continue
            kind = AxisKind.REDUCTION if AxisKind.REDUCTION in kinds else kinds.pop()
            key, whole, certainty = f"({outer.key} {inner.key})", None, 0
            halves = outer, inner
            for rest, factor in ((inner, outer), (outer, inner)):
                symbolic = rest.extent.constant is None
                if (args := rest.operands("ceilDiv")) and self.size(args[1]) == factor.extent:
                    whole, certainty = Part(kind, self.size(args[0]), args[0], key), 3
                elif args and certainty < 1 and symbolic and factor.can_be(self.size(args[1])):
                    whole, certainty = Part(kind, self.size(args[0]), args[0], key), 1
                    settled = factor.settled(self.size(args[1]))
                    halves = (outer, settled) if rest is outer else (settled, inner)
                elif args and certainty < 1 and (left := self._less(rest, factor)):
                    whole, certainty = Part(kind, self.size(left), left, key), 1
                elif factor.extent == 1 and certainty < 2 and kind is not AxisKind.BROADCAST:
                    whole, certainty = Part(kind, rest.extent, rest.spelling, key), 2
                    # 1 x 128 may also be any shorter axis, split by 128.
                    folded = rest is inner and rest.extent.constant not in (None, 1)
                    whole.exact = rest.exact and not folded
            if whole is None and outer.extent.constant and inner.extent.constant:
                whole = Part(kind, outer.extent * inner.extent, None, key)
                whole.exact = False
            if whole:
                if certainty == 3 and whole.spelling and whole.spelling.text == "1":
                    # Its halves may have been merged, and have the kind of that merge.
                    whole.kind = kind if outer.axis or inner.axis else AxisKind.BROADCAST
                whole.halves, whole.below = halves, number - 1
                before = tuple(
                    whole if part is outer else part for part in state if part is not inner
                )
                yield (min(certainty, 1), number + certainty / 4), before

    def _less(self, rest: Part, factor: Part) -> Node | None:
        """ceilDiv(X, F), if `rest` is ceilDiv(X, F * factor): fusec prints two splits so."""
        whole, both = rest.operands("ceilDiv")
        total, last = self.size(both).constant, factor.extent.constant
        if not total or not last or last == 1 or total % last:
            return None
        first = Node("number", str(total // last), (), both.location)
        return Node("call", "ceilDiv", (whole, first), both.location)

    def _unmerges(
        self, state: State, free: list[Part]
    ) -> Iterator[tuple[tuple[int, float], State]]:
        factors = [args[1] for part in free if (args := part.operands("ceilDiv"))]
        for part in free:
            pairs = [tuple(args)] if (args := part.operands("*")) else []
            if not pairs and part.extent.constant:  # a folded product of the factors of two splits
                pairs = [
                    (a, b)
                    for position, a in enumerate(factors)
                    for b in factors[position + 1 :]
                    if apply_to_sizes("mul", [self.size(a), self.size(b)]) == part.extent
                ]
            for pair in pairs[:1]:
                outer, inner = (
                    Part(part.kind, self.size(node), node, part.key + side)
                    for node, side in zip(pair, "<>", strict=True)
                )
                for each in (outer, inner):
                    each.merge, each.below = Merge(outer, inner, part), part.below - 1
                    if each.extent == ONE and not each.operands("ceilDiv"):
                        each.kind = AxisKind.BROADCAST
                at = state.index(part)
                yield (1, part.below - 1), (*state[:at], outer, inner, *state[at + 1 :])

    def is_undone(self, state: State, loop: State, inherited: Container[Expr]) -> bool:
        """Whether no part still looks like a product of scheduling."""
        undone = min((part.below for part in loop if part not in state), default=inf)
        for part in state:
            if part.axis and part.extent.constant and part.below > undone:
                return False  # a logical axis is older than what was made of its neighbours
            if not part.exact and part.kind is not AxisKind.BROADCAST:
                return False
            with_one = any(factor.text == "1" for factor in part.operands("*"))
            if part.is_logical or (part.axis and part.extent in inherited and not with_one):
                continue
            if part.operands("ceilDiv") or part.operands("*"):
                return False
            if part.kind is AxisKind.BROADCAST:
                if part.exact and part.extent != 1:
                    return False
            elif part.extent == 1 and any(
                self._numbered(other, part) or self._numbered(part, other)
                for other in (*state, *loop)
                if other is not part and other.kind is part.kind
            ):
                return False
        return True
