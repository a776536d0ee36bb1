"""How each reducer merges two states, and makes a state from a tile of elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant, identity
from fusec.lower.code import Code, apply, converted, position_in
from fusec.lower.kernel_ir import Apply, Buffer, Load, Store, Value
from fusec.lower.lanes import lane_condition
from fusec.lower.stages import Loop
from fusec.symbolic import Expr, Facts, product

BOOL = DType.BOOL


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
            return
        theirs = [code.let("other", value) for value in other]
        _MERGES[self.reducer](self, code, theirs)

    def part(self, position: int, reducer: str) -> State:
        return State(reducer, [self.slots[position]], self.approximate)

    def exp(self, value: Value) -> Value:
        approximate = self.approximate and value.dtype is DType.FLOAT
        return Apply("exp_of_nonpositive", (value,), value.dtype, approximate)


def _merge_welford(state: State, code: Code, other: list[Value]) -> None:
    (mean, spread, count), (other_mean, other_spread, other_count) = state.values, other
    real = mean.dtype
    total = code.let("total", apply("add", count, other_count))
    divisor = converted(apply("max", total, Constant(1, total.dtype)), real)
    ratio = Apply(
        "div",
        (converted(other_count, real), divisor),
        real,
        real is DType.FLOAT and state.approximate,
    )
    gap = code.let("gap", apply("sub", other_mean, mean))
    move = code.let("move", apply("mul", gap, ratio))
    between = apply("mul", move, apply("mul", gap, converted(count, real)))
    # An infinite mean stays infinite, as a sum would.
    finite = apply("isfinite", gap, dtype=BOOL)
    new_mean = apply("add", mean, apply("where", finite, move, other_mean))
    state.assign(code, [new_mean, apply("add", spread, apply("add", other_spread, between)), total])


def _finite_base(code: Code, top: Value) -> Value:
    """What exponents are taken from: the max, unless that would make -inf - -inf."""
    empty = apply("eq", top, Constant(-inf, top.dtype), dtype=BOOL)
    return code.let("base", apply("where", empty, Constant(0, top.dtype), top))


def _merge_max_and_sum(state: State, code: Code, other: list[Value]) -> None:
    top = code.let("top", apply("max", state.values[0], other[0]))
    base = _finite_base(code, top)
    ours, theirs = (
        apply("mul", total, state.exp(apply("sub", their_top, base)))
        for their_top, total in (state.values, other)
    )
    state.assign(code, [top, code.let("total", apply("add", ours, theirs))])


def rescale(state: State, code: Code, old_top: Value) -> None:
    """Bring a sum of exponentials from `old_top` to the max that its state now has."""
    top, total = state.values
    factor = state.exp(apply("sub", old_top, _finite_base(code, top)))
    code.add(Store(*state.slots[1], apply("mul", total, factor)))


def _merge_best(state: State, code: Code, other: list[Value]) -> None:
    (value, index), (other_value, other_index) = state.values, other
    better = apply("gt" if state.reducer == "argmax" else "lt", other_value, value, dtype=BOOL)
    tied = apply("eq", other_value, value, dtype=BOOL)
    if value.dtype.is_float:
        ours, theirs = (apply("isnan", each, dtype=BOOL) for each in (value, other_value))
        better = apply("or", better, apply("and", theirs, apply("not", ours)))
        tied = apply("or", tied, apply("and", theirs, ours))
    earlier = apply("and", tied, apply("lt", other_index, index, dtype=BOOL))
    wins = code.let("wins", apply("or", better, earlier))
    pairs = zip(other, state.values, strict=True)
    state.assign(code, [apply("where", wins, new, old) for new, old in pairs])


_MERGES: dict[str, Callable[[State, Code, list[Value]], None]] = {
    "welford": _merge_welford,
    "max_and_sum": _merge_max_and_sum,
    "argmax": _merge_best,
    "argmin": _merge_best,
}


def absorb_tile(
    code: Code,
    state: State,
    tile: list[Loop],
    kept: list[Loop],
    conditions: Facts,
    element: Callable[[], Value],
) -> None:
    """Add a tile of elements to a Welford or max-and-sum state.

    A first pass finds the tile's centre (its mean, or its max) and a second the spread around
    that, so a division or a rescaling is paid for each tile, not for each element. `kept` are
    the loops of the tile that are not reduced.
    """
    real, welford = state.slots[0][0].dtype, state.reducer == "welford"
    name, depth = state.slots[0][0].name, code.depth

    def registers(role: str, loops: list[Loop], fill: Constant) -> tuple[Buffer, Expr]:
        size = product(loop.extent for loop in loops)
        return code.allocate(f"{name}.{role}", fill.dtype, size, depth, fill)[0], position_in(loops)

    zero = Constant(0, real)
    spread = registers("spread", kept, zero)
    centre = registers("centre", kept, zero if welford else Constant(-inf, real))
    counts = [registers("count", kept, Constant(0, DType.INT))] if welford else []
    with code.loops(tile):
        value = element()
        with code.guarded(lane_condition(code, conditions)):
            code.add(Store(*centre, apply("add" if welford else "max", Load(*centre), value)))
            code.add(*(Store(*n, apply("add", Load(*n), Constant(1, DType.INT))) for n in counts))
    for count in counts:
        with code.loops(kept):
            divisor = converted(apply("max", Load(*count), Constant(1, DType.INT)), real)
            code.add(Store(*centre, apply("div", Load(*centre), divisor)))
    with code.loops(tile):
        value = element()  # made again: packed in registers, it takes half the room
        if welford:
            gap = code.let("gap", apply("sub", value, Load(*centre)))
            term = apply("mul", gap, gap)
        else:
            term = state.exp(apply("sub", value, _finite_base(code, Load(*centre))))
        with code.guarded(lane_condition(code, conditions)):
            code.add(Store(*spread, apply("add", Load(*spread), term)))
    with code.loops(kept):
        totals = [converted(Load(*count), state.slots[-1][0].dtype) for count in counts]
        state.absorb(code, [Load(*centre), Load(*spread), *totals])
