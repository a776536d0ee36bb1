"""Files of arrays, sizes from shapes, random inputs, layouts and comparison."""

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.lower.plan import Argument
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, compare_outputs
from fusec.reference.evaluate import evaluate
from fusec.reference.layout import from_buffer, to_buffer
from fusec.reference.npz import load_arrays, pack_arrays
from fusec.reference.numerics import convert
from fusec.symbolic import as_expr
from tests.reference.fir import fusion_of

ones = np.ones


def test_any_name_and_type_can_be_saved(tmp_path):
    arrays = {
        "file": convert([1.5], DType.BFLOAT16),
        "allow_pickle": np.array(3),
        "y.1": ones((0, 2)),
    }
    (tmp_path / "out").write_bytes(pack_arrays(arrays))
    with np.load(tmp_path / "out") as saved:
        assert (saved["file"].dtype, saved["file"].tolist()) == (np.float32, [1.5])
    assert {n: x.shape for n, x in load_arrays(tmp_path / "out").items()} == {
        n: x.shape for n, x in arrays.items()
    }


def test_unreadable_files_are_refused(tmp_path):
    path = tmp_path / "in.npz"
    with pytest.raises(Refusal, match="No such file"):
        load_arrays(path)
    np.savez(path, x=np.array([{}]))
    with pytest.raises(Refusal, match=r"array x: .* never unpickles"):
        load_arrays(path)
    np.savez_compressed(path, x=np.arange(999))
    whole = path.read_bytes()
    for damaged in (b"", b"text", whole[:-30], whole[:200] + bytes(50) + whole[250:]):
        path.write_bytes(damaged)
        with pytest.raises(Refusal, match=r"in\.npz: cannot read"):
            load_arrays(path)


def test_sizes_follow_from_shapes():
    fusion = fusion_of("x: half[M + N, 2 * N]; w: int[K * K]; n: int64", "y = x[:n] + sum(w)")
    inputs, sizes = prepare_inputs(fusion, {"x": ones((5, 6)), "w": ones(16), "n": -1})
    assert sizes == {"M": 2, "N": 3, "K": 4, "n": -1}
    assert [each.dtype for each in inputs.values()] == [np.float16, np.int32, np.int64]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"z": ones(2)}, "z names no input; the inputs are: x, w, s"),
        ({"x": ones(6)}, r"x is declared as \[M, N \* 2\], but its array has shape \[6\]"),
        ({"s": ones(1)}, "s is declared as a scalar"),
        ({"x": ones((2, 5))}, "axis 1 of x .* has 5 there"),
        ({"x": ones((2, 4)), "w": ones(3)}, r"\(M = 2 from x\), but its array has 3"),
        ({"w": [1, 2.5]}, r"w\[1\] is 2.5, which int8 cannot hold"),
        ({"w": [128]}, r"w\[0\] is 128"),
        ({"w": [np.nan]}, r"w\[0\] is nan"),
        ({"x": [[1, 1e6]]}, r"x\[0, 1\] is 1000000.0, which half"),
        ({"x": [[1j, 1]]}, "holds complex128"),
        ({"s": 2}, "s is 2, which bool"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(given, message):
    fusion = fusion_of("x: half[M, 2 * N]; w: int8[M]; s: bool", "y = x * w[:, None] * s")
    with pytest.raises(Refusal, match=message):
        prepare_inputs(fusion, given)


def test_sizes_that_nothing_decides_or_that_are_too_large_are_refused():
    fusion = fusion_of("x: float[M * N]", "y = reshape(x, [M, N])")
    with pytest.raises(Refusal, match="do not decide M, N"):
        prepare_inputs(fusion, {"x": ones(6)})
    with pytest.raises(Refusal, match="too large"):
        prepare_inputs(fusion, {}, {"M": 10**9, "N": 10**9})


def test_an_expanded_input():
    fusion = read_source(
        """Inputs: T0_g_float[bS0{1 ex 4}, iS1{i1}]  Outputs: T1_g_float[bS2{1 ex 4}, iS3{i1}]
        %kernel_math { T1_g_float[bS2{1 ex 4}, iS3{i1}] = -T0_g_float[bS0{1 ex 4}, iS1{i1}]; }""",
        "test.fir",
    ).fusion
    for rows in (1, 4):
        inputs, sizes = prepare_inputs(fusion, {"tv0": [[1, 2]] * rows})
        assert evaluate(fusion, inputs, sizes)["T1"].tolist() == [[-1, -2]] * 4
    with pytest.raises(Refusal, match="varies along it"):
        prepare_inputs(fusion, {"T0": np.eye(4)})


@pytest.mark.parametrize(
    ("inputs", "math"),
    [
        ("x: float[M, N]", "y = reshape(x, [M, 7, -1])[:, :, 100]"),
        ("x: float[M, N]; n: int64", "y = reshape(x, [n, -1])"),
        ("x: float[M, N]; n: int64", "y = index_select(x, n, axis=0)"),
        ("x: float[M]; v: half[M]; eps: double", "y = log(x) * rsqrt(v + eps)"),
        (
            "x: float[M]; t: int[P]; i: int64[K]",
            "y = index_select(x, index_select(t, i / 2, axis=0) * 2 + 1, axis=0)",
        ),
    ],
)
def test_random_inputs_give_a_finite_result(inputs, math):
    fusion = fusion_of(inputs, math)
    first, again, other = (prepare_inputs(fusion, {}, seed=seed) for seed in (0, 0, 1))
    y = evaluate(fusion, *first)["y"]
    assert y.size and np.isfinite(y).all()
    assert (first[0]["x"] == again[0]["x"]).all() and (first[0]["x"] != other[0]["x"]).any()


def test_random_indices_of_a_scatter_are_distinct():
    fusion = fusion_of(
        "x: float[6, 9]; i: int[9, 5]", "y = scatter(x, permute(i, [1, 0]), 1, axis=0)"
    )
    index = prepare_inputs(fusion, {})[0]["i"]
    assert [len(set(row)) for row in index] == [5] * 9 and set(index.flat) == set(range(6))


def test_a_buffer_follows_the_strides():
    shape, strides = (tuple(map(as_expr, each)) for each in ((2, 3, 2), (1, 0, 3)))
    argument = Argument("x", "x", DType.FLOAT, False, shape, strides)
    x = np.broadcast_to(np.float32([[[1, 2]], [[3, 4]]]), (2, 3, 2))
    buffer = to_buffer(argument, x, {})
    np.testing.assert_array_equal(buffer, [1, 3, np.nan, 2, 4])
    assert (from_buffer(argument, buffer, {}) == x).all()


# Many values are exactly half of their row's greatest, so lie at the tie 63.5.
QUANTIZED = "h = floor(x * 4); s = max(abs(h), axis=1)[:, None] / 127; q = nearbyint(h / s);"


def checked(math, change=lambda y: y, output="y", **tolerances):
    fusion = fusion_of("x: float[64, 4096]", math, output)
    inputs, sizes = prepare_inputs(fusion, {})
    got = {"y": change(evaluate(fusion, inputs, sizes)["y"])}
    return check_outputs(fusion, inputs, sizes, got, **tolerances)[0]


@pytest.mark.parametrize(
    "math",
    [
        "y = sum(x, axis=1)",
        "y = sum(x - mean(x, axis=1, keepdims=true), axis=1)",
        "y = cast(exp(x), double)",
        "y = cast(exp(x), bfloat16) * 3.0",
        "y = cast(exp(x) * 100, float8_e4m3)",
        "y = cast(x * 20.3, int8)",
        "y = exp(x * 100)",
        f"{QUANTIZED} y = cast(q, int8)",
        f"{QUANTIZED} y = q * s",
        "h = floor(x * 9); s = max(h, axis=1)[:, None] / 448; y = h - cast(h / s, float8_e4m3) * s",
    ],
)
def test_right_results_pass_and_wrong_ones_do_not(math):
    assert checked(math).passed
    assert not checked(math, lambda y: y.astype(float) * 2 + 1).passed


def test_the_report_says_when_it_shows_little():
    assert "NaN throughout" in checked("y = log(-1 - x * x)").report
    assert "lose this much to rounding" in checked("y = where(x > 2, (x + 1e6) - 1e6, x)").report
    assert "rounding" not in checked("y = exp(x)", lambda y: y + 1).report


def test_the_report_names_the_worst_element():
    def spoiled(y):
        y[3] += 0.1
        y[5] = np.nan
        return y

    found = checked("y = sum(x, axis=1)", spoiled)
    assert (
        not found.passed and "differs in 2 of 64" in found.report and "y[5] = nan" in found.report
    )
    assert not checked("y = sum(x, axis=1)", rtol=0, atol=0).passed


@pytest.mark.parametrize(
    ("got", "expected"),
    [
        ([np.inf], [-np.inf]),
        ([1e38], [np.inf]),
        ([0.0], [np.nan]),
        ([2**60 + 1], [2**60]),
        ([1], [[1]]),
    ],
)
def test_infinity_nan_integers_and_shapes_must_match(got, expected):
    fusion = fusion_of(f"x: {np.array(got).dtype}[1]", "y = x + x")
    assert not compare_outputs(fusion, {"y": np.array(got)}, {"y": np.array(expected)})[0].passed
    assert compare_outputs(fusion, {"y": np.array(got)}, {"y": np.array(got)})[0].passed
