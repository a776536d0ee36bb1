"""How each reducer merges states.

Note [Centre, then spread]. Merging two states of several parts costs a division, exponentials or a
chain of comparisons. Many are merged more cheaply in two rounds of plain reductions: one finds
their common centre (the mean, or the best value), and one what lies around it (the squared
deviations, the exponentials, or the first index that has that value).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant, identity
from fusec.lower.code import Code, apply, converted, position_in
from fusec.lower.kernel_ir import Apply, Buffer, IndexValue, Load, Store, Value
from fusec.lower.lanes import lane_condition
from fusec.lower.stages import Loop
from fusec.symbolic import Expr, Facts, product

BOOL = DType.BOOL

# The plain reducer of each part. Part 1 is the spread; the others make the centre.
_PARTS = {
    "welford": ("add", "add", "add"),
    "max_and_sum": ("max", "add"),
    "argmax": ("max", "min"),
    "argmin": ("min", "min"),
}


class State(NamedTuple):
    """Where a reduction's running state is kept: one slot for each part."""

    reducer: str
    slots: list[tuple[Buffer, Expr]]
    approximate: bool

    @property
    def values(self) -> list[Value]:
        return [Load(buffer, at) for buffer, at in self.slots]

    @property
    def identity(self) -> list[Constant]:
        return identity(self.reducer, [buffer.dtype for buffer, _ in self.slots])

    def assign(self, code: Code, values: Sequence[Value]) -> None:
        code.add(*(Store(*slot, value) for slot, value in zip(self.slots, values, strict=True)))

    def absorb(self, code: Code, other: Sequence[Value]) -> None:
        """Merge another state into this one."""
        if self.reducer in ("and", "or"):  # these skip their second operand, which may shuffle
            other = [code.let("other", other[0])]
        if len(self.slots) == 1:
            self.assign(code, [apply(self.reducer, self.values[0], other[0])])
        elif self.reducer == "welford":
            self._absorb_welford(code, other)
        else:
            own = self.saved(code)
            self.absorb_centre(code, other)
            self.spread.assign(code, [self.spread_of(code, own)])
            self.spread.absorb(code, [self.spread_of(code, other)])

    def _absorb_welford(self, code: Code, other: Sequence[Value]) -> None:
        (mean, spread, count), (other_mean, other_spread, other_count) = self.values, other
        real = mean.dtype
        total = code.let("total", apply("add", count, other_count))
        weights = converted(other_count, real), _at_least_one(total, real)
        ratio = Apply("div", weights, real, real is DType.FLOAT and self.approximate)
        gap = code.let("gap", apply("sub", other_mean, mean))
        move = code.let("move", apply("mul", gap, ratio))
        between = apply("mul", move, apply("mul", gap, converted(count, real)))
        # An infinite mean stays infinite, as a sum would.
        finite = apply("isfinite", gap, dtype=BOOL)
        mean = apply("add", mean, apply("where", finite, move, other_mean))
        self.assign(code, [mean, apply("add", spread, apply("add", other_spread, between)), total])

    def saved(self, code: Code) -> list[Value]:
        return [code.let(f"{buffer.name}.own", Load(buffer, at)) for buffer, at in self.slots]

    def _part(self, position: int) -> State:
        return State(_PARTS[self.reducer][position], [self.slots[position]], self.approximate)

    @property
    def centres(self) -> list[State]:
        """The parts that the first round reduces; see Note [Centre, then spread]."""
        count = len(self.slots)
        return [self] if count == 1 else [self._part(k) for k in range(0, count, 2)]

    @property
    def spread(self) -> State:
        return self._part(1)

    def centres_of(self, other: Sequence[Value]) -> list[Value]:
        """What another state, or a plain element, adds to `centres`."""
        if self.reducer != "welford":
            return [other[0]]
        if len(other) == 1:
            return [other[0], Constant(1, self.slots[2][0].dtype)]
        return [apply("mul", converted(other[2], other[0].dtype), other[0]), other[2]]

    def absorb_centre(self, code: Code, other: Sequence[Value]) -> None:
        for part, value in zip(self.centres, self.centres_of(other), strict=True):
            part.absorb(code, [value])

    def settle(self, code: Code) -> None:
        """End the first round: a Welford's sum becomes its mean."""
        if self.reducer == "welford":
            total, _, count = self.values
            self._part(0).assign(code, [apply("div", total, _at_least_one(count, total.dtype))])

    def spread_of(self, code: Code, other: Sequence[Value]) -> Value:
        """What another state, or a plain element, adds to `spread` around the settled centre."""
        centre, real = self.values[0], other[0].dtype
        if self.reducer == "welford":
            gap = code.let("gap", apply("sub", other[0], centre))
            if len(other) == 1:
                return apply("mul", gap, gap)
            weighted = apply("mul", converted(other[2], real), gap)  # 0 if empty, however far
            return apply("add", other[1], apply("mul", weighted, gap))
        if self.reducer == "max_and_sum":
            empty = apply("eq", centre, Constant(-inf, real), dtype=BOOL)  # -inf - -inf is NaN
            base = code.let("base", apply("where", empty, Constant(0, real), centre))
            gap, fast = apply("sub", other[0], base), self.approximate and real is DType.FLOAT
            power = Apply("exp_of_nonpositive", (gap,), real, fast)
            return power if len(other) == 1 else apply("mul", other[1], power)
        value, nowhere = code.let("value", other[0]), self.identity[1]
        is_best = apply("eq", value, centre, dtype=BOOL)
        if real.is_float:
            is_best = apply("or", is_best, apply("ne", value, value, dtype=BOOL))
        index = code.let("index", converted(other[1], nowhere.dtype))
        return apply("where", is_best, index, nowhere)


def _at_least_one(count: Value, real: DType) -> Value:
    return converted(apply("max", count, Constant(1, count.dtype)), real)


def _fits_int(index: Value) -> bool:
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
    """Add a tile of elements to a state of several parts; see Note [Centre, then spread].

    `kept` are the loops of the tile that are not reduced.
    """
    types, depth = [buffer.dtype for buffer, _ in state.slots], code.depth
    size, at = product(loop.extent for loop in kept), position_in(kept)
    with code.loops(tile):
        given = operands()
        counts = state.reducer == "welford" and len(given) == 1
        if counts or (state.reducer.startswith("arg") and _fits_int(given[1])):
            types[-1] = DType.INT
        slots = [
            (code.allocate(f"{buffer.name}.tile", fill.dtype, size, depth, fill)[0], at)
            for (buffer, _), fill in zip(state.slots, identity(state.reducer, types), strict=True)
        ]
        own = State(state.reducer, slots, state.approximate)
        with code.guarded(lane_condition(code, conditions)):
            own.absorb_centre(code, given)
    with code.loops(kept):
        own.settle(code)
    with code.loops(tile):
        term = own.spread_of(code, operands())  # made again: packed, it takes half the registers
        with code.guarded(lane_condition(code, conditions)):
            own.spread.absorb(code, [term])
    with code.loops(kept):
        pairs = zip(own.values, state.values, strict=True)
        state.absorb(code, [converted(value, like.dtype) for value, like in pairs])
