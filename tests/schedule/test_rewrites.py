import numpy as np

from tests.schedule.scheduling import assert_same_values, read, refusal, scheduled
from tests.schedule.test_one_pass import ROWS, X, reducers


def test_a_welford_becomes_two_sums_of_which_one_is_the_mean_beside_it():
    math = "y = var(x, axis=1) + mean(x, axis=1)"
    name = next(op.results[1] for op in read(math).fusion.ops() if len(op.results) == 3)
    assert reducers(scheduled(math, f"two-pass {name}; simplify")) == ["add", "add"]
    assert_same_values(math, f"two-pass {name}", X + 1000)
    assert f"two-pass applies to {name}" in refusal(math, "two-pass y").message


def test_the_peak_of_a_softmax_needs_no_pass_and_keeps_its_nans():
    math = f"e = exp(x - max(x, {ROWS})); y = max(e / sum(e, {ROWS}), axis=1)"
    special = X.copy()
    special[0], special[1, 2], special[2, 3] = -np.inf, np.inf, -np.inf
    assert reducers(scheduled(math, "hoist y")) == ["max", "add"]
    assert_same_values(math, "hoist y", special)
    assert (
        "no tensor here" in refusal(math.replace("y = max(e", "y = max(x * e"), "hoist y").message
    )
