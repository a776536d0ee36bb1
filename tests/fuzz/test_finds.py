"""What the fuzzer has found, each in its smallest form."""

import pytest

from fusec.errors import Refusal
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement
from fusec.reference.evaluate import evaluate
from fusec.schedule import apply_steps, split_variants
from fusec.simulator.simulate import simulate
from fusec.symbolic import as_expr, floor_div, symbol
from fusec.target import CARDS, Target
from fusec.write import print_fusion

# Inputs, outputs, math and steps, with semicolons for line breaks; then options and sizes.
FINDS = {
    "a stored pad writes its padding": ("x: float[3]", "y", "y = pad(x, [[2, 1]], value=1)", ""),
    "all lanes shuffle in a logical reduction": ("x: bool[2048]", "y", "y = all(x)", ""),
    "a scatter along an axis of size 1 is no vector store": (
        "x: half[512, 1]; i: int64[512, 1]; v: half[512, 1]", "y",
        "y = scatter(x, i, v, axis=1)", "",
    ),
    "small blocks do not ask for too many residents": (
        "x: uint8[8, 3]", "y; z", "y = sum(x, axis=0); z = x - max(x, axis=1, keepdims=true)", "",
    ),
    "a consumer gets its loops before its producer is inlined": (
        "x: double[96, 24]", "y", "y = argmin(max(x, axis=0))", "",
    ),
    "an overwritten input is not loaded again": (
        "x: float[127, 33]; w: float[127, 33]", "y: float inplace(w); z",
        "y = x - w; z = reshape(y * x, [-1])", "", Options(aligned=False),
    ),
    "two passes over a tile share one index": (
        "x: float[9]; i: int64[6]", "y", "y = var(index_select(x + 1, i, axis=0))", "recompute",
    ),
    "a view's extents are not replayed across a pad": (
        "x: float[3, 4]", "y; z", "t = reshape(x, [12]); y = pad(t, [[1, 1]]); z = x + 1",
        "propagate-from z",
    ),
    "a factor of 0 is not replayed across a pad": (
        "x: float[0]", "y; z", "y = pad(x, [[1, 1]]); z = reshape(x, [0, 2])", "propagate-from z",
    ),
    "a row that is aligned twice keeps its loop through an rfactor": (
        "x: float[8, 7]", "y", "y = sum(x, axis=1)",
        "align y,0,8; align y,0,4; split y,-1,4,outer; rfactor y,2",
    ),
    "a resized row that is aligned twice keeps its index through an rfactor": (
        "x: float[5, 3]", "y", "y = sum(x, axis=1)",
        "resize y,0,2,3; align y,0,2; align y,0,4; split y,0,2,outer; rfactor y,2",
    ),
    "joining aligned rows again does not undo the alignment of their columns": (
        "x: float[4, 8]", "y", "y = sum(x, axis=1)",
        "split y,0,4; split y,-1,3; align y,1,4; merge y,0,1; align y,0,2; rfactor y,2",
    ),
    "an empty reduction is aligned by two different rows": (
        "x: bool[4, 5, 3, 0]", "y", "y = any(x, axis=3)",
        "align y,1,2; align y,2,2; split y,2,3,outer; align y,3,2; rfactor y,4",
    ),
    "an aligned row stays expanded through an rfactor": (
        "x: float[8, 4]", "y", "t = expand(x[:, None], [8, 0, 4]); y = sum(t, axis=2)",
        "align y.1,1,4; rfactor y.1,2",
    ),
    "an empty view's merge is not undone on the axis that a reduction keeps": (
        "x: float[3, 2, 0]", "y", "v = reshape(x, [3, 3, 2, 0]); y = sum(v, axis=3)",
        "propagate-from x",
    ),
    "a scan shorter than a warp is in order": ("x: float[5, 19]", "y", "y = cumsum(x, axis=1)", ""),
    "a prefetch does not read what another block writes in place": (
        "x: float[6, 64]", "y: float inplace(x)", "y = x + 1",
        "split y,-1,3,outer; parallelize y,1,BIDx; prefetch y,-1",
    ),
    "staging an in-place output leaves its readers in their kernels": (
        "x: float[1, N]", "t: float inplace(x); y; z",
        "t = x + 1; u = reshape(t - max(t, axis=-1, keepdims=true), [-1, 2]);"
        "y = u - min(u, axis=-1, keepdims=true); z = t - min(t, axis=-1, keepdims=true)",
        "", Options(hints={"N": 512}),
    ),
    "shared memory is not prefetched": (
        "x: float[11, 2]", "y", "t = x + 1; y = t * 2",
        "inline-most; set-memory t,shared; prefetch t,-1",
    ),
    "loops in different kernels may have different types": (
        "x: float[300, 3]", "y", "t = cumsum(x, axis=1); y = min(t, axis=1)",
        "split t,0,128; parallelize t,0,BIDx; parallelize t,1,TIDx; segment t;"
        "split y,0,128; parallelize y,0,BIDx; parallelize y,1,TIDy; segment y; inline t,2",
    ),
    "an empty view's split is not replayed on a broadcast": (
        "x: float[5, 0]; w: float[5, 1]", "y; z", "y = reshape(x + w, [0, 5]); z = w * 2",
        "propagate-from y",
    ),
    "a reduction loop that holds part of a broadcast stores its result once": (
        "x: float[6, 1]", "y", "y = min(x, axis=0)", "split y,1,2,outer; merge y,0",
    ),
    "a reduction loop that holds part of a broadcast adds each element once": (
        "x: float[6, 1]", "y", "y = sum(x, axis=0)",
        "split y,1,2,outer; merge y,0; parallelize y,0,TIDx",
    ),
    "a reshape keeps an axis of at most 1 that may be empty": (
        "x: float[4, N]", "y", "y = reshape(x[:, 9:10], [2, -1])", "", Options(), {"N": 5},
    ),
    "the index of a row is not trusted where rows are empty": (
        "x: half[M, M, N, 1]; v: bool[M, M, N]; i: int64[M, M, N]", "y",
        "s = scatter(all(x, axis=3), i, v, axis=1);"
        "t = s * 1.0 - max(s * 1.0, axis=-1, keepdims=true);"
        "y = min(reshape(t, [-1, 2, N]), axis=0)",
        "", Options(hints={"M": 3001, "N": 2}), {"M": 4, "N": 0},
    ),
    "reductions that overflow shared memory together get a kernel each": (
        "x: float[200, 128]", ";".join(f"y{n}" for n in range(30)),
        ";".join(f"y{n} = sum(x * {n}.5, axis=0)" for n in range(30)),
        "", Options(target=Target(shared_bytes=16 << 10)),
    ),
    "a constant is rounded to float on its way to double": (
        "x: double[8]", "y; z", "y = x * cast(0.1, float); z = x + full([8], 0.1, float)", "",
    ),
    "other threads wait for the sum of nothing": (
        "x: float[4, 0]", "y", "t = sum(x, axis=1); y = t[1:] + t[:-1]",
        "recompute; set-memory t,shared; parallelize t,0,TIDx; parallelize y,0,TIDx",
    ),
    "partial results are merged into an in-place output": (
        "x: index[N, N]; w: float[5, N]", "y: float inplace(w)", "y = linear(w, x * 1.0)",
        "", None, {"N": 8},
    ),
    "a shared launch of empty jobs has threads": (
        "x: float[96, 2, 0]", "y; z", "t = argmax(x, axis=0); y = t[:, 8:]; z = y[0]",
        "reorder t,2,1,0; parallelize t,0,BIDy; parallelize-like t; share-launch y,z",
    ),
    "a cluster's scan counts the shared memory of all its columns": (
        "x: float[M, T, N]; a: int8[T, N]", "y", "y = recurrence(a * 0.25, x, axis=1)", "",
        Options(hints={"T": 7, "N": 128}, target=Target(90, 2, 1 << 14, 48 << 10, 16384)),
        {"M": 3, "T": 5, "N": 128},
    ),
    "a sum in a fixed order fits, whatever it loads": (
        "x: double[3001]", "y", "y = var(x[4:] - x[:-4], axis=0)", "",
        Options(target=Target(batch_invariant=True)),
    ),
    "a turned stream may start with a dimension that the largest tensor lacks": (
        "x: uint4[N, N]; w: index[N, 1, N / 4]", "r; y",
        "r = reshape(x, [N, 4, N / 4]); a = (w & r) * 1.0; b = a - max(a, axis=-1, keepdims=true);"
        "c = reshape(b, [-1, 2, N / 4]); y = cumsum(c || min(c, axis=0), axis=2)", "",
        Options(hints={"N": 1}), {"N": 8},
    ),
    "a sorted broadcast takes no threads": (
        "x: float[2, 127, 1]", "y", "t = sort(x * 2.0, axis=2); y = sort(t, axis=1) + 1.0",
        "split y,2,4; reorder y,1,3,2,0; propagate-from y; parallelize y,0,TIDx;"
        "parallelize y,1,TIDx; parallelize-like y",
    ),
    "a turned input may lack a part of a band": (
        "x: int16[A, B, C]; w: double[B, C]", "y: half order(2, 0, 1)", "y = lerp(w, x, 0.5)", "",
        Options(hints={"A": 7, "B": 1024, "C": 1 << 20}), {"A": 7, "B": 8, "C": 8},
    ),
    "a sort's block fits a card with few registers": (
        "x: float8_e8m0[4104, 6]; w: float[4104, 6]", "y",
        "y = sort(isinf(log(x * 1.0)) / (abs(w) + 1), axis=0)", "",
        Options(target=Target(90, 2, 1 << 14, 48 << 10, 16384)),
    ),
    "a shifted vector is in place before a reader that leaves its loop": (
        "a: float[B, 3, 3]", "y",
        "y = tril(a, -1); for i in range(1, 3) {"
        "y[:, i, :i] += sum(y[:, i, :, None] * y[:, :, :i], axis=1); } y += eye(3, float)", "",
        None, {"B": 256},
    ),
    "partial results may be merged at an irregular address": (
        "x: int[M, M, 2, N]", "y",
        "a = argmax(cummax(x, axis=2), axis=0); b = reshape(flip(a, axis=2), [M, N, 2]) * 1.0;"
        "y = exp(b - max(b, axis=[0, 2], keepdims=true))", "", None, {"M": 8, "N": 3},
    ),
    "a stored index is read after a call without its value being computed again": (
        "x: float[3, 4]", "at; y",
        "s = sum(x, axis=1, keepdims=true); at = argmin(s, axis=[0, 1]); p = sum(s * s, axis=0);"
        "y = s * p / (at + 1.0)", "cublas p; split y,0,128",
    ),
    "columns that a cluster cannot exchange go to one block": (
        "x: bool[M, N]", "y: float", "y = all(x, axis=0) / (abs(x * 1.0) + 1)", "",
        Options(hints={"M": 50257}, target=Target(90, 2, 1 << 14, 48 << 10, 16384)),
        {"M": 96, "N": 2},
    ),
    "lgamma is no mma": ("x: double[8]", "y", "y = lgamma(abs(x) + 1.0)", ""),
}  # fmt: skip


def check_find(inputs, outputs, math, steps, options=None, sizes=None):
    inputs, outputs, steps = (part.replace(";", "\n") for part in (inputs, outputs, steps))
    text = f"Inputs:\n{inputs}\nOutputs:\n{outputs}\n%kernel_math {{\n{math};\n}}\n"
    source = read_source(text + f"%schedule {{\n{steps}\n}}\n", "find.fir")
    arrays, sizes = prepare_inputs(source.fusion, {}, sizes)
    got = simulate(compile_source(source, options or Options()).program, arrays, sizes)
    require_agreement(check_outputs(source.fusion, arrays, sizes, got))
    got = evaluate(apply_steps(source.fusion, source.steps), arrays, sizes)
    require_agreement(check_outputs(source.fusion, arrays, sizes, got))
    printed = print_fusion(source.fusion)
    assert print_fusion(read_source(printed, "printed.fir").fusion) == printed


@pytest.mark.parametrize("name", FINDS)
def test_the_kernels_and_the_steps_are_right_and_print_reads_back(name):
    check_find(*FINDS[name])


@pytest.mark.parametrize("op", ["cumsum", "sort"])
def test_blocks_cannot_share_an_ordered_axis_by_the_loops_before_its_reshape(op):
    math = f"y = {op}(reshape(reshape(x, [9]), [3, 3]), axis=1); t = x + 1; z = t * 2"
    steps = "propagate-from t; parallelize t,0,BIDz; parallelize-like t"
    with pytest.raises(Refusal, match=r"s(cann|ort)ed axis"):
        check_find("x: float[3, 3]", "y; z", math, steps)


def test_a_reshape_of_an_empty_tensor_reads_back_where_it_was_propagated():
    text = """Inputs: x: float[12, 0, 1] Outputs: y, z
    %kernel_math {
      a = reshape(reshape(x, [12, 3, 0, 1]), [12, 3, 0]);
      y = reshape(a, [12, 0, 3]);
      z = reshape(a[:, 3:-1, ::3] + a[:, 1:-3, ::3], [12, 0, 0])[..., ::2] * 2.0;
    }
    %schedule {
      propagate-from z
    }"""
    source = read_source(text, "find.fir")
    printed = print_fusion(apply_steps(source.fusion, source.steps))
    assert print_fusion(read_source(printed, "printed.fir").fusion) == printed


@pytest.mark.parametrize("step", ["view t,2,4", "pieces t,0,1"])
def test_an_expanded_tensor_is_not_rebuilt(step):
    math = "t = expand(x[:, None], [4, 2]) * 2.0; y = sum(t, axis=0)"
    with pytest.raises(Refusal, match="expanded axis"):
        check_find("x: float[4]", "y", math, step)


def test_a_quotient_by_zero_does_not_depend_on_how_its_dividend_is_spelled():
    row = floor_div(symbol("thread", limit=as_expr(128)), 16)
    assert floor_div(row, 0).evaluate({"thread": 127}) == 7


def test_what_merges_partial_results_leaves_none_of_its_own():
    math = """a = x * rsqrt(mean(x * x, axis=0, keepdims=true) + 1);
    b = (a * rsqrt(mean(a * a, axis=[0, 1], keepdims=true) + 1))[:, :8];
    total = sum(b - max(b, axis=0, keepdims=true)); y = x - sum(x, axis=0, keepdims=true);
    z = permute(b - sum(b, axis=1, keepdims=true), [1, 0]);"""
    text = f"Inputs: x: double[N, N] Outputs: total, y, z %kernel_math {{ {math} }}"
    compiled = compile_source(read_source(text, "find.fir"), Options(target=CARDS["b200"]))
    for steps in split_variants(compiled.steps):
        staged = [each.arguments[0] for each in steps if each.name == "rfactor"]
        assert len(staged) == len(set(staged))
