"""The instructions that each elementwise function takes, by the pipe that runs them."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from fusec.ir.dtypes import DType


class Instructions(NamedTuple):
    """Each takes one of a multiprocessor's 128 issue slots of a cycle, and a lane of its pipe."""

    plain: float = 0  # float sums and products, integer products, branches, loads and stores
    logic: float = 0  # comparisons, selections, bit operations, integer sums: 64 lanes
    special: float = 0  # exp2, log2, reciprocals, roundings, float to integer: 16 lanes
    double: float = 0

    @property
    def total(self) -> float:
        return self.plain + self.logic + self.special + self.double


def total_of(parts: Iterable[tuple[Instructions, float]]) -> Instructions:
    """The sum of some costs, each paid a number of times."""
    plain = logic = special = double = 0.0
    for cost, times in parts:
        plain += cost[0] * times
        logic += cost[1] * times
        special += cost[2] * times
        double += cost[3] * times
    return Instructions(plain, logic, special, double)


# Counted in what NVRTC 13 builds for sm_90, along the path that ordinary numbers take.
# For each group of functions: (plain, logic, special) on floats, and with `double` on doubles.
_FLOATING: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "add sub mul": ((1, 0, 0), (0, 0, 0, 1)),
    "abs neg": ((0, 0, 0), (0, 0, 0, 0)),  # modifiers of the instruction that reads them
    "max min fmax fmin relu": ((0, 1, 0), (0, 2, 0, 2)),
    "clamp threshold": ((0, 2, 0), (0, 4, 0, 3)),
    "eq ne lt le gt ge signbit": ((0, 1, 0), (0, 0, 0, 1)),
    "isfinite isinf isnan isneginf isposinf isreal": ((0, 1, 0), (0, 0, 0, 1)),
    "where": ((0, 1, 0), (0, 2, 0, 0)),
    "ceil floor nearbyint trunc": ((0, 0, 1), (0, 0, 1, 0)),
    "frac": ((1, 0, 1), (0, 0, 1, 1)),
    "lerp": ((4, 1, 0), (0, 2, 0, 5)),
    "div ceilDiv": ((8, 1, 1), (6, 3, 1, 8)),
    "reciprocal sqrt": ((6, 3, 1), (5, 4, 1, 7)),
    "rsqrt exp2": ((2, 1, 1), (7, 15, 1, 12)),
    "exp exp_of_nonpositive": ((6, 1, 1), (9, 31, 0, 18)),
    "expm1": ((15, 9, 0), (12, 38, 0, 21)),
    "log log2 log10 log1p": ((17, 10, 0), (13, 38, 1, 32)),
    "sigmoid silu": ((14, 4, 2), (11, 36, 1, 25)),
    "tanh": ((10, 5, 2), (8, 50, 6, 34)),
    "sinh cosh": ((12, 6, 3), (12, 42, 1, 30)),
    "sin cos tan": ((18, 10, 1), (14, 15, 2, 17)),
    "asin acos atan": ((15, 8, 1), (10, 57, 1, 39)),
    "asinh acosh atanh atan2": ((25, 15, 1), (30, 60, 3, 58)),
    "erf": ((15, 11, 1), (4, 72, 5, 42)),
    "erfc erfinv erfcinv": ((28, 8, 3), (20, 100, 2, 80)),
    "lgamma": ((70, 30, 3), (45, 53, 5, 58)),
    "pow": ((48, 24, 2), (40, 90, 2, 85)),
    "mod fmod remainder": ((16, 14, 2), (35, 80, 0, 9)),
    "nextafter": ((10, 16, 0), (6, 15, 0, 9)),
    "divisor_scale": ((0, 4, 0), ()),
    "normal_reciprocal": ((2, 2, 1), ()),
    "quotient": ((3, 2, 0), ()),
    "close_div": ((7, 4, 1), ()),
    "floor_log2 ceil_log2": ((4, 5, 1), ()),
    "close_sigmoid": ((8, 1, 2), ()),
    "saturate": ((1, 2, 1), ()),
    # A quarter of a Philox call for a float, which is 20 wide products and 20 exclusive ors.
    "random_uniform": ((11, 7, 0), (22, 14, 1, 1)),
    "random_normal": ((60, 32, 2), (75, 85, 5, 60)),
}
_APPROXIMATE: dict[str, tuple[int, ...]] = {
    "div reciprocal": (5, 2, 1),
    "exp": (2, 0, 1),
    "exp_of_nonpositive": (1, 0, 1),
    "sigmoid": (3, 0, 2),
    "silu": (4, 0, 2),
    "tanh": (3, 2, 2),
    "sqrt": (2, 1, 1),
    "normal_reciprocal": (0, 0, 1),
    "expm1": (5, 2, 1),
    "log log2 log10 log1p": (7, 2, 1),
    "erf": (8, 3, 1),
    "sin cos": (7, 2, 1),
    "pow": (11, 9, 2),
}
# On 32 bits. Any other function of integers is one instruction of the logic pipe.
_INTEGER: dict[str, tuple[float, ...]] = {
    "mul": (1, 0, 0),
    "div mod fmod remainder ceilDiv": (12, 16, 2),
    "div_by_constant mod_by_constant": (2, 2, 0),
    "lshift_by_constant rshift_by_constant": (0, 1, 0),
    "bit_field": (1, 1.1, 0),
    "pow gcd": (60, 80, 8),
    "clamp threshold lshift rshift": (0, 2, 0),
}
COPIES = ("set", "segmenter_set", "bit_cast")


def _row(table: Iterable[str], function: str) -> str | None:
    return next((group for group in table if function in group.split()), None)


@cache
def function_cost(
    function: str, dtype: DType, approximate: bool = False, by_constant: bool = False
) -> Instructions:
    """For one element of operands of this type; `by_constant` says that the last is a literal.

    For a cast, see `cast_cost`.
    """
    if function in COPIES:
        return Instructions()
    if not dtype.is_float:
        row = _row(_INTEGER, f"{function}_by_constant" * by_constant) or _row(_INTEGER, function)
        cost = Instructions(*_INTEGER[row]) if row else Instructions(logic=1)
        return total_of([(cost, 2)]) if dtype.size == 8 else cost
    if approximate and dtype is not DType.DOUBLE and (row := _row(_APPROXIMATE, function)):
        return Instructions(*_APPROXIMATE[row])
    row = _row(_FLOATING, function) or "expm1"  # a typical function of the library
    return Instructions(*_FLOATING[row][dtype is DType.DOUBLE])


@cache
def cast_cost(source: DType, target: DType) -> Instructions:
    """For one element of a vector: narrow floats are packed two at a time."""
    if source is target or (source.is_integer and target.is_integer and target.size == 4):
        return Instructions()
    if DType.E2M1 in (source, target):
        return Instructions(1, 3) if source is DType.E2M1 else Instructions(3, 7)
    if DType.DOUBLE in (source, target):
        return Instructions(special=1)
    if source.is_float and target.is_integer:
        return Instructions(logic=target.size < 4, special=1)
    if source.is_integer and target.is_float:
        return (
            Instructions(special=1)
            if source.size == 8
            else Instructions(1, 1)
            if source.size < 4
            else Instructions(logic=1)
        )
    if source.is_float and target.is_float:
        if target.size < 4:
            return Instructions(logic=0.5)
        return Instructions(0.5, 0.5) if source.size == 2 else Instructions(1, 1)
    return Instructions(logic=1)
