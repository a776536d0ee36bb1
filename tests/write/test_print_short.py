from pathlib import Path

import numpy as np
import pytest

from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.write import print_fusion, print_short
from tests.write.round_trip import check_short_form

SAMPLES = sorted((Path(__file__).parents[2] / "samples").glob("*/*.fir"))
INPUTS = "x: float[M, N] h: half[M, N] w: half[N] i: int[M, N] at: int64[K] k: int64 s: double"


def short_form_of(text):
    fusion = read_source(text, "test.fir").fusion
    return check_short_form(fusion, *prepare_inputs(fusion, {}))


def file(body, inputs=INPUTS, outputs="y"):
    return f"Inputs: {inputs} Outputs: {outputs} %kernel_math {{ {body} }}"


@pytest.mark.parametrize("sample", [s for s in SAMPLES if "rules" not in s.parts], ids=str)
def test_samples_read_back_to_the_same_math(sample):
    short_form_of(sample.read_text())


@pytest.mark.parametrize(
    "expression",
    [
        "-(x + 1) * 2 - (h - w) / (s * x)",
        "(x < h) == (!(i > 3))",
        "h * w + mean(h, axis=1, keepdims=true)",
        "var(h, axis=0, correction=1)",
        "argmax(h, axis=[0, 1])",
        "argmin(i, axis=1, keepdims=true)",
        "x[1:-1, :-2]",
        "x[:, -1]",
        "cat([x, x[:, :2]], axis=1)",
        "pad(h, [[0, 0], [1, 2]], value=-inf)",
        "permute(reshape(x, [N, M]), [1, 0])",
        "cast(cast(x, half), double) * s",
        "index_select(h, at, axis=0)",
        "scatter(x, i, h, axis=1, accumulate=true, mask=x > 0)",
        "cumsum(i, axis=1) + iota(N, 1, 2)",
        "rand([M, N], k, 3) < s",
        "randn([M], k, 0, dtype=double)",
        "full([M, 2 * N + 1], 1.5, half)",
    ],
)
def test_an_expression_comes_back_as_it_was_written(expression):
    assert f"  y = {expression};\n" in short_form_of(file(f"y = {expression};"))


@pytest.mark.parametrize(
    "expression",
    [
        "cast(h, float) == 0.1",
        "(h == 0.1) + threshold(cast(h, float), 0.3, s) + (cast(h, float) < sum(x))",
        "cummax(h, axis=1, reverse=true) + recurrence(s, h, axis=0) + argsort(i, axis=0)",
        "where(x > 0, h, cast(0.1, half))",
        "x[::-2, k::3]",
        "cast(i, uint8) / 300 + remainder(k - 7, 4) + (N - 5) / 2",
        "bit_cast(cast(1.5, float), int) + i",
        "w[None] + cast(sum(x), double)",
    ],
)
def test_types_and_rounding_are_kept(expression):
    short_form_of(file(f"y = {expression};"))


def test_the_header_keeps_layouts_and_an_output_is_cast_only_on_store():
    inputs = "a: half[M, N] order(1, 0)\n  b: float[M, N] strided(0)\n  c: int[M, N] expanded(0)"
    outputs = "h: half inplace(a)\n  y: bfloat16 order(1, 0)"
    body = "h = a + b;\n  y = h * h;"
    text = f"Inputs:\n  {inputs}\nOutputs:\n  {outputs}\n\n%kernel_math {{\n  {body}\n}}\n"
    assert short_form_of(text) == text


def test_a_name_that_is_no_identifier_gets_a_free_one():
    body = "y_1 = x * 2; y = var(x, axis=1, correction=2)[:, None] + y_1;"
    full = print_fusion(read_source(file(body), "test.fir").fusion).replace("y.", "y.0.")
    assert "y_1 = x * 2;" in short_form_of(full)


def test_a_dump_keeps_the_types_that_promotion_would_change():
    text = short_form_of("""
        %kernel_math {
        T1_l___half[iS1{i0}] = T0_g___half[iS0{i0}] * double(0.1);
        T2_l_float[iS2{i0}] = __half2float(T1_l___half[iS1{i0}]);
        T3_g_float[rS3{i0}] = reduction( T2_l_float[iS2{i0}], op = add, initial value = float(0) )
        }""")
    assert "T1 = cast(T0 * 0.1, half);" in text


def test_a_schedule_is_left_out_or_refused(cli):
    result = cli("print --short samples/models/softmax.fir --split y,1,4")
    assert "e = exp(x - max(x, axis=1, keepdims=true));" in result.stdout
    assert "note: the schedule is left out" in result.stderr
    refused = cli("print --short samples/learn/scheduled_row_sum.fir", status=1)
    assert "a reduction that a schedule has divided" in refused.stderr


def test_a_product_shows_no_casts():
    assert "y = linear(h, h);" in short_form_of(file("y = linear(h, h);"))


def test_the_values_and_indices_of_a_top_k_come_from_one_sort():
    line = "v, y = topk(x, 3, axis=0, largest=false);"
    assert line in short_form_of(file(f"{line} z = v * 2;", outputs="y z"))


@pytest.mark.parametrize(
    "resize", ["pad( {x}, {{i7, i8}} )", "slice( {x}, {{ {{i7, i8, 1}} }} )"], ids=["pad", "slice"]
)
def test_an_axis_that_a_dump_resizes_to_a_broadcast_stays_one(resize):
    x, one = "T0_g_float[iS0{i0}]", "T1_l_float[bS1{1}rf]"
    text = f"%kernel {{\n{one} = {resize.format(x=x)}\nT2_g_float[iS2{{i0}}] = {x} * {one};\n}}"
    fusion = read_source(text, "test.fir").fusion
    ends = {"i7": -1, "i8": -1} if "pad" in resize else {"i7": 1, "i8": 2}
    check_short_form(fusion, *prepare_inputs(fusion, {"T0": np.float32([2, 3, 5]), **ends}))


def test_rolls_of_an_unbound_axis_read_back():
    math = "y = roll(pad(roll(roll(x, 3, axis=0), -2, axis=0), [[0, 1]]), -2, axis=0);"
    assert short_form_of(file(math, inputs="x: float[N]")).count("narrow") == 6


@pytest.mark.parametrize("rows", [":", "0", "-1"])
def test_a_slice_at_a_quotient_of_either_sign_reads_back(rows):
    math = f"y = pad(x, [[0, 0], [-1, 0]])[{rows}, (N - 1) / 2:];"
    assert "narrow" in short_form_of(file(math, inputs="x: float[M, N]"))


@pytest.mark.parametrize("length", ["(N - 3) / 2 + 2", "ceilDiv(N - 3, 2) + 2", "(3 - N) / M + N"])
def test_a_rounded_size_of_open_sign_reads_back_as_the_same_expression(length):
    fusion = read_source(file(f"y = iota({length});", "x: float[M, N]"), "test.fir").fusion
    assert read_source(print_short(fusion), "short.fir").fusion["y"].shape == fusion["y"].shape


@pytest.mark.parametrize("math", ["y = v[None] @ v;", "y = x[None] @ permute(x, [1, 0]);"])
def test_a_product_keeps_an_axis_that_only_a_broadcast_gives(math):
    text = short_form_of(file(math, inputs="x: float[3, 4] v: float[4]"))
    assert read_source(text, "y.fir").fusion["y"].shape[0] == 1
