"""Integer expressions: one normal form, ranges, divisibility and evaluation."""

from fusec.symbolic.bounds import Facts, extreme, is_nonnegative
from fusec.symbolic.expr import ONE, ZERO, Atom, Call, Expr, Symbol, as_expr, product, symbol
from fusec.symbolic.guards import Guard, guard, within
from fusec.symbolic.rules import (
    ceil_div,
    exact_quotient,
    floor_div,
    if_negative,
    is_negative,
    maximum,
    minimum,
    mod,
    recombine,
    residue,
    select,
    substitute,
    trunc_div,
    xor,
)

__all__ = [
    "ONE",
    "ZERO",
    "Atom",
    "Call",
    "Expr",
    "Facts",
    "Guard",
    "Symbol",
    "as_expr",
    "ceil_div",
    "exact_quotient",
    "extreme",
    "floor_div",
    "guard",
    "if_negative",
    "is_negative",
    "is_nonnegative",
    "maximum",
    "minimum",
    "mod",
    "product",
    "recombine",
    "residue",
    "select",
    "substitute",
    "symbol",
    "trunc_div",
    "within",
    "xor",
]
