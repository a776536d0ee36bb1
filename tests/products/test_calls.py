"""Calls of cuBLAS, on the simulator."""

import json

import pytest

from fusec.cuda import print_cuda
from fusec.errors import Refusal
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.schedule import format_schedule
from fusec.simulator.simulate import simulate
from fusec.target import Target
from fusec.write import print_fusion, print_short
from tests.products.cases import CASES, HALVES, LINEAR, SIZES, Case, checked, pair

LARGE = {"B": 4, "M": 2048, "N": 2048, "K": 2048}


def letters(variant):
    return "".join("c" if kernel.call else "k" for kernel in variant.kernels)


@pytest.mark.parametrize("name", CASES)
def test_a_call_is_right_and_copies_only_what_it_must(name):
    case = CASES[name]
    (variant,) = checked(case, simulate, True).program.variants
    assert letters(variant) == case.launches
    assert str([each.call for each in variant.kernels if each.call][-1].a.dtype) == case.dtype


@pytest.mark.parametrize("empty", ["", *"BMNK"])
@pytest.mark.parametrize("name", ["rows of a batch", "heads"])
def test_sizes_may_be_unbound_and_empty(name, empty):
    program = checked(CASES[name], simulate, False, SIZES | {empty: 0}).program
    assert {letters(each) for each in program.variants} == {CASES[name].launches}


def test_an_assumption_does_not_hide_a_matrix():
    math, steps = "y = reshape(a, [M, K]) @ b", "cublas y; assume M>=1; assume M<=1"
    case = Case(pair(a="[K, M]"), "y", math, steps, "c")
    program = checked(case, simulate, False, SIZES | {"M": 1}).program
    assert {letters(each) for each in program.variants} == {case.launches}


def planned(case, text=None, **options):
    source = read_source(text or case.text, "case.fir")
    if "hints" not in options:
        options["bind"] = {
            n: x for n, x in (LARGE | options.get("bind", {})).items() if n in case.inputs
        }
    return compile_source(source, Options(**options))


@pytest.mark.parametrize(
    ("inputs", "outputs", "math", "options", "launches"),
    [
        (HALVES, "y: bfloat16", "y = a @ b", {}, "c"),
        (LINEAR, "y: bfloat16", "y = linear(a, b)", {"bind": {"M": 1}}, "k"),
        (pair(), "y", "y = a @ b", {"bind": {"M": 9, "N": 9, "K": 9}}, "k"),
        (pair(), "y", "y = a @ b", {"scheduler": "reduction"}, "k"),
        (pair(), "y", "y = a @ b", {"target": Target(batch_invariant=True)}, "k"),
        (pair(), "y", "y = sum(a[..., None] * b, axis=1)", {}, "k"),
        (pair("int8"), "y", "y = a @ b", {}, "k"),
    ],
)
def test_cost_gives_only_large_products_of_floats_to_cublas(
    inputs, outputs, math, options, launches
):
    program = planned(Case(inputs, outputs, math, "", ""), **options).program
    assert letters(program.variants[0]) == launches
    assert ("cublas" in print_cuda(program).lower()) == ("c" in launches)


@pytest.mark.parametrize(("output", "dtype"), [("bfloat16", "bfloat16"), ("float", "float")])
def test_a_computed_factor_goes_in_parts_only_towards_narrow_outputs(output, dtype):
    program = planned(Case(HALVES, f"y: {output}", "y = tanh(a) @ b", "", "")).program
    assert [str(each.call.a.dtype) for each in program.variants[0].kernels if each.call] == [dtype]


def test_a_variant_for_few_rows_passes_many_on():
    hints = {"M": 1, "N": 2048, "K": 2048}
    program = planned(CASES["linear"], hints=hints).program
    assert [letters(program.choose(hints | {"M": m}, {})) for m in (1, 500)] == ["k", "c"]


def test_what_is_printed_compiles_to_the_same():
    case = Case(HALVES, "y: bfloat16", "t = tanh(a) @ b; y = relu(t)", "", "")
    first, math = planned(case), read_source(case.text, "case.fir").fusion
    again = planned(case, case.text + format_schedule(first.steps))
    assert print_cuda(again.program) == print_cuda(first.program)
    assert "link with -lcublas" in print_cuda(first.program)
    for text in (print_fusion(math), print_short(math), print_fusion(first.scheduled[0])):
        assert letters(planned(case, text).program.variants[0]) == "kck"


@pytest.mark.parametrize(
    ("inputs", "outputs", "math", "message"),
    [
        (pair(), "y", "y = a + 1", "y is no sum of the products of two tensors"),
        (pair("int"), "y", "y = a @ b", "sums in float or double, but y is int64"),
        (pair(), "y: half", "y = a @ b", "cannot store y with its type and layout; name the sum"),
    ],
)
def test_the_step_says_why_it_does_not_apply(inputs, outputs, math, message):
    with pytest.raises(Refusal, match=message):
        checked(Case(inputs, outputs, math, "cublas y", ""), simulate, True)


def test_explain_lists_and_estimates_the_call(cli):
    line = "explain samples/serving/linear_gelu_residual.fir --bind B=8,T=2048,D=4096"
    data = json.loads(cli(f"{line} --format json").stdout)
    call, rest = data["kernels"]
    assert (call["scheduler"], call["bound"], call["reads"]) == ("cublas", "arithmetic", ["w", "x"])
    sizes = {"batch": 1, "rows": 16384, "depth": 4096, "columns": 4096}
    assert call["call"] == {"type": "bfloat16", **sizes}
    assert data["estimate_us"] == pytest.approx(call["estimate_us"] + rest["estimate_us"], 1e-3)
