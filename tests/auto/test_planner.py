"""What the planner fuses and cuts, and that the kernels it chooses are right."""

from math import prod

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.lower.kernel_ir import Apply, Load, Space, VectorMove
from fusec.lower.kernels import KernelRefusal
from fusec.lower.lowering import lower
from fusec.pipeline import Options, compile_source
from fusec.read import read_file, read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement
from fusec.simulator.simulate import simulate
from fusec.target import Target
from tests.auto.planning import (
    BOTH,
    NARROW,
    NORM,
    SOFTMAX,
    STACKED,
    X,
    cost_of,
    found,
    kernels,
    launches,
    passes_over,
    planned,
    run,
    schedulers,
    source_of,
    steps,
)
from tests.lower.lowered import text_of


def test_slices_at_any_offset_are_loaded_as_vectors_and_shifted():
    compiled = run(X, NARROW, "y = x[:, 3:-2] * x[:, :-5]", N=1029)
    assert {str(each.shift) for each in found(compiled, VectorMove)} - {"0"}


def test_only_a_target_with_clusters_gets_them():
    compiled = run(X, NARROW, SOFTMAX, rows=2, target=Target(arch=80), N=131072)
    assert {kernel.cluster for kernel in launches(compiled)} == {(1, 1, 1)}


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


@pytest.mark.parametrize("hint", [2000])
@pytest.mark.parametrize("columns", [128, 4096])
@pytest.mark.parametrize("axes", ["1", "[0, 1]", "[1, 2]"])
def test_column_sums_for_each_sample_or_head_share_the_pass_of_the_rows(axes, columns, hint):
    math = f"y = x - mean(x, axis=3, keepdims=true); z = sum(x * y, axis={axes})"
    inputs, small = "x: bfloat16[M, 37, 3, N]", Target(multiprocessors=8)
    compiled = run(inputs, NARROW + "; z", math, 2, hint, target=small, N=columns)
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


def test_a_read_of_another_group_goes_through_shared_memory():
    math = """v = reshape(x / max(abs(x), axis=1, keepdims=true), [M, 8, 32]);
        y = v - pad(max(v, axis=2, keepdims=true)[:, 1:], [[0, 0], [0, 1], [0, 0]])"""
    compiled = run("x: float[M, 256]", "y", math)
    assert len(kernels(compiled)) == 1
    assert any(step.arguments[1:] == ("shared",) for step in compiled.steps)


@pytest.mark.parametrize("reduce", ["any(x > 4.0, axis=1)", "max(cast(x, int8), axis=1)"])
def test_a_cluster_exchanges_narrow_states(reduce):
    compiled = run(X, NARROW, f"y = x * {reduce}[:, None]", N=262144)
    assert launches(compiled)[0].cluster[1] > 1


def test_outputs_that_share_only_a_computed_tensor_share_a_kernel():
    math = "k = rand([M, N], 1, 0) > 0.1; y = where(k, x * 2, 0.0) + x"
    assert len(kernels(run(X, NARROW + "; k", math, N=64))) == 1


@pytest.mark.parametrize("reduce", ["argmax", "argmin"])
def test_the_first_best_wins_across_tiles_and_threads(reduce):
    x = np.random.default_rng(0).integers(-3, 4, (5, 20001)).astype(float)
    x[0], x[1], x[2, [9000, 17000]], x[3, -1] = -np.inf, np.inf, np.nan, np.nan
    run("x: float[M, N]", "y", f"y = {reduce}(x, axis=1)", 5, given={"x": x}, N=20001)


def test_a_column_sum_of_a_square_is_not_taken_for_a_row_sum():
    run("x: float[M, M]", "y; z", BOTH, rows=96, hint=512)


@pytest.mark.parametrize("columns", [3, 127, 512])
@pytest.mark.parametrize("reduce", ["sum", "var", "argmax"])
@pytest.mark.parametrize("axis", ["", ", axis=0"])
def test_reductions_across_blocks_leave_partial_results(reduce, axis, columns):
    small = Target(80, multiprocessors=4)
    compiled = run(X, "y", f"y = {reduce}(x{axis})", 301, 10**7, target=small, N=columns)
    assert schedulers(compiled) == ["reduction", "reduction"]
    assert "across blocks" in next(iter(compiled.choices[0][1].cuts.values()))


def test_column_sums_are_shared_among_blocks_by_the_real_sizes():
    options = Options(hints={"M": 1 << 24, "N": 8})
    grid = launches(compile_source(source_of(X, "y", "y = sum(x, axis=0)"), options))[0].grid

    def blocks(**sizes):
        return prod(extent.evaluate(sizes | {"N.over8": sizes["N"] // 8}) for extent in grid)

    assert 132 <= blocks(M=1 << 24, N=32) <= blocks(M=1 << 24, N=8)
    assert blocks(M=5, N=8) == 1


@pytest.mark.parametrize("math", [SOFTMAX, "y = sum(x, axis=1)", "y = x * x[:1]", "y = x.T"])
@pytest.mark.parametrize("sizes", [{"M": 1 << 20, "N": 8}, {"M": 8, "N": 1 << 20}])
def test_sizes_far_from_their_hints_launch_no_flood_of_threads(math, sizes):
    source = source_of(X, "y", math.replace("x.T", "permute(x, [1, 0])"))
    program = compile_source(source, Options(hints={"M": sizes["N"], "N": sizes["M"]})).program
    variant = program.choose(sizes, {})
    known = variant.all_sizes(sizes)
    threads = sum(prod(n.evaluate(known) for n in k.grid + k.block) for k in variant.kernels)
    assert threads <= 9 * prod(sizes.values())  # a warp for each row, in two kernels


def test_a_fixed_grid_is_no_larger_than_the_rows_that_walk_it():
    program = planned("x: float[M, N]", "y", "y = sort(x, axis=1)").program
    general = program.variants[-1]
    known = general.all_sizes({"M": 3, "N": 8})
    assert max(prod(n.evaluate(known) for n in each.grid) for each in general.kernels) < 64


def test_a_normalization_over_an_outer_axis_is_one_kernel_if_there_are_enough_columns():
    math = SOFTMAX.replace("axis=1", "axis=0")
    assert schedulers(run(X, NARROW, math, rows=9, N=4096)) == ["normalization"]


def test_a_transposes_tile_is_free_of_bank_conflicts():
    for dtype in ("float", "bfloat16"):
        compiled = planned(f"x: {dtype}[8191, 4099]", "y", "y = permute(x, [1, 0])")
        (read,) = [each for each in found(compiled, Load) if each.buffer.space is Space.SHARED]
        for warp in range(4):
            across = launches(compiled)[0].block[0].constant
            threads = np.arange(32) + 32 * warp
            lanes = {"threadIdx.x": threads % across, "threadIdx.y": threads // across}
            at = read.at.evaluate(dict.fromkeys(read.at.names, 1) | lanes)
            words = np.unique(at * read.buffer.dtype.size // 4)
            assert len(set(words % 32)) == len(words)


@pytest.mark.parametrize(
    ("math", "count"),
    [
        ("t = sin(x); y = t[:, 2:] + t[:, 1:-1] + t[:, :-2]", 1),
        ("n = x / sum(x * x, axis=1, keepdims=true); y = cat([n[:, 8:], n[:, :8]], axis=1)", 1),
        ("y = cast(cumsum(x, axis=1), half)", 1),
        ("s = sum(x, axis=1, keepdims=true); y = x[:-1] * s[1:]", 2),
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


def test_a_tensor_that_is_read_in_ever_more_ways_is_kept():
    rounds = "".join(f"t{n + 1} = t{n}[:, 1:] + t{n}[:, :-1];" for n in range(30))
    compiled = run("t0: double[M, N]", "t30", rounds[:-1], N=40)
    assert len(kernels(compiled)) < 6
    assert len(found(compiled, Apply)) < 30 * 30 * 8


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
    ("columns", "address", "variant"), [(4096, 0, 0), (4104, 0, 1), (1077, 0, 1), (4096, 2, 2)]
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


def test_a_refused_kernel_alone_takes_its_next_plan(monkeypatch):
    def refusing_once(name, math, schedules, target):
        monkeypatch.undo()
        raise KernelRefusal(Refusal("no room"), ["y"])

    def parameters():
        compiled = planned(X + "; w: float[N, N]", "y; z", SOFTMAX + "; z = w + 1", M=8192, N=4096)
        return {choice.writes: choice.parameters for choice in kernels(compiled)}

    before = parameters()
    monkeypatch.setattr("fusec.pipeline.lower", refusing_once)
    after = parameters()
    assert after[("z",)] == before[("z",)]
    assert after[("y",)] != before[("y",)]


def test_a_kernel_whose_tiles_are_all_refused_ends_without_one(monkeypatch):
    def refusing_tiles(name, math, schedules, target):
        if len(schedules[0].tensors) > len(math.tensors):
            raise KernelRefusal(Refusal("no proof"), ["y"])
        return lower(name, math, schedules, target)

    monkeypatch.setattr("fusec.pipeline.lower", refusing_tiles)
    compiled = planned(X, "y", "y = permute(x, [1, 0])", M=8192, N=4096)
    assert set(compiled.scheduled[0].tensors) == {"x", "y"}


def test_many_column_variances_beside_a_softmax_take_few_kernels():
    names = [f"v{n}" for n in range(12)]
    math = "".join(f"{name} = var(x * {n + 2}.0, axis=0);" for n, name in enumerate(names))
    compiled = planned(X, "; ".join(["y", *names]), math + SOFTMAX, M=4096, N=1024)
    assert len(launches(compiled)) <= 5
    assert len(kernels(compiled)) < len(names)


@pytest.mark.parametrize(
    ("sample", "scheduler"), [("cross_entropy", "reduction"), ("groupnorm_silu", "normalization")]
)
def test_a_named_scheduler_keeps_whole_what_could_be_cut(sample, scheduler):
    source = read_source(*read_file(f"samples/models/{sample}.fir"))
    assert schedulers(compile_source(source, Options(scheduler=scheduler))) == [scheduler]


def test_a_stored_tensor_and_a_function_of_its_halves_share_a_pass():
    math = "y = x + 1.0; z = y[:, :512] * tanh(y[:, 512:])"
    compiled = run(X, "y: bfloat16; z: bfloat16", math, hint=65536, N=1024)
    assert len(kernels(compiled)) == 1
    assert cost_of(compiled, 65536).share > 0.9
