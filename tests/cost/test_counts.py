"""Counts from kernel IR, on schedules by hand whose traffic can be worked out."""

import pytest
from pytest import approx

from fusec.cost.program import program_cost
from fusec.ir.fusion import StepText
from fusec.lower.sharing import share_launches
from fusec.pipeline import Options, compile_source
from fusec.target import Target
from tests.cost.costing import MB, cost_of, flat, source_of

X = "x: float[M, N]"
LARGE = {"M": 8192, "N": 4096}  # 128 MB
SCALE, TRANSPOSE = "y = x * 2.0;", "y = permute(x, [1, 0]);"
TWO_PASSES = (
    "recompute; split s,1,256; split y,1,256; parallelize s,0,BIDx; parallelize y,0,BIDx;"
    "parallelize s,2,TIDx; parallelize y,2,TIDx; inline s,1"
)
TILE = (
    "cache-after x,as=t; set-memory t,shared; split y,1,32; split y,0,32; reorder y,0,2,1,3;"
    "split t,1,32; split t,0,32; reorder t,2,0,1,3; parallelize y,0,BIDy; parallelize y,1,BIDx;"
    "parallelize y,2,TIDy; parallelize y,3,TIDx; parallelize t,2,TIDy; parallelize t,3,TIDx;"
    "inline t,2"
)


def megabytes(kernel):
    return kernel.counts.bytes_read / MB, kernel.counts.bytes_written / MB


def test_a_plain_kernel_moves_each_byte_once():
    cost = cost_of(X, "y", SCALE, flat(), M=8191, N=4099)
    (kernel,) = cost.kernels
    assert kernel.counts.bytes_read == kernel.counts.bytes_written == 8191 * 4099 * 4
    assert kernel.time.bound == "memory"
    assert 0.9 < cost.share < 1


@pytest.mark.parametrize(("step", "read"), [(2, 128), (8, 128), (32, 64)])
def test_a_strided_read_moves_whole_sectors(step, read):
    cost = cost_of(X, "y", f"y = x[:, ::{step}] * 2.0;", "recompute;" + flat(), **LARGE)
    assert megabytes(cost.kernels[0]) == approx((read, 128 / step), rel=0.01)


@pytest.mark.parametrize(("rows", "read"), [(8192, 128), (64, 256)])
def test_a_second_pass_comes_from_l2_if_the_rows_in_progress_fit(rows, read):
    math = "s = sum(x, axis=1); y = x / s[:, None];"
    cost = cost_of(X, "y", math, TWO_PASSES, M=rows, N=(32 << 20) // rows)
    assert megabytes(cost.kernels[0]) == approx((read, 128), rel=0.15)


@pytest.mark.parametrize(("rows", "read"), [(128, 4 * 2 + 2), (4096, 2 * 4 * 64)])
def test_a_broadcast_operand_is_read_again_if_l2_cannot_hold_it(rows, read):
    inputs = "x: float[4, M, N], p: float[M, N]"
    cost = cost_of(inputs, "y", "y = x + p;", "recompute;" + flat(rank=3), M=rows, N=4096)
    assert megabytes(cost.kernels[0])[0] == approx(read, rel=0.05)


def test_a_tensor_beside_its_transpose_is_read_twice_but_a_stencil_once():
    steps = "recompute; split y,1,32; split y,0,32; parallelize y,0,BIDy; parallelize y,1,TIDy;"
    steps += "parallelize y,2,BIDx; parallelize y,3,TIDx"
    both = cost_of("x: float[N, N]", "y", "y = x + permute(x, [1, 0]);", steps, N=8192)
    near = cost_of("x: float[N, N]", "y", "y = x[2:] + x[1:-1] + x[:-2];", steps, N=8192)
    assert megabytes(both.kernels[0])[0] == approx(512, rel=0.05)
    assert megabytes(near.kernels[0])[0] == approx(256, rel=0.05)


@pytest.mark.parametrize(("rows", "read"), [(8192, 256), (64, 0)])
def test_a_later_kernel_finds_only_a_small_tensor_in_l2(rows, read):
    steps = f"segment t; segment y; {flat('t')}; {flat('y')}"
    cost = cost_of(X, "y", "t = exp(x); y = t * x;", steps, M=rows, N=4096)
    assert megabytes(cost.kernels[1])[0] == read


def test_a_gather_moves_only_its_rows():
    inputs, math = "t: float[V, N], i: int[M]", "y = index_select(t, i, axis=0);"
    cost = cost_of(inputs, "y", math, flat(), V=1 << 17, **LARGE)
    assert megabytes(cost.kernels[0]) == approx((128, 128), rel=0.01)


def test_a_padding_loads_nothing():
    cost = cost_of(X, "y", "y = pad(x, [[0, 0], [0, 3 * N]]);", flat(), **LARGE)
    assert megabytes(cost.kernels[0]) == approx((128, 512), rel=0.01)


def test_lanes_far_apart_take_a_line_each():
    steps = "split y,1,256; parallelize y,0,BIDy; parallelize y,1,BIDx; parallelize y,2,TIDx"
    (kernel,) = cost_of(X, "y", TRANSPOSE, steps, **LARGE).kernels
    assert [(each.buffer.name, each.total.sectors) for each in kernel.accesses] == [
        ("x", 32),
        ("y", 4),
    ]
    assert kernel.counts.l2_bytes == approx(9 * 128 * MB)


def test_a_tile_read_down_its_columns_has_bank_conflicts():
    (kernel,) = cost_of(X, "y", TRANSPOSE, TILE, **LARGE).kernels
    assert kernel.conflicts == {"t": 31}
    assert kernel.counts.barriers == 1


def test_loads_in_a_serial_loop_wait_in_turn_unless_it_is_unrolled():
    steps = "split y,1,128; parallelize y,1,BIDx; parallelize y,2,TIDx"
    serial, unrolled = (
        cost_of(X, "y", "y = sum(x, axis=0);", each, **LARGE).kernels[0]
        for each in (steps, steps + "; split y,0,8; parallelize y,1,Unroll")
    )
    assert (serial.counts.round_trips, unrolled.counts.round_trips) == (8192, 1024)
    assert serial.time.bound == "latency"


def test_instructions_follow_the_functions_and_the_card():
    def kernel(math, dtype="float", target=None):
        steps = "recompute;" + flat(width=2)
        return cost_of(f"x: {dtype}[M, N]", "y", math, steps, target, **LARGE).kernels[0]

    once, thrice = kernel("y = tanh(x);"), kernel("y = tanh(tanh(tanh(x)));")
    assert thrice.by_function["tanh"] == 3 * once.by_function["tanh"] > 0
    assert kernel("y = exp(x);", "double").time.bound == "memory"
    assert kernel("y = exp(x);", "double", Target(double_lanes=2)).time.bound == "arithmetic"


def test_an_empty_tensor_costs_nothing():
    cost = cost_of(X, "y", SCALE, flat(), M=0, N=8)
    assert (cost.us, cost.floor_us, cost.share) == (0, 0, 1)


def test_a_ragged_row_counts_at_its_full_length():
    math = "y = where(iota(N) < n[:, None], x, 0.0); z = x * 2.0;"
    steps = f"recompute; segment y; segment z; {flat()}; {flat('z')}"
    cost = cost_of(X + ", n: int[M]", "y, z", math, steps, **LARGE)
    assert megabytes(cost.kernels[0]) == approx((128, 128), rel=0.01)


def test_the_rows_of_an_index_count_as_distinct():
    math = "new = pool; new[slot] = pool[slot] * 2;"
    inputs, sizes = "pool: float[M, N], slot: int[B]", {"B": 4096, **LARGE}
    cost = cost_of(inputs, "new inplace(pool)", math, **sizes)
    assert len(cost.kernels) > 1, "no rows are staged"
    assert sum(sum(megabytes(each)) for each in cost.kernels) == approx(128, rel=0.05)


def test_kernels_that_share_a_launch_add_their_traffic_but_wait_together():
    steps = f"segment y; segment z; {flat()}; {flat('z')}"
    source = source_of(X + ", w: float[M, N]", "y, z", "y = -x; z = -w;", steps)
    program = compile_source(source, Options(bind={"M": 8, "N": 4096})).program
    variant = share_launches(program.variants[0], [StepText("share-launch", ("y", "z"))], Target())
    apart = program_cost(program, {})
    shared = program_cost(program._replace(variants=(variant,)), {})
    (launch,) = shared.kernels
    assert megabytes(launch) == (0.25, 0.25)
    assert apart.us / 2 <= shared.us < apart.us - Target().launch_us


@pytest.mark.parametrize(("width", "split"), [(4096, 0), (4097, 1)])
def test_rows_that_start_inside_a_sector_split_one_for_each_warp(width, split):
    steps = "split y,1,256; split y,0,2; reorder y,0,2,1,3; parallelize y,0,BIDy;"
    steps += "parallelize y,1,BIDx; parallelize y,2,Unroll; parallelize y,3,TIDx"
    (kernel,) = cost_of(X, "y", SCALE, steps, M=8192, N=width).kernels
    assert kernel.counts.split_sectors == approx(split * 8192 * width / 32, rel=0.5)
