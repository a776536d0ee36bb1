"""Each way to lay a kernel out: that the planner has it, and that it is right."""

import pytest

from fusec.auto.context import Goal
from fusec.auto.plans.plan import Ragged, Scope
from fusec.auto.scheduling import Planner
from fusec.ir.sizes import bind_sizes
from fusec.target import Target
from tests.auto.planning import (
    BOTH,
    NARROW,
    NORM,
    SOFTMAX,
    X,
    cost_of,
    launches,
    planned,
    run,
    source_of,
    steps,
)

CUBE = "x: bfloat16[M, 24, N]"
TURN = "y = permute(x, [0, 2, 1])"
SCALED = "s = max(abs(x), axis=2, keepdims=true); y = permute(x / s, [0, 2, 1])"
PATCHES = "y = reshape(permute(reshape(x, [M, 6, N / 6, 2, 3]), [0, 2, 4, 1, 3]), [M, N / 6, 36])"
TAPS = "y = x[:, :-2] + x[:, 1:-1] * 2.0 + x[:, 2:]"


def has(scope):
    return lambda plan: any(each.scope is scope for each in plan.factors.values())


def staged(in_shared, is_store):
    def holds(plan):
        found = ((each.in_shared, each.stream.is_store) for each in plan.layout.stagings)
        return (in_shared, is_store) in found

    return holds


def ragged(kind, walked=False):
    return lambda plan: plan.layout.ragged is kind and has(Scope.FIXED_GRID)(plan) == walked


def reads_twice(plan):
    return any(band.is_confined and each.serial > 1 for band, each in plan.factors.items())


def steps_along_rows(plan):
    return any(band.lanes > 1 for band in plan.layout.bands[1:])


WAYS = {
    "aligned rows": (X + "; w: bfloat16[N]", NARROW, NORM + " * w", 1001, ragged(Ragged.ALIGN)),
    "aligned runs": (X + "; w: bfloat16[N]", NARROW, "y = x + w", 1001, ragged(Ragged.ALIGN)),
    "aligned column sums": (X, NARROW + "; z", BOTH, 1001, ragged(Ragged.ALIGN, True)),
    "folded rows": (
        X,
        NARROW + "; z",
        "y = x * 2; z = var(x, axis=0)",
        77,
        ragged(Ragged.FOLD, True),
    ),
    "a row in a cluster": (X, NARROW, SOFTMAX, 50257, has(Scope.CLUSTER)),
    "column sums in a cluster": (X, NARROW + "; z", BOTH, 12288, has(Scope.CLUSTER)),
    "a row read twice": (X, NARROW, NORM, 40000, reads_twice),
    "a scan in a cluster": (X, "y", "y = cumsum(x, axis=1)", 40000, has(Scope.CLUSTER)),
    "short rows through a tile": (X, NARROW, SOFTMAX, 17, staged(True, True)),
    "short rows from a tile": (X, "y", "y = var(x, axis=1)", 17, staged(True, False)),
    "whole rows in a thread": (X, NARROW, SOFTMAX, 3, steps_along_rows),
    "a window along a middle axis": (CUBE, NARROW, TAPS, 64, steps_along_rows),
    "loads turned in shared memory": (CUBE, NARROW, TURN, 71, staged(True, False)),
    "loads turned in registers": (CUBE, NARROW, TURN, 72, staged(False, False)),
    "a norm turned in shared memory": (CUBE, NARROW, SCALED, 64, staged(True, True)),
    "a norm turned in registers": (CUBE, NARROW, SCALED, 64, staged(False, True)),
    "patches in one tile": (
        "x: uint8[M, 6, N]",
        NARROW,
        PATCHES,
        240,
        lambda p: p.layout.bands[0].is_crossed,
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_way_is_among_the_runners_up_and_right(way):
    inputs, outputs, math, columns, is_that_way = WAYS[way]
    fusion = bind_sizes(source_of(inputs, outputs, math).fusion, {"N": columns})
    hint = max(2048, 10**8 // (columns * (1 + 23 * ("24" in inputs))))
    segment = Planner(fusion, Goal({"M": hint}), Target(), {})._variants[0].draft.segments[0]
    rank = next(n for n, plan in enumerate(segment.search.runners_up()) if is_that_way(plan))
    rows = 3 if columns > 2000 else 19
    run(inputs, outputs, math, rows, hint, tuning={segment.name: rank}, N=columns)


@pytest.mark.parametrize(
    ("inputs", "math", "columns", "hint"),
    [
        ("x: bfloat16[M, 5, 3, N]; c: bfloat16[5, 1, N]", "y = flip(x, axis=3) * c", 74, 10**5),
        ("x: float[M, 16, N]; p: float[16, N]", "y = x + p", 1 << 17, 32),
        ("x: bfloat16[M, 700, 32, N]", NORM.replace("axis=1", "axis=[1, 3]"), 8, 512),
        ("x: bfloat16[M, 3, N]", "y = var(x, axis=[0, 2])", 6001, 8192),
        (X, "y = flip(cumsum(flip(x, axis=1), axis=1), axis=1)", 4096, 16000),
        (X, "y = sum(x, axis=0)", 3, 10**8),
        (X, "y = max(x, axis=1)", 5, 10**8),
        (X, "y = cumsum(x, axis=0)", 4096, 16000),
    ],
)
def test_awkward_shapes_are_estimated_near_the_limit(inputs, math, columns, hint):
    compiled = run(inputs, NARROW, math, 1 if columns > 10**4 else 2, hint, N=columns)
    assert cost_of(compiled, hint).share > 0.55


def test_sums_scattered_over_more_than_the_cache_go_a_few_columns_at_a_time():
    inputs, math = "x: float[M, N]; at: int[M]", "y = full([{}, N], 0.0, float); y[at] += x"

    def segment_of(rows, target):
        fusion = bind_sizes(source_of(inputs, "y", math.format(rows)).fusion, {"N": 128})
        return Planner(fusion, Goal({"M": 10**6}), target, {})._variants[0].draft.segments[0]

    plan = segment_of(200_000, Target()).search.best
    columns, rows = plan.layout.bands
    assert plan.layout.first is rows and plan.factors[columns].blocks > 1
    small = Target(l2_bytes=2 << 20)
    segment = segment_of(4096, small)
    rank = next(n for n, each in enumerate(segment.search.runners_up()) if each.layout.first)
    run(inputs, "y", math.format(4096), 300, 10**6, None, small, {segment.name: rank}, N=128)


def test_a_costly_tensor_that_is_broadcast_is_made_once():
    angles = "t = cast(iota(64)[:, None] * iota(N), float); a = tan(t) + log(t + 1.0) * erf(t)"
    math = f"{angles}; e = exp(x + sin(a) * cos(a)); y = e / sum(e, axis=2, keepdims=true)"
    compiled = run("x: float[M, 64, N]", "y", math, 2, 2048, N=512)
    assert cost_of(compiled, 2048).share > 0.8


def test_a_plan_that_lowers_badly_gives_way_to_another_layout(monkeypatch):
    inputs = "x: half[M, 16, 128, 2, 128, 2] order(0, 1, 3, 5, 2, 4); g: half[M, 16, 256, 256]"
    math = (
        "v = reshape(x, [M, 16, 256, 256]); z = sum(v * g, axis=[0, 2, 3]);"
        "w = reshape(where(v > 0.0, g, 0.0), [M, 16, 128, 2, 128, 2]);"
        "y = permute(w, [0, 1, 3, 5, 2, 4])"
    )
    doubted = cost_of(planned(inputs, "y: half; z", math, M=64)).us
    monkeypatch.setattr(Planner, "doubts", lambda *_: [])
    assert doubted < 0.7 * cost_of(planned(inputs, "y: half; z", math, M=64)).us


def test_ragged_planes_are_aligned_beside_a_further_band():
    math = "y = x - mean(x, axis=[0, 2], keepdims=true)"
    compiled = run("x: bfloat16[M, 256, N]", NARROW, math, 2, 32, N=2401)
    assert "align" in steps(compiled) and len(launches(compiled)) == 1
