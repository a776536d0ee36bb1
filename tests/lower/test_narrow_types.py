"""The 4-bit and exponent-only types: rounded as ml_dtypes rounds, and two to a byte."""

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.lower.kernel_ir import Apply
from fusec.reference.evaluate import evaluate
from fusec.reference.numerics import convert, from_bytes, numpy_type, portable, to_bytes
from fusec.runtime.libraries import View
from fusec.runtime.paired import as_bytes, as_elements
from fusec.simulator.simulate import simulate
from tests.host.runner import run_on_host, why_not
from tests.lower.lowered import checked, compiled, nodes, text_of

TYPES = ["float4_e2m1", "float8_e8m0", "int4", "uint4"]
VECTORS = "recompute; split y,0,{}; split y,0,32; par y 0:BIDx 1:TIDx 2:Vectorize"


def check_rounding(run, name, lanes):
    """Every tie and its neighbours, out to memory and back through a shifted read."""
    dtype = DTYPE_NAMES[name]
    if dtype.is_float:
        ties = np.float32([*np.arange(0, 8, 0.25), *1.5 * 2.0 ** np.arange(-128, 128), 2.0**-127])
        near = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
        x = np.concatenate([near, -near, np.float32([np.inf, -np.inf, np.nan, 3e38, 1e-45])])
    else:
        x = np.resize(np.arange(dtype.limits[0], dtype.limits[1] + 1, 0.25, np.float32), 1001)
    steps = VECTORS.format(lanes)
    with np.errstate(all="ignore"):
        expected = x.astype(numpy_type(dtype)).astype(np.float32)
        program = compiled(text_of("x: float[N]", f"y: {name}", "y = set(x)", steps), N=x.size)
        stored = run(program, {"x": x}, {})["y"]
        np.testing.assert_array_equal(stored.astype(np.float32), expected)
        text = text_of(f"x: {name}[N]", "y", "y = cast(x[3:], float)", steps)
        back = run(compiled(text, N=x.size), {"x": stored}, {})["y"]
        np.testing.assert_array_equal(back, expected[3:])


@pytest.mark.parametrize("name", TYPES)
def test_casts_round_as_ml_dtypes_does(name):
    check_rounding(simulate, name, 32)


@pytest.mark.skipif(bool(why_not()), reason=why_not() or "")
@pytest.mark.parametrize("name", TYPES[:2])
def test_the_generated_casts_do_too(name):
    check_rounding(run_on_host, name, 16)


def test_the_low_half_of_a_byte_comes_first():
    values = convert([1, -2, 7], DType.INT4)
    assert to_bytes(values, DType.INT4).tolist() == [0xE1, 0x07]
    assert portable(from_bytes(np.uint8([0xE1]), DType.INT4)).tolist() == [1, -2]


def test_four_bit_integers_compute_as_int8():
    program = compiled(text_of("x: uint4[N]", "y", "y = x - 8", ""), N=16)
    y = simulate(program, {"x": convert(np.arange(16), DType.UINT4)}, {})["y"]
    assert y.dtype == np.int8 and y.tolist() == list(range(-8, 8))


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("bound", [False, True])
@pytest.mark.parametrize(
    "math", ["y = permute(x, [1, 0])", "y = max(x, axis=0)", "y = sum(x * 0.5, axis=1)"]
)
def test_they_are_scheduled_like_any_type(name, math, bound):
    checked(text_of(f"x: {name}[M, N]", "y", math, ""), bound, {"M": 37, "N": 96})


def test_a_caller_gives_bytes():
    (x,) = compiled(text_of("x: int4[M, N]", "y", "y = x + 1", "")).inputs
    assert as_elements(x, View("uint8", (3, 4), (8, 1), 0)) == View("int4", (3, 8), (16, 1), 0)
    assert as_bytes(x, (3, 8), (16, 1)) == ((3, 4), (8, 1))
    with pytest.raises(Refusal, match="two to a byte along axis 1"):
        as_elements(x, View("int8", (3, 8), (8, 1), 0))
    with pytest.raises(Refusal, match="must be even"):
        as_bytes(x, (3, 7), (7, 1))


FIELDS = [
    ("uint4", "y = cast(x - 8, float)"),
    ("int8", "y = cast(x >> 4, float) + 1.0"),
    ("int", "y = cast((x >> 27) & 31, float)"),
    ("int16", "y = cast(x, float)"),
    ("uint8", "y = cast(reshape(stack([x & 15, x >> 4], axis=1), [2 * N]), float) - 8.0"),
    ("uint8", "y = cast(cast(cast(x & 15, bfloat16) - 8.0, bfloat16), float)"),
]


@pytest.mark.parametrize(("dtype", "math"), FIELDS)
def test_bit_fields_become_floats_directly(dtype, math):
    assert {each.function for each in nodes(unpacked(dtype, math), Apply)} - {"where"} == {
        "bit_field"
    }


@pytest.mark.parametrize(
    "math",
    [
        "y = cast(cast(cast(x, bfloat16) + 200.0, bfloat16), float)",
        "y = cast(x - 8, float)",
        "y = cast(x & 5, float) + 0.5",
    ],
)
def test_what_wraps_or_is_no_field_is_computed_as_written(math):
    unpacked("uint8", math)


def unpacked(dtype, math, run=simulate):
    """The program, once it is found right on all of the type's range."""
    program = compiled(text_of(f"x: {dtype}[N]", "y", math, VECTORS.format(16)), N=512)
    low, high = DTYPE_NAMES[dtype].limits
    inputs = {"x": convert(np.linspace(low, high, 512).round(), DTYPE_NAMES[dtype])}
    expected = evaluate(program.fusion, inputs, {"N": 512})["y"]
    np.testing.assert_array_equal(run(program, inputs, {})["y"], expected)
    return program
