import pytest

from fusec.errors import Refusal
from fusec.ir.shared_loops import produce_position
from fusec.schedule import share_parallel_types
from tests.schedule.scheduling import loops, read, refusal, scheduled

CHAIN = "t = x + 1; y = t * 2"
SOFTMAX = "e = exp(x); s = sum(e, axis=1); b = s[:, None]; y = e / b"
VIEWS = "t = x + 1; a = reshape(t, [M, 3, 4]); b = reshape(t, [M, 2, 6]); c = t * 2; d = -a"
VIEWED = {"inputs": "x: float[M, 12]", "outputs": "b; c; d"}


def test_propagation_reaches_reductions_and_broadcasts():
    fusion = scheduled(SOFTMAX, "split y,1,4; reorder y,0,2,1; propagate-from y")
    assert loops(fusion, "e") == "i:M i:4 i:ceilDiv(N,4)"
    assert loops(fusion, "s") == "i:M r:4 r:ceilDiv(N,4)"
    assert loops(fusion, "b") == "i:M b:4 b:1"


def test_axes_that_the_reference_lacks_go_last_and_keep_their_transforms():
    fusion = scheduled("s = sum(x, axis=0); y = -s", "split s,0,8; split y,0,2; propagate-from y")
    assert loops(fusion, "s") == "i:ceilDiv(N,2) i:2 r:ceilDiv(M,8) r:8"


def test_a_merge_of_a_reduced_and_a_kept_axis_is_not_replayed():
    fusion = scheduled("t = -x; y = sum(t, axis=1)", "merge t,0; split t,0,4; propagate-from t")
    assert loops(fusion, "y") == "i:M r:N"


def test_a_merge_with_a_missing_axis_is_forwarded():
    math = "t = exp(w); y = x + t[None]"
    steps = "merge y,0; split y,0,4; propagate-from y; inline-most"
    fusion = scheduled(math, steps, inputs="x: float[M, N]; w: float[N]")
    assert loops(fusion, "t") == "i:ceilDiv(N,4) i:4 |"


def test_propagation_passes_through_a_slice_but_inlining_stops_there():
    fusion = scheduled("t = -x; y = t[:, 1:]", "split y,1,4; propagate-from y; inline-most")
    assert loops(fusion, "t") == "i:M | i:ceilDiv(N,4) i:4"


def test_an_rfactor_never_loops_over_its_root():
    steps = "split y,1,4; rfactor y,1; split t,1,5; propagate-from t"
    fusion = scheduled("t = -x; y = sum(t, axis=1)", steps)
    assert loops(fusion, "y.rf") == "i:M r:ceilDiv(N,4) i:4"


def test_siblings_keep_one_loop_nest():
    fusion = scheduled("t = -x; y = var(t, axis=1)", "split t,1,4; propagate-from t")
    welford = fusion.consumers("t")
    assert [loops(fusion, name) for name in welford] == ["i:M r:ceilDiv(N,4) r:4"] * 3


@pytest.mark.parametrize("reference", "tabcd")
def test_no_replay_cancels_a_view(reference):
    plain = read(VIEWS, **VIEWED).fusion
    steps = f"split {reference},-1,5; propagate-from {reference}; inline-most"
    fusion = scheduled(VIEWS, steps, **VIEWED)
    for name in "tabcd":
        assert fusion[name].shape == plain[name].shape
        assert loops(fusion, name).removesuffix(" |") == loops(fusion, "c")
    assert all(fusion[name].compute_at == len(fusion[name].loop) for name in "ta")


def test_a_scatter_propagates_from_its_index():
    math = "t = -v; y = scatter(x, k, t, axis=0)"
    inputs = "x: float[M]; k: int64[K]; v: float[K]"
    fusion = scheduled(math, "split y,0,4; propagate-from y; inline-most", inputs=inputs)
    assert loops(fusion, "t") == "i:ceilDiv(K,4) i:4 |"
    assert loops(fusion, "x") == "i:M"


def test_an_indexed_axis_is_not_inlined():
    math, inputs = "t = -x; y = index_select(t, k, axis=1)", "x: float[M, N]; k: int64[K]"
    assert loops(scheduled(math, "inline-most", inputs=inputs), "t") == "i:M | i:N"


def test_what_is_needed_after_its_reduction_persists():
    fusion = scheduled("a = -x; " + SOFTMAX.replace("(x)", "(a)"), "inline-most")
    assert [loops(fusion, name) for name in "aesb"] == [
        "i:M i:N |",
        "i:M | i:N",
        "i:M | r:N",
        "i:M | b:1",
    ]


def test_a_tensor_read_along_with_its_transpose_is_not_inlined():
    math, inputs = "t = -x; p = permute(t, [1, 0]); y = t + p", "x: float[N, N]"
    for steps in ("inline-most", "reorder p,1,0; inline-most"):
        assert scheduled(math, steps, inputs=inputs)["t"].compute_at == 0


@pytest.mark.parametrize("kind", ["Vectorize", "Unroll"])
def test_best_effort_stops_at(kind):
    fusion = scheduled(CHAIN, f"split y,1,4; propagate-from y; parallelize y,2,{kind}; inline-most")
    assert fusion["t"].compute_at == 2


def test_inline_at_and_parallelize_like_follow_the_reference():
    steps = "split s,1,32; rfactor s,1,as=part; propagate-from part; parallelize part,0,BIDx"
    steps += "; parallelize part,2,TIDx; parallelize-like part; inline-at part,1"
    fusion = scheduled(SOFTMAX, steps)
    assert loops(fusion, "e") == "i:M@BIDx | i:ceilDiv(N,32) i:32@TIDx"
    assert loops(fusion, "s") == "i:M@BIDx | r:32@TIDx"
    assert loops(fusion, "y") == "i:M@BIDx i:ceilDiv(N,32) i:32@TIDx"


def test_parallelize_like_skips_loops_that_differ():
    steps = "split t,1,8; split y,1,4; parallelize y,0,BIDx; parallelize y,2,TIDx"
    assert loops(scheduled(CHAIN, steps + "; parallelize-like y"), "t") == (
        "i:M@BIDx i:ceilDiv(N,8) i:8"
    )


def test_compute_at_goes_as_far_as_the_common_consumer():
    math = "t = -x; a = t + 1; b = t * 2; c = a + b; y = -c"
    fusion = scheduled(math, "split t,1,3; split a,0,4; computeAt t,a,1")
    assert loops(fusion, "t") == "i:ceilDiv(M,4) | i:4 i:ceilDiv(N,3) i:3"
    assert [fusion[name].compute_at for name in "abcy"] == [1, 1, 0, 0]
    assert (produce_position(fusion, "c"), loops(fusion, "y")) == (1, "i:M i:N")


def test_produce_position_counts_the_loops_that_the_producer_lacks():
    fusion = scheduled("t = -x; y = t[None]", "computeAt t,y,2")
    assert (fusion["t"].compute_at, produce_position(fusion, "y")) == (1, 2)


@pytest.mark.parametrize(
    ("math", "steps", "words"),
    [
        (CHAIN, "computeAt y,t,1", "t does not depend on y"),
        (CHAIN, "computeAt t,y,3", "the valid positions are 0 to 2"),
        (SOFTMAX, "computeAt e,y,-1", "the valid positions in y are 0 to 1"),
        (CHAIN, "split y,1,4; parallelize y,2,Vectorize; compute-at t,y,3", "in y are 0 to 2"),
        ("t = -x; y = t[1:]", "computeAt t,y,1", "reads it at other positions"),
        ("t = -x; u = -t; y = -u", "computeAt t,u,1; split y,0,2; propagate-from y", "u cannot"),
    ],
)
def test_refusals(math, steps, words):
    assert words in refusal(math, steps).message


def test_a_shared_loop_has_one_type():
    fusion = scheduled(CHAIN, "computeAt t,y,1; parallelize t,0,BIDx; parallelize y,1,TIDx")
    share_parallel_types(fusion)
    assert (loops(fusion, "t"), loops(fusion, "y")) == ("i:M@BIDx | i:N", "i:M@BIDx i:N@TIDx")


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("parallelize y,0,BIDy", "run it as BIDx and as BIDy"),
        ("parallelize y,1,BIDx", "its axis 1"),
    ],
)
def test_a_conflict_in_a_shared_loop_blames_the_last_step(last, words):
    fusion = scheduled(CHAIN, f"computeAt t,y,1; parallelize t,0,BIDx; {last}")
    with pytest.raises(Refusal, match=words) as caught:
        share_parallel_types(fusion)
    assert caught.value.location == fusion.history[-1][1]


def test_a_long_chain_of_transforms_is_matched():
    steps = "split y,1,2; merge y,1; " * 60 + "computeAt t,y,-1"
    assert scheduled(CHAIN, steps, inputs="x: float[4, 8]")["t"].compute_at == 2
