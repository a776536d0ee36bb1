"""Small axes from which constants pick: the pieces of a cat, and the members of a pair."""

import pytest

from fusec.auto.scheduling import Planner
from tests.auto.planning import NARROW, cost_of, kernels, launches, planned, run

HEADS = "x: bfloat16[M, 8, N]; c: float[M, 1, N / 2]"
TURNED = "a = x[..., :N / 2]; b = x[..., N / 2:]; y = cat([a * c - b, b * c + a], axis=2)"
DOUBLED = (
    "left = cat([x[..., :1], x[..., :-1]], axis=2); right = cat([x[..., 1:], x[..., -1:]], axis=2);"
    "y = reshape(stack([lerp(x, left, 0.25), lerp(x, right, 0.25)], axis=3), [M, 8, 2 * N])"
)
PACKED = (
    "s = max(abs(x), axis=1, keepdims=true); q = cast(where(x > s * 0.5, 1, 0), int);"
    "y = q[..., 0::2] | (q[..., 1::2] << 4)"
)


@pytest.mark.parametrize(
    ("inputs", "outputs", "math"),
    [
        (HEADS, NARROW, TURNED),
        (HEADS, NARROW + " inplace(x)", TURNED),
        (HEADS, NARROW + "; z", TURNED + "; z = sum(cast(y, float), axis=[0, 1])"),
        ("x: bfloat16[M, 8, N]", NARROW, DOUBLED),
    ],
)
def test_a_cat_of_equal_pieces_is_right_and_near_the_limit(inputs, outputs, math):
    assert cost_of(run(inputs, outputs, math, 5, 10**5, N=128), 10**5).share > 0.8


def test_a_reader_of_pairs_shares_the_kernel_that_reduces_them():
    compiled = run("x: half[M, 32, N]", "y: uint8; s", PACKED, 2, 4096, N=1024)
    assert len(launches(compiled)) == 1


@pytest.mark.parametrize(
    ("count", "joined"), [(12, "{}"), (40, "{}"), (12, "permute({}, [1, 0, 2])")]
)
def test_the_states_of_an_unrolled_loop_are_each_computed_once(count, joined):
    states = [f"h{t + 1}" for t in range(count)]
    math = "".join(f"{h} = tanh(h{t} * x[:, {t}] + 1.0);" for t, h in enumerate(states))
    math += "y = " + joined.format(f"stack([{', '.join(states)}], axis=1)")
    compiled = run(f"x: float[M, {count}, N]; h0: float[M, N]", "y", math, 3, 4096, N=128)
    assert cost_of(compiled, 4096).share > 0.7


def test_a_side_of_one_vector_is_lowered_as_it_was_planned(monkeypatch):
    monkeypatch.setattr(Planner, "drop", lambda *_: False)
    math = """u = g[:, 0, :, None] * c[:, 0, None, :]; v = u * a + g[:, 1, :, None];
    p = squeeze(sum(u, axis=0, keepdims=true), axis=0)
    + squeeze(sum(v, axis=0, keepdims=true), axis=0);
    q = g + sum(v, axis=2)[:, None, :]; r = g * sum(u * a, axis=2)[:, None, :]"""
    assert (
        len(
            kernels(
                planned("g: float[2, 11, 8]; a: float[8, 4]; c: float[2, 11, 4]", "p; q; r", math)
            )
        )
        == 1
    )
