import numpy as np

from fusec.ir.fusion import StepText
from fusec.read import read_source
from fusec.reference.evaluate import evaluate
from fusec.schedule import apply_steps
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


def test_fmax_over_one_element_still_passes_over_nan():
    text = "%kernel { T1_g_float[rS1{1}] = reduction( T0_g_float[iS0{1}], op = fmax ) }"
    fusion = apply_steps(read_source(text, "f.fir").fusion, [StepText("simplify", ())])
    assert evaluate(fusion, {"T0": np.float32([np.nan])}, {})["T1"] == -np.inf


def test_a_mean_from_a_welford_is_not_multiplied_by_its_count_and_divided_again():
    for mean in (f"mean(x, {ROWS})", f"sum(x, {ROWS}) / 5"):
        math = f"d = x - {mean}; v = sum(d * d, axis=1); y = d / v[:, None]"
        ops = scheduled(math, "one-pass v", inputs="x: float[M, 5]").ops()
        functions = [getattr(op, "function", "") for op in ops]
        assert (functions.count("mul"), functions.count("div")) == (0, 1)
        assert_same_values(math, "one-pass v", X[:, :5], inputs="x: float[M, 5]")
