from pathlib import Path

import pytest

from fusec.maps import check_reference
from fusec.read import read_source
from tests.schedule.scheduling import scheduled

RULES = Path(__file__).parents[2] / "samples" / "rules"


def sample(name):
    return read_source((RULES / f"{name}.fir").read_text(), name).fusion


def test_each_transpose_reference_answers_for_its_own_group():
    fusion = sample("transpose_accept")
    assert check_reference(fusion, "y", "transpose") is None
    assert check_reference(fusion, "column_major", "transpose") is None
    assert "expanded axis" in check_reference(fusion, "column_major", "pointwise")


@pytest.mark.parametrize("scheduler", ["pointwise", "transpose"])
def test_the_uncovered_expanded_axis_is_named(scheduler):
    fusion = sample("transpose_reject")
    number = fusion["copies"].logical[1].number
    assert f"expanded axis bS{number}{{1 ex 4}} of copies" in check_reference(
        fusion, "active", scheduler
    )
    assert check_reference(fusion, "tiled", scheduler) is None


def test_a_scatter_need_not_cover_its_table():
    fusion = sample("sparse_update")
    assert check_reference(fusion, "updated", "pointwise") is None
    assert "of updated" in check_reference(fusion, "table", "pointwise")


@pytest.mark.parametrize(
    ("math", "outputs", "expected"),
    [
        ("y = index_select(x, k, axis=0)", "y", ("y",)),
        ("y = index_select(x, k, axis=0); z = -x", "y; z", ()),
        ("y = x[0] + 1", "y", ("y",)),
        ("y = x[0] + 1; z = -x", "y; z", ("z",)),
        ("y = reshape(x, [N, M]); z = x[1:]", "y; z", ("y",)),
        ("y = -k; z = k[:, None] + x[0]", "y; z", ("z",)),
        ("b = k[:, None]; y = b + x[0]; z = b + x[:, 0]", "y; z", ()),
    ],
)
def test_pointwise_references(math, outputs, expected):
    inputs = "x: float[M, N]" + "; k: int64[K]" * ("k" in math.replace("axis", ""))
    fusion = scheduled(math, inputs=inputs, outputs=outputs)
    valid = [name for name in fusion.outputs if not check_reference(fusion, name, "pointwise")]
    assert tuple(valid[:1]) == expected


def test_a_broadcast_column_is_no_transpose():
    fusion = scheduled("y = x + c[:, None]", inputs="x: float[M, N]; c: float[M]")
    assert "nothing is transposed" in check_reference(fusion, "c", "transpose")


def test_a_reduction_scheduler_needs_a_reduction():
    fusion = scheduled("s = sum(x, axis=1); y = x / s[:, None]")
    assert check_reference(fusion, "s", "normalization") is None
    assert check_reference(fusion, "y", "reduction") == "y is not the result of a reduction"
