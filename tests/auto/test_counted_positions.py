"""Takes whose positions are arithmetic on `iota`s, which cost index arithmetic and no look-up."""

import pytest

from fusec.lower.kernel_ir import LetIndex
from tests.auto.planning import cost_of, found, run

X = "x: half[M, 12, N]"
REFLECTED = "11 - abs(11 - abs(iota(16) - 2))"


@pytest.mark.parametrize(
    ("position", "is_counted"),
    [
        ("(iota(12) + 5) % 12", True),
        (REFLECTED, True),
        ("min(max(iota(16) - 2, 0), 11)", True),
        ("(iota(24) >> 1)", True),
        ("iota(4)[:, None] * 2 + iota(3)", True),
        ("fmod(iota(12) - 5, 3) + 2", False),
        ("where(iota(12) < 5, iota(12), 0)", False),
    ],
)
def test_a_counted_position_is_right(position, is_counted):
    compiled = run(X, "y", f"y = index_select(x, {position}, axis=1)", N=16)
    assert bool(found(compiled, LetIndex)) != is_counted


def test_pixels_are_stored_as_vectors():
    math = f"y = index_select(x, {REFLECTED}, axis=1) * w"
    compiled = run("x: uint8[M, 12, N]; w: float[N]", "y: half", math, 3, 10**6, N=3)
    assert cost_of(compiled, 10**6).share > 0.5
