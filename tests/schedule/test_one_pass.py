import numpy as np
import pytest

from fusec.ir.ops import Reduce
from fusec.schedule import one_pass_candidates
from tests.schedule.scheduling import assert_same_values, read, refusal, scheduled

ROWS = "axis=1, keepdims=true"
LOG_SUM = f"m = max(x, {ROWS}); y = sum(exp(x - m), axis=1)"
SQUARES = [
    f"d = x - mean(x, {ROWS}); y = sum(d * d, axis=1)",
    f"d = x - sum(x, {ROWS}) / N; y = sum(pow(d, 2), axis=1)",
    f"c = sum(x, {ROWS}) * (1.0 / N); y = sum((x - c) * (x - c), axis=1)",
]
X = np.random.default_rng(0).normal(size=(4, 9)).astype(np.float32)


def reducers(fusion):
    return [op.reducer for op in fusion.ops() if isinstance(op, Reduce)]


def test_a_maximum_and_its_sum_become_one_reduction():
    assert one_pass_candidates(read(LOG_SUM).fusion) == {"y": "max_and_sum"}
    assert reducers(scheduled(LOG_SUM, "one-pass y")) == ["max_and_sum"]


def test_infinite_rows_stay_nan_and_empty_ones_zero():
    special = X.copy()
    special[0], special[1, 2], special[2, 3] = -np.inf, np.inf, -np.inf
    for x in (X, special, X[:, :0]):
        assert_same_values(LOG_SUM, "one-pass y", x)


@pytest.mark.parametrize("math", SQUARES)
def test_squared_deviations_become_a_welford(math):
    assert reducers(scheduled(math, "one-pass y")) == ["welford"]
    assert_same_values(math, "one-pass y", X)


def test_the_welford_gives_the_mean_too_but_a_sum_that_is_wanted_stays():
    math = "s = sum(x, axis=1); d = x - s[:, None] / N; y = sum(d * d, axis=1)"
    assert reducers(scheduled(math, "one-pass y", outputs="y; d")) == ["welford"]
    assert sorted(reducers(scheduled(math, "one-pass y", outputs="y; s"))) == ["add", "welford"]


def test_two_variances_may_share_a_mean():
    math = f"d = x - mean(x, {ROWS}); a = sum(d * d, axis=1); b = sum(d * d, axis=1);"
    math += "y = a + b + max(d, axis=1)"
    assert_same_values(math, "one-pass a; one-pass b", X)


@pytest.mark.parametrize(
    "math",
    [
        "y = sum(exp(x - max(x, axis=0, keepdims=true)), axis=1)",
        f"y = sum(exp(x - max(-x, {ROWS})), axis=1)",
        f"y = sum(exp(x - min(x, {ROWS})), axis=1)",
        f"y = sum(exp(x - cast(max(x, {ROWS}), half)), axis=1)",
        f"m = max(x, {ROWS}); y = sum(exp(x - m) * (x - m), axis=1)",
        f"y = sum(x / exp(x - max(x, {ROWS})), axis=1)",
        f"d = where(x > 0, x - mean(x, {ROWS}), 1.0); y = sum(d * d, axis=1)",
        f"d = x - mean(x, {ROWS}); y = sum(where(x > 0, d, 0.0) * where(x < 1, d, 0.0), axis=1)",
        f"d = x - mean(x, {ROWS}); y = sum(d * d * x, axis=1)",
        f"d = x - mean(x, {ROWS}); y = sum(d * x, axis=1)",
    ],
)
def test_what_only_looks_alike_is_refused(math):
    assert one_pass_candidates(read(math).fusion) == {}
    assert "applies to no tensor here" in refusal(math, "one-pass y").message


@pytest.mark.parametrize(("dtype", "is_mean"), [("float", True), ("double", False)])
def test_a_reciprocal_must_be_as_precise_as_the_math(dtype, is_mean):
    math = "d = x - sum(x, axis=1, keepdims=true) * 0.33333334; y = sum(d * d, axis=1)"
    fusion = scheduled(math, "one-pass y", inputs=f"x: {dtype}[M, 3]")
    assert ("add" not in reducers(fusion)) == is_mean


def test_weighted_sums_share_their_maximum():
    math = f"""e = exp(x - max(x, {ROWS})); a = sum(x * e, axis=1); s = sum(e, axis=1);
        b = sum(e * x * x / 3, axis=1); y = (a + b) / s"""
    steps = "one-pass a; one-pass s; one-pass b"
    assert reducers(scheduled(math, steps)) == ["max_and_sum"]
    special = X.copy()
    special[0], special[1, 2], special[2, 3] = -np.inf, np.inf, -np.inf
    for x in (X, special, X[:, :0]):
        assert_same_values(math, steps, x)


MASKED = f"k = x > 0; c = sum(where(k, x, 0.0), {ROWS}) / sum(k, {ROWS})"


@pytest.mark.parametrize(
    "math",
    [
        f"{MASKED}; d = where(k, x - c, 0.0); y = sum(d * d, axis=1)",
        f"{MASKED}; y = sum(where(k, 0.0, pow(x - c, 2)), axis=1)",
        f"{MASKED}; d = (x - c) * k; y = sum(d * d, axis=1)",
        f"d = x - sum(x, {ROWS}) / M; y = sum(d * d, axis=1)",
        f"d = x - sum(x, {ROWS}) * (1 / N); y = sum(d * d, axis=1)",
    ],
)
def test_masked_squares_around_any_centre_wait_for_nothing(math):
    fusion = scheduled(math, "one-pass y")
    before = fusion.upstream(["y.var"])
    assert [name for name in before if isinstance(fusion.definitions.get(name), Reduce)] == [
        "y.avg",
        "y.var",
        "y.count",
    ]
    special = X.copy()
    special[0], special[1, 2] = -1, np.nan
    for x in (X, special, X[:, :0]):
        assert_same_values(math, "one-pass y", x)
