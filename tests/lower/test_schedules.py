"""Schedules as people and nvFuser's schedulers write them are right, in the kernels expected."""

import pytest

from fusec.cuda import print_cuda
from fusec.lower.kernel_ir import For
from fusec.pipeline import Options, apply_schedule, compile_source
from fusec.read import read_source
from fusec.schedule import format_schedule
from fusec.write import print_fusion
from tests.lower.lowered import X, checked, nodes, text_of

FLAT = "merge y,0; split y,0,8; propagate-from y; par y 0:BIDx 1:TIDx; parallelize-like y"
ROW = "x: float[N]; w: float[M, N]", "y"
PRODUCT = (
    "x: float[M, K]; w: float[K, N]",
    "y",
    "a = x[:, :, None]; b = w[None]; c = a * b; y = sum(c, axis=1)",
)
SOFTMAX = X, "y", (
    "m = max(x, axis=1); e = exp(x - m[:, None]); s = sum(e, axis=1); y = e / s[:, None]"
)  # fmt: skip

# The number of kernels; then inputs, outputs, math and steps.
CASES = {
    "computeAt with several consumers": (
        1, X, "y; z", "a = x * 0.5; b = -a; c = a + 3.0; y = b + c; z = a + c",
        "merge z,0; split z,0,8; split z,0,4; computeAt x,z,1; par z 0:BIDx 1:Unroll 2:TIDx",
    ),
    "two merged broadcasts": (
        1, "x: float[N]; w: float[M, N]; v: float[K, M, N]", "y",
        "a = x + 1.0; c = a + w; y = c + v",
        "merge y,1; merge y,0; split y,0,8; split y,0,4; computeAt x,y,1; computeAt w,y,1;"
        "par y 0:BIDx 2:TIDx; parallelize-like y",
    ),
    "one broadcast merged in two ways": (
        1, "x: float[M]; w: float[M, N]; v: float[M, K]", "y; z",
        "b = (x + 1.0)[:, None]; y = b + w; z = b + v",
        "merge y,0; split y,0,4; merge z,0; split z,0,4; computeAt x,y,1",
    ),
    "an unswitched cache, shorter than its tile, before a broadcast": (
        1, *ROW, "a = x[None]; y = a * w",
        "cache-after x; merge y,0; split y,0,8; split y,0,2; split y,0,1; propagate-from y;"
        "par y 0:BIDx 3:TIDx; parallelize-like y; par y 1:Unswitch; inline-at y,2;"
        "computeAt a,y,-1",
    ),
    "vectorized caches under a merged broadcast": (
        1, *ROW, "y = x * w",
        "cache-after x; cache-after w; merge y,0; split y,0,4; split y,0,8; propagate-from y;"
        "par y 0:BIDx 1:TIDx; parallelize-like y; par y 2:Vectorize; par x.cache 2:Vectorize;"
        "par w.cache 2:Vectorize; inline-most",
    ),
    "a block reduction under a merged broadcast": (
        1, "x: float[M, K]; w: float[M, N]", "y", "s = sum(x, axis=1); y = s[:, None] + w",
        "merge y,0; split y,0,4; computeAt x,y,-1; par y 0:BIDx; par s -1:TIDx",
    ),
    "an output before a merged broadcast": (
        2, "x: float[M]; w: float[M, N]", "a; y", "a = x + 1.0; y = a[:, None] + w",
        f"{FLAT}; inline-most",
    ),
    "outputs with consumers": (
        1, X, "t; u; y", "t = x + 1.0; u = sum(t, axis=1); y = u + 1.0",
        "split u,1,4; rfactor u,1; computeAt x,u.rf,-1; computeAt u,y,-1;"
        "par u.rf 0:BIDx 2:TIDx; parallelize-like u.rf",
    ),
    "shared tiles that do not divide": (
        1, *PRODUCT,
        "split y,2,4; split y,1,4; split y,0,4; reorder y,0,4,2,1,5,3; rfactor y,5,as=r;"
        "set-memory a,shared; set-memory b,shared; computeAt x,r,3; computeAt w,r,3;"
        "computeAt c,r,-1; computeAt r,y,3; par y 0:BIDx 1:BIDy -2:TIDy -1:TIDx;"
        "par r -3:TIDy -2:TIDx",
    ),
    "a persistent softmax": (
        1, *SOFTMAX,
        "cache-after x; split m,1,4; split m,1,4,outer; propagate-from m; rfactor m,1,3;"
        "rfactor s,1,3; par m.rf 0:BIDx 2:TIDx; parallelize-like m.rf; par x.cache 3:Vectorize;"
        "inline-most",
    ),
    "a grid reduction": (
        2, X, "y", "y = sum(x, axis=1)",
        "split y,1,4; split y,1,2; rfactor y,1; par y.rf 0:BIDy 2:BIDx 3:TIDx;"
        "parallelize-like y.rf; inline-most",
    ),
    "a grid Welford": (
        2, X, "y", "y = var(x, axis=1)",
        "split y.1,1,4; split y.1,1,2; rfactor y.1,1; par y.1 0:BIDy 1:BIDx 2:TIDx;"
        "parallelize-like y.1; inline-most",
    ),
    "two grid reductions, each with a broadcast": (
        3, *SOFTMAX,
        "split y,1,4; propagate-from y; par y 0:BIDy 1:BIDx 2:TIDx; parallelize-like y;"
        "inline-most",
    ),
    "a global intermediate": (
        2, X, "y", "t = x + 1.0; y = t * 2.0",
        "set-memory t,global; par t 0:BIDx 1:TIDx; par y 0:TIDx 1:BIDx",
    ),
    "TIDx of three run-time extents": (
        1, "x: float[M]; w: float[N]; v: float[K]", "y; z", "s = sum(x); y = s + w; z = s + v",
        "par s 0:TIDx; par y 0:TIDx; par z 0:TIDx",
    ),
    "views on both sides of a reduction": (
        1, "x: float[M, N, K]", "y",
        "b = reshape(x + 1.0, [M * N, K]); s = sum(b, axis=1);"
        "y = reshape(b - s[:, None], [M, N, K])",
        "propagate-from s; par s 0:BIDx 1:TIDx; parallelize-like s; inline-most",
    ),
    "a pad": (1, X, "y", "y = pad(x, [[1, 1], [1, 2]]) * 2.0", f"{FLAT}; inline-most"),
    "a cached index that lacks a merged axis": (
        1, f"{X}; i: int64[K]", "y", "y = index_select(x, i, axis=1)",
        "cache-after i; merge y,0; split y,0,8; split y,0,2; propagate-from y;"
        "par y 0:BIDx 2:TIDx; parallelize-like y; inline-at y,1",
    ),
    "a scatter": (
        2, f"{X}; i: int64[M, K]; v: float[M, K]", "y",
        "y = scatter(x, i, v * 2.0, axis=1, accumulate=true)", f"{FLAT}; inline-most",
    ),
}  # fmt: skip


@pytest.mark.parametrize("bound", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_a_schedule_is_right(name, bound):
    kernels, *parts = CASES[name]
    assert len(checked(text_of(*parts), bound).variants[0].kernels) == kernels


@pytest.mark.parametrize("name", CASES)
def test_its_dump_is_right_and_emits_its_own_schedule(name):
    dump = print_fusion(apply_schedule(read_source(text_of(*CASES[name][1:]), "a.fir"), Options()))
    steps = compile_source(read_source(dump, "dump.fir"), Options()).steps
    again = compile_source(read_source(dump + format_schedule(steps), "dump.fir"), Options())
    assert print_cuda(again.program) == print_cuda(checked(dump))


def test_nothing_crosses_threads_in_an_empty_tensor():
    steps = "merge y,0; split y,0,8; split y,0,4; propagate-from y; computeAt x,y,1;"
    text = text_of(X, "y", "t = -x; y = t + 1.0", steps + "par y 0:BIDx 2:TIDx; par t 2:TIDx")
    assert checked(text, True, {"M": 17, "N": 0}).outputs[0].shape[1] == 0


UNDECIDED = """
Inputs:
  T0_g_float[?S0{i0}, ?S1{i1}]
  T1_g_float[iS2{i2}, iS3{i3}]
Outputs:
  T3_g_float[iS6{i2}, iS7{i3}]
%kernel_math {
T2_l_float[?S4{i0}, ?S5{i1}] = expf(T0_g_float[?S0{i0}, ?S1{i1}]);
T3_g_float[iS6{i2}, iS7{i3}] = T2_l_float[?S4{i0}, ?S5{i1}] + T1_g_float[iS2{i2}, iS3{i3}];
}
%schedule {
  split T3,1,4
  propagate-from T3
  parallelize T3,0,BIDx
  parallelize T3,2,TIDx
  parallelize-like T3
}
"""


@pytest.mark.parametrize("bound", [True, False])
@pytest.mark.parametrize(("rows", "columns"), [(1, 9), (5, 1), (5, 9)])
def test_an_undecided_axis_may_be_a_broadcast(rows, columns, bound):
    program = checked(UNDECIDED, bound, {"i0": rows, "i1": columns, "i2": 5, "i3": 9})
    assert len(program.variants[0].kernels) == 1


def test_idle_iterations_of_a_lone_element_do_not_multiply():
    steps = "split y,1,1; split y,2,8; propagate-from y; inline-at y,3"
    program = checked(text_of(X, "y", "a = -x; b = a + 1.0; c = b * b; y = c - 2.0", steps))
    assert len({loop.name for loop in nodes(program, For)}) == 3
