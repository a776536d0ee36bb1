"""How an index or a condition changes from lane to lane of a vector."""

from typing import NamedTuple

from fusec.lower.code import Code
from fusec.lower.kernel_ir import Holds, Value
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
    mod,
    substitute,
)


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


def lane_condition(code: Code, conditions: Facts) -> Value | None:
    """Whether `conditions` hold, in a form that a vector's lanes can share; None if always."""
    uniform, partial = (
        split_by_lane(conditions, code.lane) if code.lane else (guard(conditions), ())
    )
    if not partial:
        return Holds(uniform) if uniform else None
    return code.usually(Holds(uniform + partial), uniform + partial)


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
                line = lane.as_line(atom.args[0])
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
