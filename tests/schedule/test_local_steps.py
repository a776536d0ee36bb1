import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.fusion import StepText
from fusec.ir.sizes import bind_sizes, check_requirements
from fusec.ir.tensor import Memory
from fusec.schedule import (
    STEPS,
    apply_steps,
    format_schedule,
    is_scheduled,
    split_variants,
    steps_of,
)
from fusec.write import print_fusion
from tests.schedule.scheduling import assert_same_values, loops, read, refusal, scheduled

CHAIN = "t = x + 1; y = t * 2"
ROW_SUM = "y = sum(x, axis=1)"
COLUMN = "y = sum(x, axis=1, keepdims=true)"
X = np.random.default_rng(0).normal(size=(5, 11)).astype(np.float32)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("split y,-1,4", "i:M i:ceilDiv(N,4) i:4"),
        ("split y,0,4,outer", "i:4 i:ceilDiv(M,4) i:N"),
        ("merge y,0; split y,0,N", "i:M i:N"),
        ("split y,1,ceilDiv(N, 8)", "i:M i:ceilDiv(N,ceilDiv(N,8)) i:ceilDiv(N,8)"),
        ("split y,0,2; merge y,2,0", "i:N*ceilDiv(M,2) i:2"),
        ("split y,0,2; reorder y,-1,0,1", "i:N i:ceilDiv(M,2) i:2"),
        ("parallelize y,0,bidx; parallelize y,1,threadIdx.y", "i:M@BIDx i:N@TIDy"),
        ("parallelize y,0,TIDx; parallelize y,0,Serial; parallelize y,1,TIDx", "i:M i:N@TIDx"),
        ("resize y,1,0,64 - N", "i:M i:64"),
        ("align y,0,4", "i:M i:N+3"),
        ("split y,1,8; swizzle y,1", "i:M i:ceilDiv(N,8) i:8"),
        ("split y,0,2; reset; split y,1,3", "i:M i:ceilDiv(N,3) i:3"),
    ],
)
def test_loops_after(steps, expected):
    assert loops(scheduled(CHAIN, steps), "y") == expected


@pytest.mark.parametrize(
    ("math", "steps", "words"),
    [
        (CHAIN, "splot y,0,4", "the steps are split, merge"),
        (CHAIN, "split y,0", "split takes T,AXIS,FACTOR[,outer]"),
        (CHAIN, "inline-most y", "takes no arguments"),
        (CHAIN, "split z,0,4", "the tensors are x, t, y"),
        (CHAIN, "split y,2,4", "the valid axes are 0 to 1, or -2 to -1"),
        (CHAIN, "split y,1.5,4", "must be an integer"),
        (CHAIN, "split y,0,0", "at least 1"),
        (CHAIN, "split y,0,K", "K is no size; the sizes are M, N"),
        (CHAIN, "split y,0,4,left", "can only be `outer`"),
        (CHAIN, "merge y,1", "none follows it"),
        (CHAIN, "merge y,1,-1", "with itself"),
        (CHAIN, "reorder y,0,0", "each axis of y, 0 to 1, once"),
        (ROW_SUM, "merge y,0", "cannot be merged with an iteration axis"),
        (CHAIN, "parallelize y,0,warp", "the types are Serial, BIDx"),
        (CHAIN, "parallelize y,0,TIDx; parallelize y,1,TIDx", "axis 0 of y is TIDx already"),
        (CHAIN, "parallelize y,1,Vectorize", "constant extent"),
        (CHAIN, "parallelize y,0,BIDx; split y,0,2", "parallelized as BIDx"),
        (CHAIN, "prefetch y,0; split y,0,2", "prefetched"),
        (CHAIN, "computeAt t,y,1; split t,0,2", "only axes from 1 on"),
        (CHAIN, "computeAt t,y,1; reorder y,1,0", "axis 0 of y is inlined"),
        (CHAIN, "resize y,0,-1,0", "may not be negative"),
        (CHAIN, "resize y,0,0,-N - 1", "holds for no size"),
        (CHAIN, "swizzle y,0", "power of two"),
        (COLUMN, "split y,1,8,outer; swizzle y,0", "is a broadcast"),
        (CHAIN, "cluster y,0", "must be BIDx, BIDy or BIDz"),
        (CHAIN, "split y,0,32; parallelize y,1,BIDx; cluster y,1", "1 to 16"),
        (CHAIN, "resident-blocks y,0", "1 to 32"),
        (CHAIN, "set-memory y,shared", "`cache-before y`"),
        (CHAIN, "set-memory t,texture", "local, shared, global"),
        (CHAIN, "cache-before x", "use cache-after"),
        (CHAIN, "cache-after y", "use cache-before"),
        (CHAIN, "cache-after x,as=t", "is taken"),
        (CHAIN, "cache-after x,as=N", "is taken"),
        (CHAIN, "cache-after x,as=a b", "is no name"),
        (CHAIN, "segment x", "is an input"),
        (CHAIN, "rfactor y,0", "not the result of a reduction"),
        (ROW_SUM, "rfactor y,0", "its reduction axes are 1"),
        ("y = var(x, axis=1)", "rfactor y.1,1", "leave one part"),
        ("y = var(x, axis=1)", "cache-before y.1", "nothing reads or stores y.1"),
        (ROW_SUM, "recompute y", "cannot be recomputed"),
        (ROW_SUM, "inline y,2", "the valid positions are 0 to 1"),
        (CHAIN, "assume N < 4", "a condition is one of"),
        (CHAIN, "assume 6 % 4 == 0", "2 differs from 0"),
    ],
)
def test_a_refusal_gives_its_cause_and_its_step(math, steps, words):
    found = refusal(math, steps)
    assert words in found.message
    assert found.location == read(math, steps).steps[-1].location


def test_the_given_fusion_is_left_alone_and_each_step_is_seen():
    source = read(CHAIN, "split y,0,4; cache-after x")
    before, seen = print_fusion(source.fusion), []
    result = apply_steps(source.fusion, source.steps, lambda step, f: seen.append(len(f.tensors)))
    assert print_fusion(source.fusion) == before
    assert seen == [3, 4]
    assert result.blame("y") == source.steps[0].location
    assert (is_scheduled(source.fusion), is_scheduled(result)) == (False, True)


def test_a_bound_size_stands_for_its_value():
    source = read(CHAIN, "split y,1,N / 2")
    assert loops(apply_steps(bind_sizes(source.fusion, {"N": 8}), source.steps), "y") == (
        "i:M i:2 i:4"
    )


def test_what_a_schedule_relies_on_is_recorded():
    fusion = scheduled(CHAIN, "assume N % 4 == 0; assume M >= 2; assume M >= 0; resize y,1,1,8 - N")
    assert [str(each) for each in fusion.assumptions] == ["N % 4 == 0", "2 <= M", "0 <= 8 - N"]
    assert all(each.location.line for each in fusion.assumptions)


def test_variants_share_the_steps_before_the_first():
    steps = read(CHAIN, "merge t,0; reset; merge y,0; variant; split y,0,4; variant").steps
    names = [[each.name for each in variant] for variant in split_variants(steps)]
    assert names == [["reset", "merge", "split"], ["reset", "merge"]]
    assert loops(apply_steps(read(CHAIN).fusion, steps), "y") == "i:ceilDiv(M*N,4) i:4"


def test_a_formatted_schedule_reads_back():
    steps = read(CHAIN, "reset; split y,0,max(N, 1),outer; assume N % 4 == 0").steps
    lines = format_schedule(steps).splitlines()[1:-1]
    assert [each[:2] for each in read(CHAIN, ";".join(lines)).steps] == [s[:2] for s in steps]


def test_every_step_has_help():
    assert all(step.help.endswith(".") for step in STEPS.values())


def test_a_cache_starts_with_the_loops_of_its_tensor():
    fusion = scheduled(ROW_SUM, "split y,0,2; parallelize y,0,BIDx; cache-before y; cache-after x")
    assert loops(fusion, "y.cache") == "i:ceilDiv(M,2)@BIDx i:2 r:N"
    assert loops(fusion, "y") == "i:ceilDiv(M,2)@BIDx i:2"
    assert (fusion["y"].memory, fusion["y.cache"].memory) == (Memory.GLOBAL, Memory.LOCAL)
    assert fusion.producers("y.cache") == ["x.cache"]


def test_a_cache_in_a_dump_gets_the_next_number():
    fusion = scheduled("T7 = T0 + 1", "cache-after tv0", inputs="T0: float[N]", outputs="T7")
    assert fusion.producers("T7") == ["T8"]


def test_a_cached_output_keeps_its_memory_order():
    fusion = scheduled(CHAIN, "cache-before y", outputs="y: float order(1, 0)")
    assert [str(stride) for stride in fusion["y"].strides] == ["1", "M"]


def test_recompute_and_segment():
    math = "t = x + 1; s = sum(t, axis=1); u = s * 2; y = u + 1"
    fusion = scheduled(math, "recompute; segment u; segment y")
    marks = {name: (each.recomputed, each.segment) for name, each in fusion.tensors.items()}
    assert marks == {
        "x": (False, None),
        "t": (True, None),
        "s": (False, None),
        "u": (False, 0),
        "y": (True, 1),
    }
    assert fusion["u"].memory is Memory.GLOBAL
    assert not scheduled(math, "recompute; set-memory t,shared")["t"].recomputed


def test_rfactor_carries_order_and_types_to_both_stages():
    steps = "split y,0,2; split y,2,4; reorder y,0,3,1,2; parallelize y,1,TIDx; rfactor y,3"
    fusion = scheduled(ROW_SUM, steps)
    assert loops(fusion, "y.rf") == "i:ceilDiv(M,2) i:4@TIDx i:2 r:ceilDiv(N,4)"
    assert loops(fusion, "y") == "i:ceilDiv(M,2) r:4@TIDx i:2"
    assert [str(size) for size in fusion["y.rf"].shape] == ["M", "4"]


@pytest.mark.parametrize(
    ("math", "steps"),
    [
        (ROW_SUM, "split y,1,4; rfactor y,1"),
        (ROW_SUM, "split y,1,4; rfactor y,1,2"),
        (ROW_SUM, "split y,1,3; split y,1,2; rfactor y,1,2; rfactor y.rf,1"),
        (ROW_SUM, "align y,0,4; split y,1,4; rfactor y,2"),
        ("y = max(x)", "merge y,0; split y,0,8; rfactor y,0"),
        ("y = sum(x[:, None], axis=2)", "merge y,1; split y,1,4; rfactor y,1"),
        ("y = var(x, axis=1)", "split y.1,1,4; rfactor y.1,1,as=part"),
    ],
)
def test_rfactor_keeps_the_values(math, steps):
    assert_same_values(math, steps, X)


def test_steps_rebuild_a_schedule():
    math = "t = x + 1; v = reshape(t, [M * N]); y = v * 2; z = t * 3"
    steps = "split z,1,4; reorder z,1,0,2; propagate-from z; parallelize z,1,BIDx; inline-at z,2"
    fusion = scheduled(math, steps + "; set-memory t,shared", outputs="y; z")
    rebuilt = apply_steps(fusion, [StepText("reset", ()), *steps_of(fusion)])
    for name in "tvyz":
        assert loops(rebuilt, name) == loops(fusion, name)
        assert rebuilt[name].memory is fusion[name].memory
    assert not is_scheduled(apply_steps(fusion, [StepText("reset", ())]))


def test_a_factor_is_checked_at_launch_only_if_it_can_be_0_for_a_loop_that_is_not_empty():
    assert not scheduled(CHAIN, "split y,1,ceilDiv(N, 8); merge t,0; split t,0,N").assumptions
    assert len(scheduled(CHAIN, "split y,1,N / 8").assumptions) == 1


@pytest.mark.parametrize("steps", ["split y,0,8,outer", "split y,0,4", "split y,0,4; split y,1,3"])
def test_an_rfactor_keeps_the_rows_that_part_of_an_axis_aligns(steps):
    x = np.arange(42.0).reshape(6, 7)
    assert_same_values("y = sum(x, axis=1)", f"{steps}; align y,-2,4; rfactor y,-1", x)


def test_a_views_split_on_a_broadcast_is_checked_to_have_elements():
    math, inputs = "y = reshape(x + w, [N, M]); z = w * 2", "x: float[M, N]; w: float[M, 1]"
    assumptions = scheduled(math, "propagate-from y", inputs, "y; z").assumptions
    check_requirements(assumptions, {"M": 5, "N": 1})
    with pytest.raises(Refusal, match="parts of at least 1"):
        check_requirements(assumptions, {"M": 5, "N": 0})
