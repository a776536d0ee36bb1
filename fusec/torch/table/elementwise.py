"""Elementwise ops, with PyTorch's promotion and rounding."""

from functools import partial
from math import inf
from typing import Any

import torch

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand
from fusec.symbolic import Expr
from fusec.torch.nodes import DTYPES, SYMBOLIC, aten, prims, tensors_of, value_of
from fusec.torch.table.rows import Context, row, wrapped

_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or
bitwise_xor ceil cos cosh erf erfc erfinv exp exp2 expm1 floor fmax fmin fmod gcd lerp lgamma log
log10 log1p log2 mul neg reciprocal relu remainder rsqrt sigmoid silu sin sinh sqrt tan tanh trunc
"""
_RENAMED = {
    **dict.fromkeys((aten.maximum, aten.clamp_min, prims.maximum), "max"),
    **dict.fromkeys((aten.minimum, aten.clamp_max, prims.minimum), "min"),
    prims.add: "add",
    prims.sub: "sub",
    aten.round.default: "nearbyint",
    aten.div.Tensor: "div",
    aten.div.Scalar: "div",
    aten.true_divide: "div",
    prims.div: "div",
    **dict.fromkeys((aten.bitwise_left_shift, aten.__lshift__), "lshift"),
    **dict.fromkeys((aten.bitwise_right_shift, aten.__rshift__), "rshift"),
    **dict.fromkeys((aten.__and__, aten.logical_and), "bitwise_and"),
    **dict.fromkeys((aten.__or__, aten.logical_or), "bitwise_or"),
    **dict.fromkeys((aten.__xor__, aten.logical_xor), "bitwise_xor"),
    aten.logical_not: "not",
}


def _promoted(c: Context, *operands: Any, dtype: DType | None = None) -> list[Any]:
    """The operands in the op's type. A number or a 0-d tensor is not rounded to 16 bits."""
    dtype, builder, shape = dtype or c.dtype, c.builder, c.shape
    found = []
    for each in operands:
        if isinstance(each, str) and builder.fusion.is_tensor(each):
            each = builder.cast(c.broadcastable(each, shape), dtype if c.rank(each) else dtype.math)
        elif isinstance(each, int) and dtype.is_float:
            each = float(each)
        elif isinstance(each, int) and dtype.is_integer:
            each = wrapped(each, dtype)
        elif isinstance(each, Expr) and dtype.is_integer and dtype.size < 8:
            each = builder.cast(each, dtype)
        found.append(each)
    return found


def _function(name: str, c: Context, *operands: Any) -> Operand:
    return c.apply(name, *_promoted(c, *operands))


def _test(name: str, c: Context, x: str) -> Operand:
    if c.builder.fusion[x].dtype.is_float:
        return c.apply(name, x)
    return c.apply("lt", x, 0) if name == "signbit" else c.builder.full(c.shape, False, DType.BOOL)


def _comparison(name: str, c: Context, *operands: Any) -> Operand:
    given = [value_of(each) if isinstance(each, torch.fx.Node) else each for each in c.node.args]
    examples = dict(zip(SYMBOLIC, (1, 1.0, True), strict=True))
    common = DTYPES[torch.result_type(*(examples.get(type(each), each) for each in given))]
    promoted = _promoted(c, *operands, dtype=common)
    if common.math is not common:  # here even a number is rounded first
        promoted = [c.builder.cast(each, common) for each in promoted]
    return c.apply(name, *promoted)


def _named(name: str) -> list[Any]:
    """Some decompositions end in PyTorch's primitives, which mean what its ops of that name do."""
    return [getattr(each, name) for each in (aten, prims) if hasattr(each, name)]


for _name in _SAME_NAME.split():
    row(*_named(_name))(partial(_function, _name))
for _op, _name in _RENAMED.items():
    row(_op)(partial(_function, _name))
for _name in ("isinf", "isnan", "signbit"):
    row(*_named(_name))(partial(_test, _name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    row(*_named(_name))(partial(_comparison, _name))


@row(aten._to_copy, prims.convert_element_type)
def _cast(c: Context, x: str, *_: Any) -> Operand:
    source = tensors_of(c.node.args[0])[0]
    if c.node.kwargs.get("pin_memory"):
        raise Refusal("it pins memory")
    if c.dtype.is_float and c.dtype.size == 1 and DTYPES[source.dtype] is not c.dtype:
        return _to_8_bits(c, c.builder.cast(x, DType.FLOAT))
    if c.dtype.is_integer and c.dtype.size < 4 and source.is_floating_point():
        return c.builder.cast(x, DType.INT64)  # from there it wraps, as PyTorch's does
    return x


def _to_8_bits(c: Context, x: Operand) -> Operand:
    """Our casts saturate. What PyTorch's give for too large a number depends on its version."""
    if c.dtype not in (DType.E4M3, DType.E5M2):
        raise Refusal(f"PyTorch rounds to {c.dtype} in its own way")
    builder, kind = c.builder, tensors_of(c.node)[0].dtype
    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        overflow = torch.tensor(1e9, device="cpu").to(kind)
        saturates, bits = overflow.float().isfinite().item(), overflow.view(torch.uint8).item()
    rounded = builder.cast(x, c.dtype)
    if saturates:
        return rounded
    size = c.apply("abs", x)
    too_large = (
        c.apply("gt", size, 464.0) if c.dtype is DType.E4M3 else c.apply("ge", size, 61440.0)
    )
    codes = builder.bit_cast(rounded, DType.UINT8)
    beyond = c.apply("bitwise_or", c.apply("bitwise_and", codes, 0x80), bits)
    return builder.bit_cast(c.apply("where", too_large, beyond, codes), c.dtype)


@row(aten.view.dtype)
def _reinterpret(c: Context, x: str, _: Any) -> Operand:
    if DType.BOOL in (c.dtype, c.builder.fusion[x].dtype):
        raise Refusal("it views bools as bits")
    return c.builder.bit_cast(x, c.dtype)


def _scaled_sum(name: str, c: Context, a: Any, b: Any, alpha: Any) -> Operand:
    a, b, factor = _promoted(c, a, b, alpha)
    if c.dtype is DType.BOOL:
        return c.apply("or", a, c.apply("and", b, factor))
    return c.apply(name, a, b if alpha == 1 else c.apply("mul", b, factor))


row(aten.add)(partial(_scaled_sum, "add"))
row(aten.sub)(partial(_scaled_sum, "sub"))


@row("prims.fma.default")  # Dynamo defines it when it first needs it
def _multiply_add(c: Context, a: Any, b: Any, addend: Any) -> Operand:
    a, b, addend = _promoted(c, a, b, addend)
    return c.apply("add", c.apply("mul", a, b), addend)


@row(aten.floor_divide)
def _floor_divide(c: Context, a: Any, b: Any) -> Operand:
    a, b = _promoted(c, a, b)
    apply = c.apply
    if c.dtype.is_integer and isinstance(b, int) and b > 0 and b.bit_count() == 1:
        return apply("rshift", a, b.bit_length() - 1)
    rest = apply("fmod", a, b)
    below = apply("and", apply("ne", rest, 0), apply("ne", apply("lt", rest, 0), apply("lt", b, 0)))
    if c.dtype.is_integer:
        quotient = apply("div", a, b)
        return apply("where", below, apply("sub", quotient, 1), quotient)
    # As in Python: floor(a / b) is one too large where the quotient rounds up to a whole number.
    quotient = apply("sub", apply("div", apply("sub", a, rest), b), below)
    whole = apply("floor", quotient)
    whole = apply("add", whole, apply("gt", apply("sub", quotient, whole), 0.5))
    return apply("where", apply("eq", b, 0), apply("div", a, b), whole)


@row(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _rounded_divide(c: Context, a: Any, b: Any, mode: str | None) -> Operand:
    if mode == "floor":
        return _floor_divide(c, a, b)
    quotient = _function("div", c, a, b)
    return c.apply("trunc", c.builder.cast(quotient, c.dtype)) if mode else quotient


@row(aten.pow, prims.pow)
def _power(c: Context, x: Any, exponent: Any) -> Operand:
    """PyTorch, too, has exact forms for these exponents."""
    x, y = _promoted(c, x, exponent)
    if c.dtype is DType.BOOL:
        raise Refusal("it raises bools to a power")
    if c.dtype.is_float and y in (0.5, -0.5, -1):
        return c.apply({0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}[y], x)
    if y in (2, 3) or (c.dtype.is_float and y == -2):
        square = c.apply("mul", x, x)
        if y == 2:
            return square
        return c.apply("mul", square, x) if y == 3 else c.apply("reciprocal", square)
    return x if y == 1 else c.apply("pow", x, y)


@row(aten.clamp)
def _clamp(c: Context, x: Any, low: Any, high: Any) -> Any:
    for function, bound in (("max", low), ("min", high)):
        if bound not in (None, -inf if function == "max" else inf):
            x = _function(function, c, x, bound)
    return x


@row(aten.where.self, prims.where)
def _where(c: Context, condition: Any, a: Any, b: Any) -> Operand:
    return c.apply("where", *_promoted(c, condition, dtype=DType.BOOL), *_promoted(c, a, b))


@row(aten.sign, prims.sign)
def _sign(c: Context, x: str) -> Operand:
    if c.dtype is DType.BOOL:
        return x
    above, below = (c.builder.cast(c.apply(test, x, 0), c.dtype) for test in ("gt", "lt"))
    return c.apply("sub", above, below)


@row(aten.hypot)
def _hypotenuse(c: Context, a: Any, b: Any) -> Operand:
    """Squaring the sides themselves could overflow."""
    a, b = (c.apply("abs", each) for each in _promoted(c, a, b))
    long, short = c.apply("max", a, b), c.apply("min", a, b)
    ratio = c.apply("where", c.apply("eq", long, 0), 0, c.apply("div", short, long))
    stretch = c.apply("sqrt", c.apply("add", c.apply("mul", ratio, ratio), 1))
    is_infinite = c.apply("isinf", c.apply("fmax", a, b))
    return c.apply("where", is_infinite, inf, c.apply("mul", long, stretch))


@row(aten.round.decimals)
def _round(c: Context, x: str, decimals: int) -> Operand:
    if not isinstance(decimals, int):
        raise Refusal("the number of decimals is symbolic")
    there, back = ("mul", "div") if decimals >= 0 else ("div", "mul")
    scale = 10.0 ** abs(decimals)
    return c.apply(back, c.apply("nearbyint", c.apply(there, x, scale)), scale)
