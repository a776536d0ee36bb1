"""The elementwise functions. Adding one is adding a row."""

from typing import NamedTuple

from fusec.ir.enums import Word


class TypeRule(Word):
    FLOATING = "floating"  # integers become float
    ARITHMETIC = "arithmetic"  # the promoted type
    INTEGER = "integer"  # the promoted type, which may not be floating
    PREDICATE = "predicate"  # looks at the promoted type, gives bool
    LOGICAL = "logical"  # bool to bool
    SELECT = "select"  # a bool, then the promoted type of the rest
    CONVERT = "convert"  # the result's type is given


class Function(NamedTuple):
    name: str
    arity: int
    rule: TypeRule
    numpy: str  # a function of NumPy, unless reference/ defines one of this name
    cuda: str  # a C++ expression of {0}, {1}, ...; {f} is "f" on floats
    operator: str = ""  # its spelling in a .fir file, if it is not a call
    suffixed: bool = False  # a dump appends "f" when the result is float
    continuous: bool = True  # a small error in an operand stays small
    approximate: str = ""  # a faster C++ expression for floats

    @property
    def is_numeric(self) -> bool:
        """Whether it takes a bool for a number."""
        return self.rule is TypeRule.ARITHMETIC or self.name in ("lshift", "rshift", "gcd")


def _library(name: str, numpy: str = "", continuous: bool = True, fast: str = "") -> Function:
    cuda = name + "{f}({0})"
    return Function(name, 1, TypeRule.FLOATING, numpy or name, cuda, "", True, continuous, fast)


def _infix(name: str, sign: str, rule: TypeRule, numpy: str, cuda: str = "") -> Function:
    spelling = cuda or f"{{0}} {sign} {{1}}"
    return Function(name, 2, rule, numpy, spelling, sign, False, name in ("add", "sub", "mul"))


def _helper(name: str, arity: int, rule: TypeRule, cuda: str, continuous: bool = True) -> Function:
    """A function that the .cu file defines for itself."""
    operands = ", ".join(f"{{{position}}}" for position in range(arity))
    return Function(name, arity, rule, name, f"{cuda}({operands})", continuous=continuous)


ROUNDINGS = ("ceil", "floor", "nearbyint", "trunc")
_FLOATING, _ARITHMETIC, _INTEGER, _PREDICATE, _LOGICAL, _SELECT, _CONVERT = TypeRule

_ROWS = [
    *(_library(name, "arc" + name[1:]) for name in ("acos", "acosh", "asin", "asinh")),
    *(_library(name, "arc" + name[1:]) for name in ("atan", "atanh")),
    *(_library(name) for name in ("cosh", "erfc", "erfinv", "erfcinv", "exp2", "lgamma")),
    *(_library(name) for name in ("rsqrt", "sinh", "tan")),
    *(
        _library(name, fast=f"fast_{name}({{0}})")
        for name in ("cos", "erf", "exp", "expm1", "sin", "sqrt", "tanh")
    ),
    *(_library(name, fast=f"fast_{name}({{0}})") for name in ("log", "log10", "log1p", "log2")),
    *(_library(name, "rint" * (name == "nearbyint"), continuous=False) for name in ROUNDINGS),
    _helper("frac", 1, _FLOATING, "fraction", continuous=False),
    Function("reciprocal", 1, _FLOATING, "reciprocal", "1 / {0}", approximate="fast_div(1, {0})"),
    _helper("sigmoid", 1, _FLOATING, "sigmoid")._replace(approximate="fast_sigmoid({0})"),
    _helper("silu", 1, _FLOATING, "silu")._replace(approximate="{0} * fast_sigmoid({0})"),
    _helper("abs", 1, _ARITHMETIC, "magnitude"),
    _helper("relu", 1, _ARITHMETIC, "relu"),
    Function("neg", 1, _ARITHMETIC, "negative", "-{0}", "-"),
    Function("not", 1, _LOGICAL, "logical_not", "!{0}", "!", continuous=False),
    Function("bitwise_not", 1, _INTEGER, "invert", "bit_not({0})", "~", continuous=False),
    *(
        _helper(name, 1, _PREDICATE, "is_" + name.removeprefix("is"), continuous=False)
        for name in ("isfinite", "isinf", "isnan", "isneginf", "isposinf", "isreal", "signbit")
    ),
    _infix("add", "+", _ARITHMETIC, "add"),
    _infix("sub", "-", _ARITHMETIC, "subtract"),
    _infix("mul", "*", _ARITHMETIC, "multiply"),
    Function("div", 2, _ARITHMETIC, "div", "{0} / {1}", "/", approximate="fast_div({0}, {1})"),
    _infix("mod", "%", _ARITHMETIC, "fmod", "trunc_mod({0}, {1})"),
    _infix("lshift", "<<", _INTEGER, "left_shift", "shift_left({0}, {1})"),
    _infix("rshift", ">>", _INTEGER, "right_shift", "shift_right({0}, {1})"),
    _infix("bitwise_and", "&", _INTEGER, "bitwise_and"),
    _infix("bitwise_or", "|", _INTEGER, "bitwise_or"),
    _infix("bitwise_xor", "^", _INTEGER, "bitwise_xor"),
    _infix("and", "&&", _LOGICAL, "logical_and"),
    _infix("or", "||", _LOGICAL, "logical_or"),
    _infix("eq", "==", _PREDICATE, "equal"),
    _infix("ne", "!=", _PREDICATE, "not_equal"),
    _infix("lt", "<", _PREDICATE, "less"),
    _infix("le", "<=", _PREDICATE, "less_equal"),
    _infix("gt", ">", _PREDICATE, "greater"),
    _infix("ge", ">=", _PREDICATE, "greater_equal"),
    Function("atan2", 2, _FLOATING, "arctan2", "atan2{f}({0}, {1})", "", True, False),
    _helper("fmod", 2, _ARITHMETIC, "trunc_mod", continuous=False)._replace(suffixed=True),
    _helper("remainder", 2, _ARITHMETIC, "floor_mod", continuous=False),
    _helper("pow", 2, _ARITHMETIC, "power")._replace(approximate="fast_pow({0}, {1})"),
    Function("nextafter", 2, _FLOATING, "nextafter", "nextafter{f}({0}, {1})", continuous=False),
    Function("max", 2, _ARITHMETIC, "maximum", "max_or_nan({0}, {1})"),
    Function("min", 2, _ARITHMETIC, "minimum", "min_or_nan({0}, {1})"),
    _helper("fmax", 2, _ARITHMETIC, "max_number"),
    _helper("fmin", 2, _ARITHMETIC, "min_number"),
    _helper("gcd", 2, _INTEGER, "common_divisor", continuous=False),
    _helper("ceilDiv", 2, _ARITHMETIC, "ceil_quotient", continuous=False),
    Function("where", 3, _SELECT, "where", "{0} ? {1} : {2}"),
    _helper("clamp", 3, _ARITHMETIC, "clamp_between"),
    _helper("threshold", 3, _ARITHMETIC, "threshold", continuous=False),
    _helper("lerp", 3, _FLOATING, "interpolate"),
    # The printer and the evaluators spell these from the two types.
    Function("set", 1, _CONVERT, "", ""),
    Function("segmenter_set", 1, _CONVERT, "", ""),
    Function("cast", 1, _CONVERT, "", ""),
    Function("bit_cast", 1, _CONVERT, "", "", continuous=False),
]

FUNCTIONS = {row.name: row for row in _ROWS}

# What only lowering writes.
_INSTRUCTIONS = [
    # `exp`, except that with `approximate` a result below the least normal float may be 0.
    _library("exp", fast="exp_of_nonpositive({0})")._replace(name="exp_of_nonpositive"),
    # See Note [Division by a reciprocal].
    _helper("divisor_scale", 1, _FLOATING, "divisor_scale"),
    _helper("normal_reciprocal", 1, _FLOATING, "normal_reciprocal")._replace(
        numpy="reciprocal", approximate="flushing_reciprocal({0})"
    ),
    _helper("quotient", 3, _FLOATING, "quotient_by_reciprocal"),
    _helper("close_div", 2, _FLOATING, "close_div")._replace(numpy="div"),
    *(_helper(name, 1, _FLOATING, name) for name in ("floor_log2", "ceil_log2")),
    _helper("close_sigmoid", 1, _FLOATING, "close_sigmoid")._replace(numpy="sigmoid"),
    # Of (x, shift, bits, signed, addend): those bits of the integer x, plus addend, as a float.
    Function("bit_field", 5, _CONVERT, "", ""),
    # A cast from float to an 8-bit integer that clamps to its range, and gives 0 for NaN.
    Function("saturate", 1, _CONVERT, "", ""),
]

ALL_FUNCTIONS = FUNCTIONS | {row.name: row for row in _INSTRUCTIONS}
"""What an `Apply` of kernel IR may name, apart from the random ones."""
