"""The elementwise functions on integers, as expressions of sizes."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import lshift, rshift

from fusec.errors import Refusal
from fusec.symbolic import (
    ONE,
    Call,
    Expr,
    as_expr,
    ceil_div,
    floor_div,
    is_negative,
    is_nonnegative,
    maximum,
    minimum,
    mod,
    select,
    trunc_div,
)

_MAX_TERMS = 2_000
_MAX_WEIGHT = 20_000
_MAX_DEPTH = 24


def is_nonzero(x: Expr) -> Expr:
    return x if x.range[0] >= 0 and x.range[1] <= 1 else is_negative(x) + is_negative(-x)


def _trunc_mod(x: Expr, d: Expr) -> Expr:
    if d.range[1] < 0:
        d = -d
    return mod(x, d) if is_nonnegative(x) else x - trunc_div(x, d) * d


DIVISIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "div": trunc_div,
    "mod": _trunc_mod,
    "fmod": _trunc_mod,
    "remainder": mod,
    "ceilDiv": ceil_div,
    "floorDiv": floor_div,
    "floorMod": mod,
}
"""These take their divisor not to be negative, unless it is a constant and they truncate."""

SIZE_FUNCTIONS: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{name: (2, function) for name, function in DIVISIONS.items()},
    "neg": (1, lambda a: -a),
    "abs": (1, lambda a: maximum(a, -a)),
    "relu": (1, lambda a: maximum(a, 0)),
    "not": (1, lambda a: ONE - is_nonzero(a)),
    "isNegative": (1, is_negative),
    "add": (2, lambda a, b: a + b),
    "sub": (2, lambda a, b: a - b),
    "mul": (2, lambda a, b: a * b),
    **dict.fromkeys(("max", "fmax"), (2, maximum)),
    **dict.fromkeys(("min", "fmin"), (2, minimum)),
    "lt": (2, lambda a, b: is_negative(a - b)),
    "gt": (2, lambda a, b: is_negative(b - a)),
    "le": (2, lambda a, b: ONE - is_negative(b - a)),
    "ge": (2, lambda a, b: ONE - is_negative(a - b)),
    "ne": (2, lambda a, b: is_nonzero(a - b)),
    "eq": (2, lambda a, b: ONE - is_nonzero(a - b)),
    "and": (2, lambda a, b: is_nonzero(a) * is_nonzero(b)),
    "or": (2, lambda a, b: maximum(is_nonzero(a), is_nonzero(b))),
    "where": (3, lambda c, a, b: select(is_nonzero(c), a, b)),
    "clamp": (3, lambda a, low, high: minimum(maximum(a, low), high)),
}


_OF_CONSTANTS: dict[str, Callable[[int, int], int]] = {
    "lshift": lshift,
    "rshift": rshift,
    "pow": pow,
}


def is_manageable(expr: Expr) -> bool:
    """Whether the algebra, which recurses over calls, and 64-bit arithmetic can hold it."""
    if len(expr.terms) > _MAX_TERMS or expr.weight > _MAX_WEIGHT:
        return False
    if any(len(factors) > 64 or not -(1 << 63) <= scale < 1 << 63 for factors, scale in expr.terms):
        return False
    return all(
        max(accumulate((letter == "(") - (letter == ")") for letter in atom)) <= _MAX_DEPTH
        for atom in expr.atoms
        if isinstance(atom, Call) and atom.count("(") > _MAX_DEPTH
    )


def apply_to_sizes(function: str, args: Sequence[Expr]) -> Expr | None:
    """The function's value; None if it is no function of sizes, or if the value is too large."""
    arity, meaning = SIZE_FUNCTIONS.get(function, (0, None))
    if meaning is None or len(args) != arity:
        return None
    if function in DIVISIONS and args[1] == 0:
        raise Refusal("this divides an integer by zero")
    if function not in ("add", "sub") and len(args[0].terms) * len(args[-1].terms) > _MAX_TERMS:
        return None
    value = meaning(*args)
    return value if is_manageable(value) else None


def fold_constants(function: str, args: Sequence[Expr]) -> Expr | None:
    """A shift or a power, which has no expression in sizes, of two constants."""
    a, b = (arg.constant for arg in args) if len(args) == 2 else (None, None)
    if function not in _OF_CONSTANTS or a is None or b is None or not 0 <= b < 64:
        return None
    value = as_expr(_OF_CONSTANTS[function](a, b))
    return value if is_manageable(value) else None


def conditions_of(function: str, args: Sequence[Expr]) -> list[Expr]:
    """What must not be negative for `apply_to_sizes` to give what the op gives on integers."""
    if function not in DIVISIONS:
        return []
    if function in ("div", "mod", "fmod") and args[1].range[1] < 0:
        return []
    return [arg for arg in args[function != "ceilDiv" :] if not is_nonnegative(arg)]
