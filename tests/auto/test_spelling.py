"""Equivalent spellings of a fusion get the same estimate, within a tenth."""

import pytest

from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from tests.auto.planning import cost_of, planned, run, steps
from tests.lower.lowered import text_of

X = "x: bfloat16[M, N]; w: bfloat16[N]"
ROW = "axis=1, keepdims=true"

SPELLINGS = {
    "softmax": (
        "y: bfloat16",
        f"e = exp(x - max(x, {ROW})); y = e / sum(e, {ROW})",
        f"y = exp(x - max(x, {ROW})) / sum(exp(x - max(x, {ROW})), {ROW})",
        f"m = max(x, {ROW}); y = exp(x - (m + log(sum(exp(x - m), {ROW}))))",
        "t = permute(x, [1, 0]); e = exp(t - max(t, axis=0));"
        "y = permute(e / sum(e, axis=0), [1, 0])",
        "v = reshape(x, [M, 4, -1]); e = exp(v - max(v, axis=[1, 2], keepdims=true));"
        "y = reshape(e / sum(sum(e, axis=2, keepdims=true), axis=1, keepdims=true), [M, N])",
    ),
    "layer norm": (
        "y: bfloat16",
        f"d = x - mean(x, {ROW}); y = d * rsqrt(mean(d * d, {ROW}) + 1e-5) * w",
        f"y = (x - mean(x, {ROW})) / sqrt(var(x, {ROW}) + 1e-5) * w",
        f"m = mean(x, {ROW}); v = mean(x * x, {ROW}) - m * m;"
        "y = (x - m) * rsqrt(v + 1e-5) * expand(w[None], [M, N])",
    ),
    "column sums and their total": (
        "y; z",
        "y = sum(x * w, axis=0); z = sum(y)",
        "y = sum(x * w, axis=0); z = sum(x * w)",
        "y = sum(sum((x * w)[None], axis=0), axis=0); z = sum(sum(w * x, axis=1))",
    ),
    "a weighted mean": (
        "y",
        "e = exp(x - max(x, axis=0)); y = sum(e * x, axis=0) / sum(e, axis=0)",
        "e = exp(x - max(x, axis=0)); y = sum(e / sum(e, axis=0) * x, axis=0)",
        "y = sum(x * softmax(x, axis=0), axis=0)",
    ),
    "a gated half": (
        "y: bfloat16",
        "y = silu(x[:, :N / 2]) * x[:, N / 2:]",
        "v = reshape(x, [M, 2, N / 2]); y = v[:, 0] * sigmoid(v[:, 0]) * v[:, 1]",
        "a, b = split(x, 2, axis=1); y = a / (1.0 + exp(-a)) * b",
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("shape", [(16384, 4096), (2048, 32000)])
def test_spelling_does_not_decide_the_estimate(name, shape):
    outputs, *maths = SPELLINGS[name]
    times = [cost_of(planned(X, outputs, math, M=shape[0], N=shape[1])).us for math in maths]
    assert max(times) < 1.1 * min(times), times


def test_equal_tensors_and_sums_of_one_element_are_simplified_away():
    math = "a = sum(x * w, axis=1); b = sum(w * x, axis=1); y = sum((a - b + a)[None], axis=0)"
    compiled = run(X, "y; b", math, N=64)
    ops = compiled.scheduled[0].ops()
    assert "simplify" in steps(compiled)
    assert sum(op.needs_loops for op in ops) == 1


def test_zeros_of_different_signs_are_not_taken_for_equal():
    run(X, "y; z", "y = 1.0 / (abs(x) * 0.0); z = 1.0 / (abs(x) * -0.0)", N=8)


def test_a_factor_that_guards_against_overflow_stays_inside_its_sum(cli, scratch):
    math = f"s = x / max(abs(x), {ROW}); y = sum(s * s, axis=1)"
    (scratch / "k.fir").write_text(text_of(X, "y", math, ""))
    assert "hoist applies to no tensor here" in cli("print k.fir --hoist y", 1).stderr


def test_a_hoisted_sum_needs_an_element():
    hoisted = read_source(text_of(X, "y", f"y = sum(x / sum(x, {ROW}) * w, axis=1)", "hoist y"), "")
    conditions = compile_source(hoisted, Options()).program.variants[-1].conditions
    assert [str(each) for each in conditions] == ["1 <= N"]
