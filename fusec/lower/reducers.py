"""The states of reducers in a thread's registers; see Note [Centre, then spread]."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.ir.ops import Constant, identity
from fusec.ir.reducers import REDUCERS, Number, Reducer
from fusec.lower.code import Code, apply, converted, position_in
from fusec.lower.kernel_ir import Apply, Buffer, IndexValue, Load, Store, Value
from fusec.lower.lanes import lane_condition
from fusec.lower.stages import Loop
from fusec.symbolic import Expr, Facts, product


class Formulas(NamedTuple):
    """Spells a reducer's formulas as kernel IR."""

    code: Code

    def __call__(self, function: str, *operands: Value) -> Value:
        is_test = FUNCTIONS[function].rule is TypeRule.PREDICATE
        return apply(function, *operands, dtype=DType.BOOL if is_test else None)

    def roughly(self, function: str, *operands: Value) -> Value:
        dtype, is_exact = operands[-1].dtype, self.code.launch.target.exact_math
        return Apply(function, operands, dtype, dtype is DType.FLOAT and not is_exact)

    def constant(self, value: Number, dtype: DType) -> Value:
        return Constant(value, dtype)

    def cast(self, term: Value, dtype: DType) -> Value:
        return converted(term, dtype)

    def let(self, name: str, term: Value) -> Value:
        return self.code.let(name, term)


class State(NamedTuple):
    """Where a running state is kept: one slot for each part."""

    row: Reducer
    slots: list[tuple[Buffer, Expr]]

    @property
    def values(self) -> list[Value]:
        return [Load(buffer, at) for buffer, at in self.slots]

    @property
    def identity(self) -> list[Constant]:
        return identity(self.row.name, [buffer.dtype for buffer, _ in self.slots])

    def assign(self, code: Code, values: Sequence[Value]) -> None:
        code.add(*(Store(*slot, value) for slot, value in zip(self.slots, values, strict=True)))

    def saved(self, code: Code) -> list[Value]:
        return [code.let(f"{buffer.name}.own", Load(buffer, at)) for buffer, at in self.slots]

    def absorb(self, code: Code, other: Sequence[Value]) -> None:
        """Merge another state into this one."""
        if self.row.combine:
            self._combine(code, self.values, other)
            return
        own = self.saved(code)
        self.absorb_centre(code, other)
        self.start_spreads(code, own)
        self.absorb_spreads(code, self.spreads_of(code, other))

    def follow(self, code: Code, earlier: Sequence[Value]) -> None:
        """Merge in the state of elements that come before this one's."""
        self._combine(code, earlier, self.values)

    def _combine(self, code: Code, earlier: Sequence[Value], later: Sequence[Value]) -> None:
        assert self.row.combine
        *first, last = self.row.combine(Formulas(code), earlier, later)
        # No part may change until all are computed.
        merged = [code.let("merged", each) for each in (*first, last)] if first else [last]
        self.assign(code, merged)

    def _part(self, reducer: str, position: int) -> State:
        return State(REDUCERS[reducer], [self.slots[position]])

    @property
    def centres(self) -> list[State]:
        """The parts that the first round reduces."""
        rounds = self.row.rounds
        return [self._part(name, k) for k, name in rounds.centres.items()] if rounds else [self]

    @property
    def spreads(self) -> list[State]:
        """The parts that the second round reduces."""
        if not (rounds := self.row.rounds):
            return []
        others = (k for k in range(len(self.slots)) if k not in rounds.centres)
        return [self._part(rounds.spread, k) for k in others]

    def centres_of(self, code: Code, other: Sequence[Value]) -> Sequence[Value]:
        """What another state, or a plain element, adds to `centres`."""
        rounds = self.row.rounds
        return rounds.to_centres(Formulas(code), self.values, other) if rounds else other

    def absorb_centre(self, code: Code, other: Sequence[Value]) -> None:
        for part, value in zip(self.centres, self.centres_of(code, other), strict=True):
            part.absorb(code, [value])

    def settle(self, code: Code) -> None:
        """End the first round."""
        if (rounds := self.row.rounds) and rounds.settle:
            code.add(Store(*self.slots[0], rounds.settle(Formulas(code), self.values)))

    def spreads_of(self, code: Code, other: Sequence[Value]) -> Sequence[Value]:
        """What another state, or a plain element, adds to `spreads` around the settled centre."""
        rounds = self.row.rounds
        return rounds.to_spreads(Formulas(code), self.values, other) if rounds else []

    def start_spreads(self, code: Code, own: Sequence[Value]) -> None:
        """Begin the second round with the state that this was before the first."""
        for part, term in zip(self.spreads, self.spreads_of(code, own), strict=True):
            part.assign(code, [term])

    def absorb_spreads(self, code: Code, terms: Sequence[Value]) -> None:
        for part, term in zip(self.spreads, terms, strict=True):
            part.absorb(code, [term])


def _fits_int(index: Value) -> bool:
    """With room for the greatest `int`, which stands for no position."""
    least, greatest = DType.INT.limits
    low, high = index.expr.range if isinstance(index, IndexValue) else (-inf, inf)
    return least <= low and high < greatest


def absorb_tile(
    code: Code,
    state: State,
    tile: list[Loop],
    kept: list[Loop],
    conditions: Facts,
    operands: Callable[[], list[Value]],
) -> None:
    """Add a tile of elements to a state of several parts, in two rounds.

    `kept` are the loops of the tile that are not reduced.
    """
    row, types, depth = state.row, [buffer.dtype for buffer, _ in state.slots], code.depth
    size, at = product(loop.extent for loop in kept), position_in(kept)
    with code.loops(tile):
        given = operands()
        counts = row.tally == "count" and len(given) == 1
        if counts or (row.tally == "position" and _fits_int(given[-1])):
            types[-1] = DType.INT
        slots = [
            (code.registers(f"{buffer.name}.tile", fill.dtype, size, depth, fill), at)
            for (buffer, _), fill in zip(state.slots, identity(row.name, types), strict=True)
        ]
        own = state._replace(slots=slots)
        with code.guarded(lane_condition(code, conditions)):
            own.absorb_centre(code, given)
    with code.loops(kept):
        own.settle(code)
    with code.loops(tile):
        terms = own.spreads_of(code, operands())  # made again: packed, they take half the registers
        with code.guarded(lane_condition(code, conditions)):
            own.absorb_spreads(code, terms)
    with code.loops(kept):
        pairs = zip(own.values, state.values, strict=True)
        state.absorb(code, [converted(value, like.dtype) for value, like in pairs])
