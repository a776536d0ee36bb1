"""Fusions whose kernels, as they are written, have no good plan."""

import numpy as np
import pytest

from tests.auto.planning import kernels, passes_over, run, steps
from tests.schedule.scheduling import assert_same_values, refusal

X = "x: float[M, N]"
SPECIAL = np.float32([[1, np.nan, -0.0], [np.inf, 2, -np.inf], [-0.0, 3, np.nan], [4, 5, 6]])


@pytest.mark.parametrize(
    ("math", "step"),
    [
        ("y = pad(cumsum(x, axis=1)[:, :-1], [[0, 0], [1, 0]])", "pad-scan"),
        ("y = x * pad(recurrence(0.5, x, axis=1, reverse=true)[:, 1:], [[0, 0], [0, 1]])", "trim"),
        ("y = flip(cummax(flip(x, axis=1), axis=1), axis=1)", "flip-scan"),
    ],
)
def test_a_long_scan_that_is_read_at_other_positions_stays_out_of_memory(math, step):
    compiled = run(X, "y", math, rows=1, hint=1024, N=66000)
    assert step in steps(compiled)
    assert len(kernels(compiled)) == 1


def test_the_last_state_of_a_recurrence_needs_no_copy_of_all_states():
    math = "h = recurrence(0.5, x, axis=1); last = h[:, -1]"
    compiled = run("x: half[M, T, D]", "h: half, last: float", math, 1, 4096, T=3000, D=8)
    assert "trim" in steps(compiled)
    assert passes_over(compiled, "x") == 1


@pytest.mark.parametrize(
    ("math", "step"),
    [
        ("y = x[1:, 2:3]", "trim y"),
        ("y = cast(x, half)[1:2]", "trim y"),
        ("y = (x > 2.0)[:, 1:2]", "trim y"),
        ("y = cumsum(x, axis=1)[1:, 2:]", "trim y"),
        ("y = cumsum(x, axis=1)[:, :1]", "trim y"),
        ("y = cummin(x, axis=0, reverse=true)[:1]", "trim y"),
        ("y = cumprod(x, axis=0, reverse=true)[3:]", "trim y"),
        ("y = recurrence(x[:1], x, axis=0)[:3, 1:]", "trim y"),
        ("y = logcumsumexp(x, axis=0)", "pad-scan y,2,1"),
        ("y = recurrence(0.5, x, axis=1, reverse=true)", "pad-scan y,1,2"),
        ("y = recurrence(x[:1], x, axis=0)", "flip-scan y"),
    ],
)
def test_a_moved_scan_keeps_its_values(math, step):
    assert_same_values(math, step, SPECIAL, inputs="x: float[4, 3]")


@pytest.mark.parametrize(
    ("step", "message"),
    [("trim y", "neither the start"), ("trim c", "no slice"), ("pad-scan c,-1,0", "negative")],
)
def test_a_scan_is_not_moved_wrongly(step, message):
    math = "c = cumsum(x, axis=1); y = c[:, 1:]"
    assert message in refusal(math, step, inputs="x: float[4, 3]").message


@pytest.mark.parametrize(
    ("outputs", "math"),
    [
        ("y", "y = sum(abs(x[:, 1:] - x[:, :-1])) + sum(abs(x[..., 1:] - x[..., :-1]))"),
        ("y, z", "y = x * 2.0; z = max(x[:, 2:, 1:-1] - x[:, 1:-1, :-2])"),
        ("y, z", "y = x * 2.0; z = x[:, 1:] - x[:, :-1]"),
    ],
)
def test_tensors_of_nearly_one_shape_share_their_loops(outputs, math):
    compiled = run("x: float[M, H, W]", outputs, math, rows=2, hint=32768, H=40, W=64)
    assert passes_over(compiled, "x") == 1
    assert "resize" in steps(compiled)


def test_short_rows_that_meet_a_small_matrix_go_to_one_thread_each():
    math = """u = sum(f[:, :, None] * d, axis=1) / sum(f, axis=1, keepdims=true);
    y = f + sum(u[:, None, :] * d, axis=2)"""
    compiled = run("f: float[M, 19], d: float[19, 3]", "y, u", math, rows=70, hint=2_000_000)
    parameters = compiled.choices[0][0].parameters
    assert (parameters["lanes0"], parameters["lanes1"]) == (3, 19)
