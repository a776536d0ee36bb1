"""`fusec.compile` on the simulator, and the parts of its GPU path that need no GPU."""

import struct

import numpy as np
import pytest

import fusec
from fusec.runtime.launches import pack_divisor
from fusec.runtime.timing import Limits, Traffic, traffic_of
from tests.cuda.fusions import ACCUMULATE, MODELS, SCALED_NORM, compiled, scaled_norm

X = np.random.default_rng(0).normal(size=(5, 12)).astype(np.float32)
W = X[0].copy()


@pytest.fixture(scope="module")
def kernel():
    return fusec.compile(SCALED_NORM, bind={"N": 12}, device="sim")


def test_inputs_by_position_or_name_in_any_layout(kernel):
    for results in (kernel(X, W, 0.5), kernel(np.asfortranarray(X), eps=0.5, w=W)):
        for got, wanted in zip(results, scaled_norm(X, W, 0.5), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-4, 1e-5)


def test_out_and_in_place_outputs_are_the_callers_arrays(kernel):
    y = np.empty_like(X)
    assert kernel(X, W, 0.5, out=(y, None))[0] is y
    np.testing.assert_allclose(y, scaled_norm(X, W, 0.5)[0], 1e-4)
    total = np.ones_like(X)
    assert fusec.compile(ACCUMULATE, device="sim")(total, X, 2)[0] is total
    np.testing.assert_array_equal(total, 1 + 2 * X)


def test_a_file_names_its_launcher():
    kernel = fusec.compile(MODELS / "row_sum.fir", device="sim")
    assert "cudaError_t row_sum(" in kernel.source and "cudaError_t row_sum(" in kernel.header
    assert kernel(np.ones((2, 3), np.float32))[0].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ((X, W), {}, "no value is given for eps"),
        ((X, W, 1, 1), {}, "4 inputs are too many"),
        ((X, W), {"x": X}, "both by position and by name"),
        ((X, W), {"epsilon": 1}, "epsilon names no input; the inputs are: x, w, eps"),
        ((X.astype(float), W, 1), {}, "x is declared as float, but its array is float64"),
        ((X[:, :7], W, 1), {}, "axis 1 of x .* has 7 there"),
        ((X.tolist(), W, 1), {}, "x must be a NumPy array"),
        ((X, W, 1), {"out": (X, None)}, "y is written, so it cannot overlap x"),
        ((X, W, 1), {"out": X}, "out has 1 arrays"),
        ((X, W, 1), {"out": (W.copy(), None)}, r"array of shape \[5, 12\]"),
    ],
)
def test_bad_calls_are_refused(kernel, inputs, named, message):
    with pytest.raises(fusec.Refusal, match=message):
        kernel(*inputs, **named)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bind": {"K": 1}}, "K, which is no size; the sizes are: M, N"),
        ({"hints": {"M": -1}}, "a whole number from 0"),
        ({"device": "cpu"}, 'must be "cuda" or "sim"'),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fusec.Refusal, match=message):
        fusec.compile(SCALED_NORM, **{"device": "sim", **options})


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 641, 4099, 2**30, 2**30 + 1, 2**31 - 1])
def test_a_magic_number_divides_every_31_bit_integer(divisor):
    _, magic, shift = struct.unpack("III", pack_divisor(divisor))
    top = (2**31 - 1) // divisor * divisor  # the error is greatest just below the last multiple
    for x in (0, divisor - 1, divisor, top - 1, top, 2**31 - 1):
        assert 2 * x * magic >> 32 + shift == x // divisor


def test_traffic_counts_only_the_rows_that_are_gathered_or_scattered():
    sizes = {"T": 3, "H": 4, "G": 2, "D": 8, "P": 100, "S": 1000}
    program = compiled((MODELS / "rope_kv_cache.fir").read_text(), **sizes)
    heads = 2 * 3 * (4 + 2 + 2) * 16
    assert traffic_of(program, {}) == (heads + 4 * 3 * 16 + 2 * 8 * 3, heads)
    assert Limits(copy=10, read=20).floor(Traffic(read=30, written=10)) == 3
