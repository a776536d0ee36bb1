"""How an index or a condition changes from lane to lane of a vector."""

from typing import NamedTuple

from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply
from fusec.lower.kernel_ir import Holds, IndexValue, Value
from fusec.lower.stages import Loop
from fusec.symbolic import (
    ZERO,
    Call,
    Expr,
    Facts,
    Guard,
    exact_quotient,
    floor_div,
    guard,
    if_negative,
    maximum,
    minimum,
    mod,
    substitute,
)

_WIDEST_MASK = 16


def split_by_lane(conditions: Facts, lane: Loop) -> tuple[Guard, Guard]:
    """The conditions that hold for all lanes or for none, and the others."""
    uniform, partial = [], []
    for condition in guard(conditions):
        if lane.name not in condition.names:
            uniform.append(condition)
        elif lane.name not in (coarse := floor_div(condition, lane.extent)).names:
            uniform.append(coarse)  # c >= 0 is c / n >= 0
        else:
            partial.append(condition)
    return guard(uniform), tuple(partial)


def _as_line(expr: Expr, lane: Loop) -> tuple[Expr, int] | None:
    """(start, slope), if `expr` is start + slope * lane."""
    slope = dict(expr.terms).get(tuple(lane.counter.atoms), 0)
    start = expr - lane.counter * slope
    return None if lane.name in start.names else (start, slope)


def for_lanes(condition: Expr, lane: Loop, every: bool) -> Expr | None:
    """The condition for every lane, or for some lane; None unless it is linear in the lane."""
    if (line := _as_line(condition, lane)) is None:
        return None
    start, slope = line
    return start + (lane.extent - 1) * slope if (slope < 0) == every else start


def lane_condition(code: Code, conditions: Facts) -> Value | None:
    """Whether `conditions` hold. Under a Vectorize loop it is one bit of a mask, made once."""
    lane = code.lane
    uniform, partial = split_by_lane(conditions, lane) if lane else (guard(conditions), ())
    lines = [_as_line(each, lane) for each in partial if lane]
    edges = [line for line in lines if line and abs(line[1]) == 1]
    if not lane or not edges or len(edges) < len(lines) or lane.extent.range[1] > _WIDEST_MASK:
        return Holds(uniform + partial) if uniform or partial else None
    one = Constant(1, DType.INT)
    if (key := (lane, uniform, partial)) not in code.frames[-2].masks:
        mask: Value | None = None
        for start, slope in edges:
            edge = minimum(maximum(-start if slope > 0 else start + 1, 0), lane.extent)
            bit = apply("lshift", one, IndexValue(edge, DType.INT))
            bits = apply("neg", bit) if slope > 0 else apply("sub", bit, one)
            mask = apply("bitwise_and", mask, bits) if mask else bits
        assert mask
        if uniform:
            mask = apply("where", Holds(uniform), mask, Constant(0, DType.INT))
        code.frames[-2].masks[key] = code.let("lanes_in_range", mask, depth=-2)
    own = apply("lshift", one, IndexValue(lane.counter, DType.INT))
    test = apply("bitwise_and", code.frames[-2].masks[key], own)
    return apply("ne", test, Constant(0, DType.INT), dtype=DType.BOOL)


class Pieces(NamedTuple):
    """An index that is linear in the lane but for one jump, as where a vector crosses a row."""

    before: Expr  # at least 0 for the lanes before the jump
    first: Expr
    last: Expr

    @property
    def joined(self) -> Expr:
        return if_negative(self.before, self.last, self.first)


def in_pieces(index: Expr, lane: Loop | None) -> Pieces | None:
    """`index` with its divisions made for the first and the last lane only, if that is enough."""
    if lane is None:
        return None
    divisions: list[Call] = []
    slope, pending = ZERO, [(index, True)]
    for expr, on_top in pending:
        for monomial, coefficient in expr.terms:
            moving = [atom for atom in monomial if lane.name in atom.names]
            if not moving:
                continue
            atom, rises = moving[0], True
            if isinstance(atom, Call):
                line = _as_line(atom.args[0], lane)
                rises = bool(line) and atom.function == "mod"
                if line and line[1] == 1 and atom.function in ("div", "mod"):
                    divisions.append(atom)
                else:
                    pending += [(arg, False) for arg in atom.args]
            if len(moving) > 1 or (rises and not on_top):
                return None
            if rises:
                slope += Expr(((tuple(each for each in monomial if each != atom), coefficient),))
    if not divisions:
        return None
    dividend, row = min((each.args for each in divisions), key=lambda args: args[1].range[0])
    if row.varies or row.range[0] < lane.extent.range[1]:
        return None
    for each in divisions:
        if any(exact_quotient(x, row) is None for x in (each.args[1], each.args[0] - dividend)):
            return None
    end = lane.extent - 1
    first, last = (substitute(index, {lane.name: at}) for at in (ZERO, end))
    before = row - 1 - mod(dividend - lane.counter, row) - lane.counter
    return Pieces(before, first + slope * lane.counter, last + slope * (lane.counter - end))
