"""What types, casts and the elementwise functions mean, for the evaluator and the simulator.

Callers silence NumPy's warnings: overflow wraps, and NaN and infinity are ordinary values.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusec.ir.dtypes import DType
from fusec.ir.elementwise import ALL_FUNCTIONS, FUNCTIONS, TypeRule
from fusec.ir.ops import Constant

Array = NDArray[Any]


@cache
def numpy_type(dtype: DType) -> np.dtype[Any]:
    if dtype.math is not dtype and dtype is not DType.HALF:
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, dtype.numpy)
        return np.dtype(scalar)
    return np.dtype(dtype.numpy)


def convert(value: Any, dtype: DType) -> Array:
    """A cast. It rounds once, to nearest even, and saturates where the type does.

    To float8_e8m0 ties round up, and what is not positive or is too large is NaN.
    """
    array, wanted = np.asarray(value), numpy_type(dtype)
    if array.dtype == wanted:
        return array
    array = portable(array)
    if dtype.math is DType.INT8:
        array = array.astype(np.int8)
    elif dtype.math is not dtype:
        if array.dtype != np.float32:
            array = _rounded_to_odd(array.astype(np.float64))
        if dtype.saturates:
            array = np.asarray(np.clip(array, *dtype.finite_limits))
    return array.astype(wanted)


def portable(array: Array) -> Array:
    """The array, as float32 or 8-bit integers if its type is one that NumPy lacks."""
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.astype({"int4": np.int8, "uint4": np.uint8}.get(array.dtype.name, np.float32))


def to_bytes(flat: Array, dtype: DType) -> Array:
    """A flat array as it lies in a kernel's memory."""
    data = flat.view(np.uint8)
    if dtype.bits == 4:
        halves = np.pad(data & 15, (0, data.size % 2))
        data = halves[0::2] | halves[1::2] << 4
    return data


def from_bytes(data: Array, dtype: DType) -> Array:
    if dtype.bits == 4:
        data = np.stack([data & 15, data >> 4], axis=-1).ravel()
    return data.view(numpy_type(dtype))


def _rounded_to_odd(exact: Array) -> Array:
    """The float from which any narrower type rounds as it would from the double."""
    near = exact.astype(np.float32)
    toward_zero = near.view(np.uint32) - (np.abs(near) > np.abs(exact))
    return np.asarray(toward_zero | (near != exact), np.uint32).view(np.float32)


def constant_value(constant: Constant) -> Array:
    value = constant.value
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return convert(float(value) if constant.dtype.is_float else value % 2**64, constant.dtype)
    return convert(value, constant.dtype)


def _in_double(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: function(np.ravel(x).astype(np.float64)).astype(x.dtype).reshape(x.shape)


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.data), np.float64, x.size)


def _lgamma(x: Array) -> Array:
    infinite = ((x <= 0) & (x == np.floor(x))) | (x > 2.55e305)
    return np.where(infinite, np.inf, _each(math.lgamma, np.where(infinite, 1.0, x)))


def _erfcinv(y: Array) -> Array:
    inside = (y / 2 > 0) & (y < 2)
    x = _each(NormalDist().inv_cdf, np.where(inside, y / 2, 0.5)) / -math.sqrt(2)
    return np.select([inside, y == 2, (y >= 0) & (y < 1)], [x + 0.0, -np.inf, np.inf], np.nan)


def _erfinv(y: Array) -> Array:
    x = np.copysign(_erfcinv(1 - np.abs(y)), y)
    # 1 - y drops the low digits of a small y; one step of Newton's method restores them.
    step = (_each(math.erf, x) - y) * np.exp(x * x) * (math.sqrt(math.pi) / 2)
    return np.where(np.abs(y) < 0.5, x - step, x)


def _div(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _ceil_div(a: Array, b: Array) -> Any:
    if a.dtype.kind == "b":
        return a & b
    return np.ceil(a / b) if a.dtype.kind == "f" else _div(a + b - 1, b)


def _pow(a: Array, b: Array) -> Any:
    if a.dtype.kind != "i":
        return np.power(a, b)
    return np.where((b >= 0) | (np.abs(a) == 1), np.power(a, np.where(b < 0, b & 1, b)), 0)


def _lerp(start: Array, end: Array, weight: Array) -> Any:
    """From the nearer end, so that weights 0 and 1 give the ends exactly."""
    span = end - start
    return np.where(weight < 0.5, start + weight * span, end - span * (1 - weight))


def _divisor_scale(d: Array) -> Array:
    size = np.abs(d)
    return np.select([size < 2.0**-126, size > 2.0**126], [2.0**24, 0.25], 1).astype(d.dtype)


def _quotient(a: Array, d: Array, reciprocal: Array) -> Array:
    """A product of two floats is exact in a double, which so stands for a fused multiply-add."""
    near = a * reciprocal
    rest = (a - near.astype(np.float64) * d).astype(a.dtype)
    exact = _rounded_to_odd_double(near, rest.astype(np.float64) * reciprocal).astype(a.dtype)
    return np.where(np.abs(exact) > 0, exact, near)


def _rounded_to_odd_double(large: Array, small: Array) -> Array:
    """Their sum, as a double that rounds to a float as the exact sum would."""
    total = np.asarray(large + small)
    lost = small - (total - large)
    inexact_and_even = (np.abs(lost) > 0) & (total.view(np.uint64) % 2 == 0)
    return np.where(inexact_and_even, np.nextafter(total, lost * np.inf), total)


_OWN: dict[str, Callable[..., Any]] = {
    "erf": _in_double(lambda x: _each(math.erf, x)),
    "erfc": _in_double(lambda x: _each(math.erfc, x)),
    "erfinv": _in_double(_erfinv),
    "erfcinv": _in_double(_erfcinv),
    "lgamma": _in_double(_lgamma),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "frac": lambda x: x - np.trunc(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "div": _div,
    "ceilDiv": _ceil_div,
    "pow": _pow,
    "clamp": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "threshold": lambda x, limit, value: np.where(x <= limit, value, x),
    "lerp": _lerp,
    "divisor_scale": _divisor_scale,
    "quotient": _quotient,
    "floor_log2": _in_double(lambda x: np.floor(np.log2(x))),
    "ceil_log2": _in_double(lambda x: np.ceil(np.log2(x))),
}


def apply(function: str, operands: Sequence[Array], dtype: DType) -> Array:
    """A row of `FUNCTIONS`, in its operands' type. Only casts look at `dtype`, the result's."""
    row, first = ALL_FUNCTIONS[function], operands[0]
    if function == "bit_cast":
        return first.view(np.uint8) != 0 if dtype is DType.BOOL else first.view(numpy_type(dtype))
    if function == "bit_field":
        shift, bits, signed, addend = map(int, operands[1:])
        field = portable(first).astype(np.int64) >> shift & (1 << bits) - 1
        sign = signed << bits - 1
        return convert((field ^ sign) - sign + addend, dtype)
    if function == "saturate":
        return convert(np.clip(np.nan_to_num(first), *dtype.limits), dtype)
    if row.rule is TypeRule.CONVERT:
        return convert(first, dtype)
    if function != "where" and first.dtype.type.__name__ in ("int4", "uint4"):
        operands = [operand.astype(np.int8) for operand in operands]
    elif first.dtype.kind == "b" and row.is_numeric:
        operands = [operand.astype(np.int32) for operand in operands]  # as C++ does
    return np.asarray((_OWN.get(row.numpy) or getattr(np, row.numpy))(*operands))


def combiner(reducer: str) -> np.ufunc:
    """The function of a reducer of one result, or of a scatter's accumulation."""
    function: np.ufunc = getattr(np, FUNCTIONS[reducer].numpy)
    return function
