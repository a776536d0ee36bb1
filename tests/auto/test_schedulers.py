"""Each path of the heuristics: that the sizes lead to it, and that it is right.

The leading size is only hinted, so the schedule is that of a large tensor and the run is small.
"""

import numpy as np
import pytest

from fusec.lower.kernel_ir import Apply, For, Load, Space, VectorLoad, VectorMove, VectorStore, walk
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement
from fusec.simulator.simulate import simulate
from fusec.target import Target
from tests.lower.lowered import text_of

X = "x: bfloat16[M, N]"
SOFTMAX = "e = exp(x - max(x, axis=1, keepdims=true)); y = e / sum(e, axis=1, keepdims=true)"
NORM = "d = x - mean(x, axis=1, keepdims=true); y = d * rsqrt(mean(d * d, axis=1, keepdims=true))"
BOTH = "y = x - mean(x, axis=1, keepdims=true); z = sum(x * x, axis=0)"
STACKED = "".join(f"t{n + 1} = t{n} - max(t{n}, axis=1)[:, None] * 0.5;" for n in range(30))
NARROW = "y: bfloat16"


def run(inputs, outputs, math, rows=3, hint=8192, given=None, target=None, **bind):
    source = read_source(text_of(inputs, outputs, math, ""), "case.fir")
    options = Options(bind=bind, hints={"M": hint}, target=target or Target())
    compiled = compile_source(source, options)
    arrays, sizes = prepare_inputs(source.fusion, given or {}, {"M": rows, **bind})
    assert compiled.program.choose(sizes, {}) is compiled.program.variants[0]
    got = simulate(compiled.program, arrays, sizes)
    require_agreement(check_outputs(source.fusion, arrays, sizes, got))
    return compiled


def kernels(compiled):
    return compiled.program.variants[0].kernels


def found(compiled, kind):
    return [n for kernel in kernels(compiled) for n in walk(kernel.body) if isinstance(n, kind)]


def steps(compiled):
    """The names of the steps of the first variant."""
    names = [step.name for step in compiled.steps]
    return set(names[: names.index("variant", 2)])


def schedulers(compiled):
    return [choice.scheduler for choice in compiled.choices[0]]


@pytest.mark.parametrize("columns", [1024, 1001, 4099])
@pytest.mark.parametrize("math", ["y = x + w", NORM + " * w"])
def test_rows_of_any_length_move_as_16_byte_vectors(math, columns):
    compiled = run(X + "; w: bfloat16[N]", NARROW, math, rows=11, N=columns)
    assert {each.width for each in found(compiled, VectorStore)} == {8}
    assert {each.source.name for each in found(compiled, VectorLoad)} == {"x", "w"}
    assert ("align" in steps(compiled)) == (columns % 8 != 0)


def test_slices_at_any_offset_are_loaded_as_vectors_and_shifted():
    compiled = run(X, NARROW, "y = x[:, 3:-2] * x[:, :-5]", N=1029)
    assert {str(each.shift) for each in found(compiled, VectorMove)} - {"0"}


@pytest.mark.parametrize("width", [37, 74, 52])
def test_vectors_cross_short_rows(width):
    inputs = "x: bfloat16[M, 5, 3, N]; c: bfloat16[5, 1, N]; s: bfloat16[3, 1]"
    compiled = run(inputs, NARROW, "y = cat([x[..., 9:], -x[..., :9]], axis=3) * c + s", N=width)
    assert {each.width for each in found(compiled, VectorStore)} == {8}


def test_blocks_that_reuse_a_large_tensor_run_together():
    small_cache = Target(l2_bytes=1 << 14)
    inputs = "x: float[M, 16, N]; p: float[16, N]"
    for columns in (256, 257):
        compiled = run(inputs, "y", "y = x + p", target=small_cache, N=columns)
        loop = compiled.scheduled[0]["y"]
        outermost = next(t for t in loop.transforms if t.outputs == loop.loop[:1])
        assert outermost.inputs[1].extent.names == {"M"}


@pytest.mark.parametrize("math", [SOFTMAX, NORM])
@pytest.mark.parametrize(
    ("columns", "cluster", "reread"), [(30000, 1, False), (50257, 4, False), (700001, 16, True)]
)
def test_a_long_row_takes_a_cluster_or_a_second_pass(math, columns, cluster, reread):
    compiled = run(X, NARROW, math, rows=2, N=columns)
    assert [kernel.cluster[1] for kernel in kernels(compiled)] == [cluster]
    assert any(loop.backward for loop in found(compiled, For)) == reread
    assert ("one-pass" in steps(compiled)) == (reread or math == SOFTMAX)


def test_only_a_target_with_clusters_gets_them():
    compiled = run(X, NARROW, SOFTMAX, rows=2, target=Target(arch=80), N=131072)
    assert [kernel.cluster for kernel in kernels(compiled)] == [(1, 1, 1)]


@pytest.mark.parametrize(
    "math", [SOFTMAX, "y = log(sum(exp(x - max(x, axis=1)[:, None]), axis=1))"]
)
def test_one_pass_keeps_infinities_and_nans(math):
    x = np.random.default_rng(0).normal(size=(5, 40001))
    x[0], x[1, :15000], x[2, 7], x[3, 19999] = -np.inf, -np.inf, np.inf, np.nan
    compiled = run("x: float[M, N]", "y", math, 5, given={"x": x}, target=Target(80), N=40001)
    assert "one-pass" in steps(compiled)


def test_one_pass_variance_survives_a_large_mean():
    x = 1e3 + np.random.default_rng(0).normal(size=(2, 20001))
    math = "d = x - mean(x, axis=1, keepdims=true); y = mean(d * d, axis=1)"
    assert "one-pass" in steps(run("x: float[M, N]", "y", math, 2, given={"x": x}, N=20001))


@pytest.mark.parametrize("columns", [128, 1001, 4096])
def test_row_and_column_sums_take_one_pass_and_a_small_kernel(columns):
    compiled = run(X, NARROW + "; z", BOTH, rows=70, hint=64, N=columns)
    assert schedulers(compiled) == ["normalization", "reduction"]
    assert "x" not in {buffer.name for buffer in kernels(compiled)[1].buffers}
    assert "prefetch" in steps(compiled)


@pytest.mark.parametrize(("columns", "cluster"), [(12288, 2), (9001, 2), (20000, 4)])
def test_a_cluster_keeps_the_column_sums_of_a_long_row(columns, cluster):
    small = Target(multiprocessors=8)
    compiled = run(X, NARROW + "; z", BOTH, rows=19, hint=64, target=small, N=columns)
    assert [kernel.cluster[1] for kernel in kernels(compiled)] == [cluster, 1]
    assert "x" not in {buffer.name for buffer in kernels(compiled)[1].buffers}


def passes_over(compiled, name):
    return sum(name in {each.name for each in kernel.buffers} for kernel in kernels(compiled))


@pytest.mark.parametrize(
    "math",
    [
        "y = x / max(abs(x), axis=1)[:, None] + z / max(abs(z), axis=1)[:, None]",
        "a = x - mean(x, axis=1)[:, None]; y = sum(a * (z - mean(z, axis=1)[:, None]), axis=1)",
        "y = sum(x * x, axis=0) * sum(z * z, axis=0) - sum(x * z, axis=0)",
        "y = sum(x * x) + sum(z * z) - sum(x * z)",
    ],
)
def test_reductions_of_two_inputs_that_meet_later_share_a_pass(math):
    compiled = run(X + "; z: bfloat16[M, N]", "y", math, N=1000)
    assert passes_over(compiled, "x") == passes_over(compiled, "z") == 1


@pytest.mark.parametrize("total", ["max(abs(y))", "var(y)", "argmax(x)", "sum(x, axis=[1, 2])"])
def test_a_total_is_first_reduced_along_the_rows_of_a_normalization(total):
    math = f"{NORM.replace('axis=1', 'axis=2')}; z = {total}"
    assert passes_over(run("x: bfloat16[M, 5, N]", NARROW + "; z", math, N=1001), "x") == 1


@pytest.mark.parametrize("hint", [3, 2000])
@pytest.mark.parametrize("columns", [128, 4096])
@pytest.mark.parametrize("axes", ["1", "[0, 1]", "[1, 2]"])
def test_column_sums_for_each_sample_or_head_share_the_pass_of_the_rows(axes, columns, hint):
    math = f"y = x - mean(x, axis=3, keepdims=true); z = sum(x * y, axis={axes})"
    inputs, small = "x: bfloat16[M, 37, 3, N]", Target(multiprocessors=8)
    compiled = run(inputs, NARROW + "; z", math, 2, hint, target=small, N=columns)
    assert schedulers(compiled) == ["normalization", "reduction"]
    assert passes_over(compiled, "x") == 1


@pytest.mark.parametrize("shape", ["M, -1, {}", "-1, {}"])
@pytest.mark.parametrize(("columns", "group"), [(4096, 128), (96, 16), (7168, 32), (65536, 1024)])
def test_groups_within_a_normalized_row_are_reduced_in_its_registers(columns, group, shape):
    math = f"""n = x * rsqrt(mean(x * x, axis=1, keepdims=true));
        v = reshape(n, [{shape.format(group)}]);
        s = max(abs(v), axis=-1, keepdims=true) / 448.0;
        y = reshape(v / s, [M, N])"""
    compiled = run(f"x: bfloat16[M, {columns}]", NARROW + "; s", math.replace("N", str(columns)))
    assert len(kernels(compiled)) == 1


def test_a_read_of_another_group_is_cut():
    math = """v = reshape(x / max(abs(x), axis=1, keepdims=true), [M, 8, 32]);
        y = v - pad(max(v, axis=2, keepdims=true)[:, 1:], [[0, 0], [0, 1], [0, 0]])"""
    compiled = run("x: float[M, 256]", "y", math)
    assert any("groups of" in why for why in compiled.choices[0][-1].cuts.values())


@pytest.mark.parametrize("reduce", ["any(x > 4.0, axis=1)", "max(cast(x, int8), axis=1)"])
def test_a_cluster_exchanges_narrow_states(reduce):
    compiled = run(X, NARROW, f"y = x * {reduce}[:, None]", N=65536)
    assert kernels(compiled)[0].cluster[1] > 1


@pytest.mark.parametrize(("run_length", "first"), [(10, "reduction"), (64, "normalization")])
def test_rows_in_short_pieces_are_reduced_as_columns_first(run_length, first):
    math = NORM.replace("axis=1", "axis=[1, 3]")
    compiled = run("x: bfloat16[M, 70, 3, N]", NARROW, math, N=run_length)
    assert schedulers(compiled)[0] == first
    assert sum("x" in {each.name for each in k.buffers} for k in kernels(compiled)) <= 2


def test_outputs_that_share_only_a_computed_tensor_share_a_kernel():
    math = "k = rand([M, N], 1, 0) > 0.1; y = where(k, x * 2, 0.0) + x"
    assert len(kernels(run(X, NARROW + "; k", math, N=64))) == 1


@pytest.mark.parametrize("reduce", ["argmax", "argmin"])
def test_the_first_best_wins_across_tiles_and_threads(reduce):
    x = np.random.default_rng(0).integers(-3, 4, (5, 20001)).astype(float)
    x[0], x[1], x[2, [9000, 17000]], x[3, -1] = -np.inf, np.inf, np.nan, np.nan
    run("x: float[M, N]", "y", f"y = {reduce}(x, axis=1)", 5, given={"x": x}, N=20001)


def test_a_column_sum_of_a_square_is_not_taken_for_a_row_sum():
    source = read_source(text_of("x: float[512, 512]", "y; z", BOTH, ""), "case.fir")
    assert [kernel.writes for kernel in kernels(compile_source(source, Options()))][1] == ("z",)


@pytest.mark.parametrize("columns", [3, 127, 512])
@pytest.mark.parametrize("reduce", ["sum", "var", "argmax"])
@pytest.mark.parametrize("axis", ["", ", axis=0"])
def test_reductions_across_blocks_leave_partial_results(reduce, axis, columns):
    small = Target(multiprocessors=4)
    compiled = run(X, "y", f"y = {reduce}(x{axis})", 301, 10**5, target=small, N=columns)
    assert schedulers(compiled) == ["reduction", "reduction"]
    assert "across blocks" in next(iter(compiled.choices[0][1].cuts.values()))


def test_an_output_shares_a_misaligned_column_sums_loads():
    math = "y = x * w; z = sum(y, axis=0)"
    compiled = run(X + "; w: bfloat16[N]", NARROW + "; z", math, 50, 10**5, N=259)
    assert [kernel.writes[0] for kernel in kernels(compiled)] == ["y", "z"]
    assert [each.width for each in found(compiled, VectorStore) if each.target.name == "y"] == [8]


@pytest.mark.parametrize("columns", [3, 30, 77])
def test_column_sums_of_any_width_load_only_aligned_vectors(columns):
    compiled = run(X, "y", "y = sum(x, axis=0)", 203, 10**7, N=columns)
    assert {each.target.packed for each in found(compiled, VectorLoad)} == {8}
    assert {str(each.shift) for each in found(compiled, VectorMove)} == {"0"}


def test_column_sums_are_shared_among_blocks_by_the_real_sizes():
    source = read_source(text_of(X, "y", "y = sum(x, axis=0)", ""), "case.fir")
    compiled = compile_source(source, Options(hints={"M": 1 << 24, "N": 8}))

    def blocks(**sizes):
        return [extent.evaluate(sizes | {"N.over8": sizes["N"] // 8}) for extent in grid]

    grid = kernels(compiled)[0].grid
    assert blocks(M=1 << 24, N=8) == [1, 528, 1]
    assert blocks(M=1 << 24, N=32) == [4, 132, 1]
    assert blocks(M=5, N=8) == [1, 1, 1]


@pytest.mark.parametrize("hint", [150, 700])
def test_a_normalization_over_an_outer_axis_keeps_its_columns_in_registers(hint):
    compiled = run(X, NARROW, NORM.replace("axis=1", "axis=0"), hint - 7, hint, N=4224)
    assert [each.source.name for each in found(compiled, VectorLoad)] == ["x"]


@pytest.mark.parametrize("columns", [3, 17, 77])
def test_short_ragged_rows_are_stored_as_vectors_through_a_tile(columns):
    compiled = run(X, NARROW, SOFTMAX, 301, 10**6, N=columns)
    assert [each.width for each in found(compiled, VectorStore)] == [8]


@pytest.mark.parametrize(("columns", "repeat"), [(3, 4), (5, 2)])
def test_a_thread_takes_several_of_the_shortest_rows(columns, repeat):
    compiled = run(X, "y", "y = max(x, axis=1)", 1301, 10**7, N=columns)
    assert compiled.choices[0][0].parameters["repeat"] == repeat


@pytest.mark.parametrize("heads", [3, 6, 7])
def test_a_thread_loads_what_all_heads_share_once(heads):
    inputs = "x: float[M, N, 8]; a: float[M, 1, 8]; b: float[M, 1, 8]; c: float[M, 1, 8]"
    compiled = run(inputs, "y", "y = x * a * b + c", 37, 1 << 16, N=heads)
    held = {n.source.name: n.target.size.constant for n in found(compiled, VectorLoad)}
    assert held == {"x": 12 if heads < 7 else 16, "a": 4, "b": 4, "c": 4}
    inside = [n for loop in found(compiled, For) for n in walk(loop.body)]
    assert {n.source.name for n in inside if isinstance(n, VectorLoad)} == {"x"}


def test_long_runs_of_odd_length_are_each_reduced_as_a_row_of_vectors():
    compiled = run("x: bfloat16[M, 3, N]", "y", "y = var(x, axis=[0, 2])", 2, 512, N=601)
    assert {n.target.packed for n in found(compiled, VectorLoad) if n.source.name == "x"} == {8}


@pytest.mark.parametrize("total", ["", "; a"])
def test_a_turned_copy_of_an_output_gets_tiles_of_its_own(total):
    math = "y = x * 3; t = permute(y, [1, 0]); a = max(abs(x))"
    compiled = run(X, "y: half; t: half" + total, math, 136, N=72)
    assert schedulers(compiled)[-1] == "transpose"


@pytest.mark.parametrize("side", [17, 24, 67, 131, 152])
def test_one_tile_spans_a_short_side(side):
    compiled = run("x: bfloat16[M, N, 136]", "y", "y = permute(x, [0, 2, 1])", N=side)
    assert compiled.choices[0][0].parameters["tile_across"] == side


def test_a_normalization_over_an_outer_axis_is_one_kernel_if_there_are_enough_columns():
    math = SOFTMAX.replace("axis=1", "axis=0")
    assert schedulers(run(X, NARROW, math, rows=40, N=4096)) == ["normalization"]


@pytest.mark.parametrize("dtype", ["float", "bfloat16"])
@pytest.mark.parametrize(("shape", "lanes"), [((8, 12, 72), 16), ((7, 11, 71), 0)])
def test_a_transpose_goes_through_shared_memory(dtype, shape, lanes):
    inputs = f"x: {dtype}[M, {', '.join(map(str, shape))}]"
    compiled = run(inputs, "y", "y = permute(x, [0, 3, 1, 2])")
    assert schedulers(compiled) == ["transpose"]
    widths = {each.width * each.target.dtype.size for each in found(compiled, VectorStore)}
    assert widths == ({lanes} if lanes else set())


def test_a_transposes_tile_is_free_of_bank_conflicts():
    for dtype in ("float", "bfloat16"):
        compiled = run(f"x: {dtype}[M, 128, 128]", "y", "y = permute(x, [0, 2, 1])")
        (read,) = [each for each in found(compiled, Load) if each.buffer.space is Space.SHARED]
        for warp in range(4):
            lanes = {"threadIdx.x": np.arange(32) + 32 * warp}
            at = read.at.evaluate(dict.fromkeys(read.at.names, 1) | lanes)
            words = np.unique(at * read.buffer.dtype.size // 4)
            assert len(set(words % 32)) == len(words)


@pytest.mark.parametrize(
    ("math", "count"),
    [
        ("t = sin(x); y = t[:, 2:] + t[:, 1:-1] + t[:, :-2]", 1),
        ("n = x / sum(x * x, axis=1, keepdims=true); y = cat([n[:, 8:], n[:, :8]], axis=1)", 1),
        ("y = cast(cumsum(x, axis=1), half)", 1),
        ("s = sum(x, axis=1, keepdims=true); y = x[1:] * s[:-1]", 2),
        (f"t0 = set(x); {STACKED} y = t30", 1),
    ],
    ids=["stencil", "turned after a norm", "scan and cast", "another row's sum", "stacked norms"],
)
def test_cuts_are_made_only_where_blocks_need_each_other(math, count):
    compiled = run("x: float[M, N]", "y", math, N=64)
    assert len(kernels(compiled)) == count
    assert [bool(choice.cuts) for choice in compiled.choices[0]] == [False, True][:count]


@pytest.mark.parametrize("columns", [64, 1001])
def test_a_one_hot_matches_only_positions_that_exist(columns):
    target = np.array([0, columns - 1, -1, columns, 2**32 + 1, -(2**63), 2**63 - 1])
    inputs, math = (
        "x: float[M, N]; t: int64[M]",
        "y = x * (iota(N) == t[:, None]) + max(x, axis=1)[:, None]",
    )
    run(inputs, "y", math, rows=7, given={"t": target}, N=columns)


def test_a_tensor_that_is_read_in_ever_more_ways_is_stored():
    rounds = "".join(f"t{n + 1} = t{n}[:, 1:] + t{n}[:, :-1];" for n in range(30))
    compiled = run("t0: double[M, N]", "t30", rounds[:-1], N=40)
    assert 1 < len(kernels(compiled)) < 6
    assert "too many to recompute" in next(iter(compiled.choices[0][1].cuts.values()))


@pytest.mark.parametrize(
    ("output", "math", "target", "approximate"),
    [
        (NARROW, "y = exp(x)", Target(), True),
        (NARROW, "y = exp(x)", Target(exact_math=True), False),
        ("y", "y = exp(x)", Target(), False),
        (NARROW, "y = floor(x / 3.0)", Target(), False),
    ],
)
def test_approximations_reach_only_narrow_outputs(output, math, target, approximate):
    compiled = run(X, output, math, target=target, N=16)
    assert any(each.approximate for each in found(compiled, Apply)) == approximate


@pytest.mark.parametrize(
    ("columns", "address", "variant"), [(4096, 0, 0), (4104, 0, 1), (77, 0, 1), (4096, 2, 2)]
)
def test_unbound_sizes_pick_a_variant_by_size_and_alignment(columns, address, variant):
    source = read_source(text_of(X, NARROW, SOFTMAX, ""), "case.fir")
    program = compile_source(source, Options()).program
    arrays, sizes = prepare_inputs(source.fusion, {}, {"M": 3, "N": columns})
    assert program.choose(sizes, {"x": address}) is program.variants[variant]
    got = simulate(program, arrays, sizes, {"x": address})
    require_agreement(check_outputs(source.fusion, arrays, sizes, got))
    assert program.choose({"M": 2**20, "N": 4096}, {}).kernels[0].index_bits == 64


def test_a_step_that_the_automatic_schedule_overrides_gets_a_warning():
    text = text_of(X, "y", "t = exp(x); y = t + 1", "set-memory t,shared")
    (notice,) = compile_source(read_source(text, "case.fir"), Options()).program.notices
    assert "set-memory alone is no schedule" in notice.message
