"""Ops that make tensors: constants, ranges and random numbers."""

from typing import Any

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand
from fusec.torch.nodes import aten, prims
from fusec.torch.table.rows import Context, row, wrapped

_INTEGERS = (
    aten.randint.default,
    aten.randint.low,
    aten.randint_like.default,
    aten.randint_like.low_dtype,
)
RANDOM = {
    aten.rand.default,
    aten.rand_like.default,
    aten.randn.default,
    *_INTEGERS,
    aten.randn_like.default,
    aten.uniform.default,
    aten.bernoulli.p,
    aten.normal_functional.default,
}
"""The backend gives each such node a `seed` in its meta: a 0-d tensor's node, and an offset."""


@row(aten.scalar_tensor, prims.scalar_tensor)
def _constant(c: Context, value: Any, *_: Any) -> str:
    if isinstance(value, int) and c.dtype.is_integer:
        value = wrapped(value, c.dtype)
    return c.builder.full(c.shape, value, c.dtype)


@row(aten.full.default, aten.full_like, prims.full)
def _full(c: Context, _: Any, value: Any, *__: Any) -> str:
    return _constant(c, value)


@row(aten.empty.memory_format, aten.empty_like, aten.empty_permuted)
@row(aten.empty_strided, aten.new_empty_strided, prims.empty_strided, prims.empty_permuted)
def _empty(c: Context, *_: Any) -> str:
    return _constant(c, 0)


@row(aten.arange.start_step)
def _range(c: Context, start: Any, _: Any, step: Any, *__: Any) -> str:
    is_whole = not any(isinstance(each, float | str) for each in (start, step))
    if c.dtype.is_integer and not is_whole:
        raise Refusal("it counts integers in fractions")
    counted = DType.INT64 if is_whole else DType.DOUBLE
    return c.builder.iota(c.shape[0], start, step, c.dtype if c.dtype.is_integer else counted)


@row(prims.iota)
def _iota(c: Context, _: Any, start: Any, step: Any, *__: Any) -> str:
    return _range(c, start, None, step)


def _state(c: Context) -> tuple[str, str, DType]:
    seed, offset = c.node.meta["seed"]
    return c.values[seed], c.number(offset), c.dtype.math


def _below_one(c: Context) -> Operand:
    drawn = c.builder.rand(c.shape, *_state(c))
    if c.dtype is c.dtype.math:
        return drawn
    rounded = c.builder.cast(drawn, c.dtype)
    return c.apply("where", c.apply("lt", rounded, 1), rounded, 0)


@row(aten.rand.default, aten.rand_like.default)
def _rand(c: Context, *_: Any) -> Operand:
    return _below_one(c)


@row(aten.randn.default, aten.randn_like.default)
def _randn(c: Context, *_: Any) -> Operand:
    return c.builder.randn(c.shape, *_state(c))


@row(*_INTEGERS)
def _randint(c: Context, *given: Any) -> Operand:
    named = dict(zip((each.name for each in c.node.target._schema.arguments), given, strict=True))
    low = named.get("low", 0)
    if not all(isinstance(n, int) for n in (low, named["high"])) or named["high"] - low > 1 << 32:
        raise Refusal("its range is symbolic, or too wide")
    drawn = c.builder.rand(c.shape, *_state(c)[:2], DType.DOUBLE)
    scaled = c.apply("mul", drawn, float(named["high"] - low))
    return c.apply("add", c.builder.cast(scaled, DType.INT64), low)


@row(aten.uniform.default)
def _uniform(c: Context, _: Any, low: Any, high: Any, generator: Any) -> Operand:
    if generator is not None:
        raise Refusal("it has a generator of its own")
    return c.apply("add", c.apply("mul", _below_one(c), c.apply("sub", high, low)), low)


@row(aten.bernoulli.p)
def _bernoulli(c: Context, _: Any, odds: Any, generator: Any) -> Operand:
    if generator is not None:
        raise Refusal("it has a generator of its own")
    return c.apply("lt", c.builder.rand(c.shape, *_state(c)[:2]), odds)


@row(aten.normal_functional.default)
def _normal(c: Context, _: Any, mean: Any, deviation: Any, generator: Any) -> Operand:
    if generator is not None:
        raise Refusal("it has a generator of its own")
    return c.apply("add", c.apply("mul", _randn(c), deviation), mean)
