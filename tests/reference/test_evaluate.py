"""The evaluator, against the same math written directly in NumPy."""

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.fusion import StepText
from fusec.reference.evaluate import check_indices, evaluate
from fusec.schedule import apply_steps
from tests.reference.fir import fusion_of

x = np.random.default_rng(0).standard_normal((3, 10)).astype(np.float32)
i = np.array([[2, 0, 2], [1, 9, 4]])
INPUTS, SIZES = {"x": x, "i": i}, {"M": 3, "N": 10}


def evaluated(math, steps="", wide=False, **inputs):
    fusion = fusion_of("x: float[M, N]; i: int64[2, 3]", math)
    lines = [line.split() for line in steps.split(";") if line]
    fusion = apply_steps(fusion, [StepText(name, tuple(rest.split(","))) for name, rest in lines])
    inputs = INPUTS | inputs
    return evaluate(fusion, inputs, dict(zip("MN", inputs["x"].shape, strict=True)), wide)["y"]


def scattered(mask=True):
    y = x.copy()
    np.add.at(y, (np.arange(2)[:, None], i), x[:2, :3] * mask)
    return y


CASES = {
    "x * N + sum(x, axis=0)": x * 10 + x.sum(0),
    "reshape(permute(x, [1, 0]), [2, -1, M])": x.T.reshape(2, 5, 3),
    "reshape(expand(x[:, None], [M, 2, N]), [2 * M, N])": x.repeat(2, 0),
    "x[1:, None, 1::4] + x[-1, 2]": x[1:, None, 1::4] + x[-1, 2],
    "x[:, ::-1]": x[:, ::-1],
    "pad(x, [[1, 0], [-2, 3]], value=7)": np.pad(x[:, 2:], [(1, 0), (0, 3)], constant_values=7),
    "pad(x, [[0, 0], [-12, 5]], value=7)": np.full((3, 3), 7),
    "cat([x[:, 6:], x[:, :0], -x], axis=1)": np.hstack([x[:, 6:], -x]),
    "var(x, axis=1, correction=1)": x.var(1, ddof=1),
    "prod(x, axis=0) + min(x)": x.prod(0) + x.min(),
    "argmax(x)": x.argmax(),
    "argmin(where(x > 1, nan, x), axis=1)": np.where(x > 1, np.nan, x).argmin(1),
    "argmax(x > 0, axis=1)": (x > 0).argmax(1),
    "all(x > -1, axis=0)": (x > -1).all(0),
    "cumsum(x, axis=1)": x.cumsum(1),
    "iota(M, 5, -3) + eye(M)": np.array([5, 2, -1]) + np.eye(3),
    "index_select(x, i, axis=1)": x[:, i],
    "gather(x, i, axis=1)": np.take_along_axis(x[:2], i, 1),
    "scatter(x, i, x, axis=1, accumulate=true)": scattered(),
    "scatter(x, i * 9 * (i > 4) + i, x, axis=1, accumulate=true, mask=i <= 4)": scattered(i <= 4),
}


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("math", CASES)
def test_each_op(math, wide):
    found = evaluated(f"y = {math}", wide=wide)
    assert found.shape == np.shape(CASES[math])
    np.testing.assert_allclose(found, CASES[math], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "steps",
    [
        "split t,1,4; rfactor t,1",
        "split t,1,3,outer; rfactor t,2",
        "split t,1,4; swizzle t,1; rfactor t,1",
        "align t,0,4; split t,1,4; rfactor t,1",
    ],
)
@pytest.mark.parametrize(
    ("math", "wanted"),
    [
        ("max(x - 9, axis=1)", (x - 9).max(1)),
        ("prod(x, axis=1)", x.prod(1)),
        ("argmin(x + 9, axis=1)", x.argmin(1)),
    ],
)
def test_an_rfactor_pads_with_the_identity(math, wanted, steps):
    np.testing.assert_allclose(evaluated(f"t = {math}; y = t * 1", steps), wanted, rtol=1e-5)


def test_one_pass_max_and_sum_is_safe_on_minus_infinity():
    masked = np.where(np.arange(10) < 4, -np.inf, x).astype(np.float32)
    math = "e = exp(x - max(x, axis=1, keepdims=true)); s = sum(e, axis=1); y = e / s[:, None]"
    found = evaluated(math, "one-pass s", x=masked)
    np.testing.assert_allclose(found, np.exp(masked) / np.exp(masked).sum(1)[:, None], rtol=1e-5)


def test_empty_tensors():
    empty = np.zeros((3, 0), np.float32)
    assert evaluated("y = sum(x, axis=1) + prod(x, axis=1)", x=empty).tolist() == [1, 1, 1]
    assert evaluated("y = max(x)", x=empty) == -np.inf
    assert evaluated("y = pad(x, [[0, 0], [1, 0]], value=2)", x=empty).tolist() == [[2]] * 3


def test_wide_keeps_digits_but_honours_casts():
    assert (evaluated("y = x + 1e9 - 1e9") == 0).all()
    np.testing.assert_allclose(evaluated("y = x + 1e9 - 1e9", wide=True), x, atol=1e-6)
    assert (evaluated("y = cast(x, half) * 1", wide=True) == x.astype(np.float16)).all()
    assert (evaluated("y = nextafter(x, inf)", wide=True) == np.nextafter(x, np.inf)).all()
    assert (evaluated("y = bit_cast(x, int)", wide=True) == x.view(np.int32)).all()


@pytest.mark.parametrize("run", [evaluate, check_indices])
@pytest.mark.parametrize(
    ("math", "message"),
    [
        ("index_select(x, i, axis=0)", r"lookup y: i\[1, 1\] is 9, but axis 0 of x has size 3"),
        (
            "gather(x, i - 1, axis=1)",
            r"gather y: at place \[0, 1\] of the index, it lies outside x",
        ),
        ("scatter(x, i + 1, 0, axis=1)", r"scatter y: at place \[1, 1\] of the index"),
    ],
)
def test_an_index_out_of_range_is_refused(run, math, message):
    with pytest.raises(Refusal, match=message):
        run(fusion_of("x: float[M, N]; i: int64[2, 3]", f"y = {math}"), INPUTS, SIZES)


def test_checking_indices_does_not_need_the_table():
    fusion = fusion_of("x: float[M, N]; i: int64[2, 3]", "y = gather(exp(x), i, axis=1)")
    assert check_indices(fusion, {"i": i}, SIZES) is None


def test_an_array_that_memory_cannot_hold_is_refused():
    with pytest.raises(Refusal, match="too large"):
        evaluated("y = sum(iota(N * 1000000000000))")


@pytest.mark.parametrize(("end", "expected"), [(0, 0), (2, np.nan)])
def test_an_infinite_factor_meets_each_term_of_a_sum(end, expected):
    math = f"y = sum(x[:, None, :{end}] * (1 / x[None, :, :1]), axis=2)"
    np.testing.assert_equal(evaluated(math, x=np.float32([[0, 1]] * 2)), np.full((2, 2), expected))


def test_a_matrix_product_needs_no_room_for_all_its_terms():
    fusion = fusion_of("a: float[K, K]", "y = a @ a")
    got = evaluate(fusion, {"a": np.full((1500, 1500), 2, np.float32)}, {"K": 1500})["y"]
    assert (got == 6000).all()


def test_scans_and_sorts():
    row = np.array([2, np.nan, -1, 2, 0], np.float32)

    def of(math, x=row):
        return evaluate(fusion_of("x: float[5]", f"y = {math}"), {"x": x}, {})["y"].tolist()

    assert of("argsort(x, axis=0)") == [2, 4, 0, 3, 1]
    assert of("argsort(x, axis=0, descending=true)") == [1, 0, 3, 4, 2]
    assert of("cummax(x, axis=0, reverse=true)")[2:] == [2, 2, 0]
    plain = np.nan_to_num(row, nan=3)
    assert of("recurrence(x, x + 1, axis=0)", plain) == [3, 13, -13, -23, 1]
    assert of("recurrence(x, x + 1, axis=0, reverse=true)", plain) == [-19, -11, -5, 5, 1]


@pytest.mark.parametrize(
    ("math", "expected"),
    [
        ("index_select(x[0], i, axis=0)", [[3, 0, 0], [0, 10, 0]]),
        ("gather(x[:2], i, axis=1)", [[3, 0, 0], [0, 20, 0]]),
        ("scatter(x[:2, :3], i, 0, axis=1)", [[1, 2, 0], [11, 12, 13]]),
    ],
)
def test_leniently_an_index_out_of_range_reads_zero_or_writes_nothing(math, expected):
    fusion = fusion_of("x: float[M, N]; i: int64[2, 3]", f"y = {math}")
    counted = np.arange(1, 31, dtype=np.float32).reshape(3, 10)
    inputs = {"x": counted, "i": np.array([[2, -1, 10], [2**32, 9, -11]])}
    assert evaluate(fusion, inputs, SIZES, lenient=True)["y"].tolist() == expected
