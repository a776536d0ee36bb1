"""The meanings that the evaluator, the simulator and the CUDA helpers must share."""

import math

import numpy as np
import pytest

from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.reference.numerics import apply, convert
from fusec.reference.philox import draw, philox

LEAST = -(2**31)
inf, nan = math.inf, math.nan


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def applied(function, *operands, dtype=DType.DOUBLE):
    return apply(function, [np.array(each, dtype.numpy) for each in operands], dtype)


@pytest.mark.parametrize(
    ("function", "left", "right", "wanted"),
    [
        ("div", [7, -7, 7, 5, LEAST], [2, 2, -2, 0, -1], [3, -3, -3, 0, LEAST]),
        ("mod", [7, -7, 7, 5, LEAST], [2, 2, -2, 0, -1], [1, -1, 1, 0, 0]),
        ("remainder", [-7, 7, 5, LEAST], [2, -2, 0, -1], [1, -1, 0, 0]),
        ("ceilDiv", [7, -7, 5], [2, 2, 0], [4, -3, 0]),
        ("lshift", [1, 1, 1, -1], [31, 32, -1, 1], [LEAST, 0, 0, -2]),
        ("rshift", [-8, -8, 8, 8, -8], [1, 32, 32, -1, -1], [-4, -1, 0, 0, -1]),
        ("pow", [2, 2, 1, -1, -1, 0, 2], [3, -1, -5, -3, -2, 0, 31], [8, 0, 1, -1, 1, 1, LEAST]),
        ("gcd", [-4, 0], [6, -3], [2, 3]),
        ("sub", [LEAST], [1], [2**31 - 1]),
    ],
)
def test_integer_edges(function, left, right, wanted):
    assert applied(function, left, right, dtype=DType.INT).tolist() == wanted


@pytest.mark.parametrize(
    ("function", "operands", "wanted"),
    [
        ("max", ([1, nan], [nan, 2]), [nan, nan]),
        ("fmin", ([1, nan], [nan, 2]), [1, 2]),
        ("relu", ([-1, nan],), [0, nan]),
        ("clamp", ([nan, 0, 9], 3, 2), [nan, 2, 2]),
        ("threshold", ([1, 2, nan], 1, 7), [7, 2, nan]),
        ("nearbyint", ([0.5, 1.5, -2.5],), [0, 2, -2]),
        ("frac", ([-1.25],), [-0.25]),
        ("sigmoid", ([-1000, 0, 1000],), [0, 0.5, 1]),
        ("lgamma", ([0, -3, 1, inf, -inf, nan, 1e308],), [inf, inf, 0, inf, inf, nan, inf]),
        ("erfinv", ([-1, 0, 1, 2, nan],), [-inf, 0, inf, nan, nan]),
        ("erfcinv", ([0, 1, 2, -1, 3],), [inf, 0, -inf, nan, nan]),
    ],
)
def test_floating_edges(function, operands, wanted):
    np.testing.assert_array_equal(applied(function, *operands), wanted)


def test_the_inverse_error_functions_are_accurate_near_both_ends():
    x = np.array([1e-300, -1e-17, 1e-9, 0.3, -0.6, 1.5])
    np.testing.assert_allclose(applied("erfinv", applied("erf", x)), x, rtol=1e-14)
    x = np.array([-1.5, 0.2, 3, 10, 26])
    np.testing.assert_allclose(applied("erfcinv", applied("erfc", x)), x, rtol=1e-14)


@pytest.mark.parametrize("row", FUNCTIONS.values(), ids=FUNCTIONS)
def test_every_function_keeps_shape_and_type(row):
    integer = row.rule is TypeRule.INTEGER
    dtype = DType.INT if integer else DType.FLOAT
    for shape in ((), (0,), (2, 3)):
        found = applied(row.name, *[np.ones(shape)] * row.arity, dtype=dtype)
        logical = row.rule in (TypeRule.PREDICATE, TypeRule.LOGICAL)
        assert (found.shape, found.dtype) == (shape, "bool" if logical else dtype.numpy)


@pytest.mark.parametrize(
    ("dtype", "given", "wanted"),
    [
        (DType.E4M3, [1e9, -inf, nan, 17, 19, 2**-10], [448, -448, nan, 16, 20, 0]),
        (DType.E5M2, [1e9, inf, nan, 9], [57344, 57344, nan, 8]),
        (DType.BFLOAT16, [1 + 2**-8, 1 + 2**-8 + 2**-40, 1e300, nan], [1, 1 + 2**-7, inf, nan]),
        (DType.HALF, [1 + 2**-11 + 2**-40, -(1 + 3 * 2**-11 - 2**-40)], [1 + 2**-10, -1 - 2**-10]),
        (DType.INT, [-1.9, 1.9], [-1, 1]),
        (DType.BOOL, [0, 0.1, nan], [0, 1, 1]),
    ],
)
def test_casts_round_once(dtype, given, wanted):
    np.testing.assert_array_equal(convert(given, dtype).astype(float), wanted)
    np.testing.assert_array_equal(convert(given[0], dtype).astype(float), wanted[0])


def test_philox_gives_the_published_answers():
    assert philox(0, 0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox(-1, -1, -1) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    digits_of_pi = philox(0x299F31D0A4093822, 0x85A308D3243F6A88, 0x0370734413198A2E)
    assert digits_of_pi == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


def test_words_become_random_numbers():
    zero, positions = np.array(0), np.arange(40_000)
    assert draw("uniform", zero, zero, positions, DType.FLOAT)[1] == 0xE169C5 / 2**24
    assert (
        draw("uniform", zero, zero, positions, DType.DOUBLE)[1]
        == (0xBC57AC4C9B00DBD8 >> 11) / 2**53
    )
    normal = draw("normal", zero, zero, positions, DType.FLOAT)
    assert normal.dtype == np.float32
    assert abs(normal.mean()) < 0.02 and abs(normal.std() - 1) < 0.02


def test_the_gcd_of_bools_is_that_of_0_and_1():
    left, right = np.array([False, False, True, True]), np.array([False, True, False, True])
    assert apply("gcd", [left, right], DType.BOOL).tolist() == [0, 1, 1, 1]
