"""Dumps of other ages and printers, and ops that are several of fusec's."""

import re
import textwrap

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.read import read_source
from tests.read.sources import dump, read, run

X = np.array([[1, -2, 3], [4, 5, -6]], np.float32)
T0, T1 = "T0_g_float[iS0{i0}, iS1{i1}]", "T1_g_float[iS2{i0}, iS3{i1}]"
T2 = "T2_g_float[iS4{i0}, rS5{i1}]"
SCALE = f"d4 = d3 * double(2);\n(0)\n{T1}\n   = {T0}\n   * d4;\n(1)\n"
SUM = f"{T2}\n   = reduction( {T1}, op = add, initial value = float(0), allreduce = false )\n(2)\n"
BODY = re.sub(r"\(\d\)\n(?<!float\(0\)\n)", "", SCALE + SUM)
WHOLE = f"Inputs:\n  {T0}\n  d3\nOutputs:\n  {T1}\n  {T2}\n\n%kernel_math {{\n{BODY}}}\n"
FIRST = f"""\
g{{(pointwise)
group id: 0
inputs:
  {T0} float
  d3 double
  i1 nvfuser_index_t
outputs:
  {T1} float

{SCALE}}}
"""
SECOND = f"""\
g{{(reduction)
inputs:
  {T1} float
  d3 double
outputs:
  {T2} float

d4 = d3 * double(2);
(0)
{SUM}}}
"""
SEGMENTS = f"""\
Segmented_Fusion Dump: -- fusion segments:
Segmented_Fusion{{
groups:
  pointwise{{0, 1}}
  reduction{{0, 2}}
edges:
  e{{ pointwise{{0, 1}} -> reduction{{0, 2}}({T1}) }}

group details:
{FIRST}
{SECOND}
}} //Segmented_Fusion
"""
LOG = (
    f"Segmented_Fusion Dump: -- Re-written complete fusion:{{\n{WHOLE}"
    f"}} // {{Re-written complete fusion}}\n{SEGMENTS}"
)
BOTH = {"T1": X * 3, "T2": X.sum(1) * 3}


def notes(text):
    notices = read_source(text, "f.fir").fusion.notices
    assert all(each.is_note for each in notices)
    return " ".join(each.message for each in notices)


@pytest.mark.parametrize("margin", ["", "[rank0]: "])
@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        (SEGMENTS, {"T2": BOTH["T2"]}, "passes between them (T1)"),
        (SEGMENTS + WHOLE, BOTH, ""),
        (SEGMENTS + dump(f"{T1} = -{T0};") * 2, {"T2": BOTH["T2"]}, "passes between them (T1)"),
        (FIRST, {"T1": BOTH["T1"]}, ""),
        (LOG, BOTH, ""),
        (dump(f"{T1} = -{T0};") + LOG + dump(f"{T1} = -{T0};"), BOTH, ""),
        (BODY, BOTH, "takes these statements as the whole fusion"),
        (f"It fails at:\n```\n{BODY}```\nWhy (oh why)?", BOTH, "these statements"),
        (WHOLE.replace("%kernel_math {", "")[:-2], BOTH, "these statements"),
        (WHOLE[:-2] + "Aborted (core dumped)", BOTH, "the closing brace is missing"),
        (WHOLE.lower()[:7] + WHOLE[7:].replace("Outputs", "outputs"), BOTH, ""),
    ],
    ids=range(11),
)
def test_a_fusion_is_found_without_a_whole_section(text, expected, note, margin):
    text = textwrap.indent(text, margin, lambda line: True)
    got = run(text + "\n%schedule {\n reset\n}", T0=X, d3=1.5)
    assert {name: x.tolist() for name, x in got.items()} == {
        name: x.tolist() for name, x in expected.items()
    }
    assert note in notes(text) and bool(note) == bool(notes(text))


def test_a_later_group_alone_has_its_own_inputs():
    assert run(SECOND, T1=X, d3=1.0)["T2"].tolist() == X.sum(1).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WHOLE[: WHOLE.index(T2 + "\n   =")], "f.fir:6:3: the output T2 is never defined"),
        (WHOLE[: WHOLE.index("* d4")], "is never defined|the end of the text"),
        (SEGMENTS.replace("* d4", "* d9"), "f.fir:23:6: d9 is not defined"),
        ("Look:\n" + BODY.replace("= reduction", "= reduce"), "f.fir:7:6: unknown op reduce"),
    ],
    ids=range(4),
)
def test_what_is_wrong_in_a_part_is_refused_at_its_place(text, message):
    with pytest.raises(Refusal, match=message):
        read_source(text, "f.fir")


@pytest.mark.parametrize("header", ["", f"Inputs:\n {T0}\nOutputs:\n {T1}\n"])
def test_unused_scalars_of_a_launch_are_passed_over(header):
    unused = "i7 = blockIdx.x * blockDim.x;\ni8 = i7 + threadIdx.x;\nb9 = i8 < i0;\n"
    fusion = read(header + dump(f"{unused}{T1} = -{T0};"))
    assert (fusion.inputs, fusion.notices) == (["T0"], [])


def test_a_sum_from_a_double_zero_does_not_make_an_untyped_dump_double():
    total = "T1_l[ rS1{3} ]"
    body = f"{total} = reduction( T0_g[ iS0{{3}} ], op = add, initial value = double(0) )\n"
    body += f"T2_g[ 0 ] = {total} * double(2);\n"
    assert {str(each.dtype) for each in read(dump(body)).tensors.values()} == {"float"}
    assert "takes T0 as float" in notes(dump(body))
    body += "T4_g[ rS4{3} ] = reduction( T3_g[ iS3{3} ], op = add, initial value = float(0) )"
    assert (str(read(dump(body))["T0"].dtype), notes(dump(body))) == ("double", "")


@pytest.mark.parametrize(
    ("other", "returns_nan", "note"),
    [
        ("", False, "does not show its date; fusec takes them not to"),
        ("V = view( A )", True, "does not show its date; fusec takes them to"),
        ("V = view( A )\nB = max(A, float(0));", False, ""),
        ("V = reshape( A )", False, ""),
        ("V = view( A )\nB = (float)(A);", True, "spellings from before September 2025"),
    ],
)
def test_fmax_means_what_it_meant_on_the_date_of_the_dump(other, returns_nan, note):
    tensors = {"A": T0, "B": "T3_g_float[iS7{i0}, iS8{i1}]", "V": "T2_g_float[iS6{( i0 * i1 )}rf]"}
    text = dump(re.sub(r"\b[ABV]\b", lambda m: tensors[m[0]], f"{T1} = fmax(A, float(0));{other}"))
    assert np.isnan(run(text, T0=X * np.nan)["T1"]).all() == returns_nan
    assert note in notes(text) and bool(note) == bool(notes(text))


def test_a_random_op_uses_the_state_that_is_printed():
    def draw(state, **scalars):
        text = dump(f"T0_g_float[iS0{{9}}] = rng_uniform({{9}}, float{state});")
        return run(text, **scalars)["T0"].tolist(), notes(text)

    assert draw(", i1, 4", i1=7) == draw(", seed = 7, offset = 4") != draw(", 7, 5")
    assert draw(", 7")[0] == draw(", 7, 0")[0] != draw(", 8")[0]
    assert "not its offset" in draw(", 7")[1]


@pytest.mark.parametrize("rest", ["-1", "( (nvfuser_index_t)(-1) )"])
def test_an_extent_of_minus_one_is_what_a_reshape_leaves(rest):
    view = f"T1_l_float[?S4{{i5}}rf, ?S5{{{rest}}}rf]"
    text = dump(f"{view} = view( {T0} )\nT2_g_float[?S6{{i5}}, ?S7{{{rest}}}] = -{view};")
    assert run(text, T0=X, i5=3)["T2"].tolist() == (-X).reshape(3, -1).tolist()


def test_bit_ceil_of_a_tensor_and_of_a_size():
    x, ones = [0, 1, 2, 3, 64, 65, 2**40 + 1], "T2_g_int64_t[iS2{( bit_ceil(i0) )}]"
    text = dump(
        "T1_g_int64_t[iS1{i0}] = bit_ceil(T0_g_int64_t[iS0{i0}]);\n"
        f"i3 = bit_ceil(i0);\n{ones} = full({{i3}}, 1);"
    )
    got = run(text, T0=x)
    assert (got["T1"].tolist(), got["T2"].shape) == ([1, 1, 2, 4, 64, 128, 2**41], (8,))


@pytest.mark.parametrize("index", ["iS7{i2}", "iS7{i2}, bS8{1}"])
def test_index_put_accumulates_over_repeated_rows(index):
    rows = "T3_g_float[iS9{i3}, iS10{i4}]"
    text = dump(f"{T1} = indexPutAccumulate( {T0}, T2_g_int64_t[{index}], {rows} )")
    at = np.reshape([1, 1], (2, 1) if "b" in index else 2)
    assert run(text, T0=X, T2=at, T3=X)["T1"].tolist() == [
        X[0].tolist(),
        (X[1] + X.sum(0)).tolist(),
    ]


def test_argsort_and_topk():
    best = "( T2_g_float[iS4{i0}, iS5{2}], T3_g_int64_t[iS6{i0}, iS7{2}] )"
    got = run(
        dump(
            f"T1_g_int64_t[iS2{{i0}}, iS3{{i1}}] = argsort( {T0}, dim = 0, descending = True, "
            f"stable = False )\n{best} = topk( {T0}, 2, dim = 1, largest = False, sorted = False )"
        ),
        T0=X,
    )
    assert got["T1"].tolist() == np.argsort(-X, 0).tolist()
    assert got["T2"].tolist() == np.sort(X)[:, :2].tolist()
    assert got["T3"].tolist() == np.argsort(X)[:, :2].tolist()


@pytest.mark.parametrize(
    ("product", "expected"),
    [
        ("matmul(A, T1_g___half[iS2{i2}, iS3{i3}])", X @ X.T),
        ("linear(A, T1_g___half[iS2{i3}, iS3{i2}], T3_g___half[iS9{i4}])", X @ X.T + 1),
    ],
)
def test_a_product_shows_the_axis_that_it_contracts(product, expected):
    y = "T2_l___half[iS4{i0}, iS5{i3}, rS6{i1}]"
    text = dump(f"{y} = {product}\nT4_g_float[iS7{{i0}}, iS8{{i3}}] = __half2float({y});")
    arrays = {"T1": X, "T3": [1, 1]} if "linear" in product else {"T1": X.T}
    got = run(text.replace("A,", "T0_g___half[iS0{i0}, iS1{i1}],"), T0=X, **arrays)
    assert got["T4"].tolist() == expected.tolist()


def test_an_mma_reduces_the_axes_that_its_result_shows():
    a, b = "T0_g___half[iS0{3}, iS1{2}, bS2{1}]", "T1_g___half[iS3{3}, bS4{1}, iS5{2}]"
    text = dump(f"T2_g_float[rS6{{3}}, iS7{{2}}, iS8{{2}}] = mma({a}, {b})")
    assert run(text, T0=X.T[:, :, None], T1=X.T[:, None])["T2"].tolist() == (X @ X.T).tolist()
