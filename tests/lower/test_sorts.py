"""Sorts and top-k with their axis cut in every way, on the simulator."""

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.dtypes import DTYPE_NAMES
from fusec.lower import sort_passes
from fusec.lower.sort_tiling import sort_tiling
from fusec.read import read_source
from fusec.reference.numerics import convert
from fusec.simulator.simulate import simulate
from fusec.target import Target
from tests.lower.lowered import checked, compiled, cut, text_of

AWKWARD = [0.0, -0.0, np.nan, 1, -1, np.inf, -np.inf, 2, 1, -np.nan, -0.0, 0.0, 3, -2]


def ranked(x, descending):
    """Positions in a stable order with NaN largest, by Python's own sort."""
    keys = [(bool(v != v), 0 if v != v else v) for v in x.tolist()]
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)


def best(dtype, size, count, factors, largest=True, bound=True, rows=""):
    """Run topk on rows with many ties, check it, and give the program."""
    math = f"v, i = topk(x, {count}, axis=1, largest={str(largest).lower()})"
    text = text_of(f"x: {dtype}[3, N]", "v; i", math, "")
    sort = next(op for op in read_source(text, "").fusion.ops() if op.verb == "sorted").results[0]
    steps = ["recompute", cut(sort, 1, factors), cut(sort, 0, rows or "BIDx")]
    steps += [f"{cut(name, 0, rows or 'BIDx')}" for name in "vi" if sort != "v"]
    text = text_of(f"x: {dtype}[3, N]", "v; i", math, "; ".join(steps))
    random, kind = np.random.default_rng(size), DTYPE_NAMES[dtype]
    pool = [*AWKWARD, *random.normal(size=50)] if kind.is_float else [*kind.limits, 0, 1, 1]
    x = convert(random.choice(np.array(pool, object), (3, size)).astype(kind.math.numpy), kind)
    program = compiled(text, **{"N": size} if bound else {})
    got = simulate(program, {"x": x}, {"N": size})
    wide = x.astype(np.float64) if kind.is_float else x
    wanted = np.array([ranked(row, largest)[: size if count == "N" else count] for row in wide])
    np.testing.assert_array_equal(got["i"], wanted)
    values = np.take_along_axis(wide, wanted, 1)
    np.testing.assert_array_equal(got["v"].astype(wide.dtype), values)
    assert (np.signbit(got["v"].astype(float)) == np.signbit(values))[values == 0].all()
    return program


def launches(program):
    return len(program.variants[0].kernels)


@pytest.mark.parametrize(
    "dtype", ["float", "half", "double", "float8_e5m2", "int", "int64", "uint64", "uint8", "bool"]
)
@pytest.mark.parametrize("largest", [True, False])
def test_every_type_is_sorted_stably(dtype, largest):
    program = best(dtype, 29, "N", "Unroll TIDx:4 Vectorize:2", largest, rows="BIDx TIDy:8")
    assert launches(program) == 1


@pytest.mark.parametrize(
    ("size", "count", "factors", "kernels"),
    [
        (7, "N", "Unroll", 1),
        (500, "N", "Unroll TIDx:128", 1),
        (100, "N", "Unroll TIDy:8", 1),
        (90, "N", "Serial", 5),
        (300, "N", "BIDy TIDx:32 Unroll:2", 3),
        (300, "N", "Serial TIDx:6 Unroll:3", 5),
        (700, 1, "Serial TIDx:64 Vectorize:4", 1),
        (700, 3, "Serial Unroll:4 TIDx:32 Vectorize:4", 1),
        (700, 20, "Serial TIDx:64 Unroll:4", 1),
        (700, 100, "Serial TIDx:128 Unroll:2", 1),
        (700, 5, "BIDy:11 Serial TIDx:4 Unroll:4", 4),
        (700, 40, "BIDy TIDx:4 Unroll:4", 5),
    ],
)
def test_any_cut_of_a_row(size, count, factors, kernels):
    assert launches(best("float", size, count, factors)) == kernels


@pytest.mark.parametrize(("size", "count"), [(1, "N"), (9, 9), (400, "N"), (400, 6), (400, 20)])
def test_any_length_with_one_schedule(size, count):
    best("float", size, count, "BIDy TIDx:2 Unroll:4", bound=False)


def test_a_sort_shares_a_kernel_with_what_feeds_and_follows_it():
    math = """s = sum(x * x, axis=1); v = sort(x / s[:, None], axis=1);
        c = cumsum(v[:, ::-1], axis=1); y = c + v[:, :1]"""
    steps = [f"{cut(name, 1, 'Unroll TIDx:64')}; par {name} 0:BIDx" for name in "svcy"]
    text = text_of("x: float[M, N]", "y", math, "; ".join(["recompute", *steps]))
    assert len(checked(text, True, {"M": 3, "N": 200}).variants[0].kernels) == 1


def test_columns_are_sorted_side_by_side():
    steps = f"{cut('y', 1, 'BIDx TIDx:8 Vectorize:2')}; {cut('y', 0, 'TIDy Unroll:4')}"
    text = text_of("x: float[M, N]", "y", "y = argsort(x, axis=0)", steps)
    assert len(checked(text, True, {"M": 31, "N": 20}).variants[0].kernels) == 1


def test_a_loop_over_rows_and_the_sorted_axis_is_refused():
    with pytest.raises(Refusal, match="runs over its sorted axis and another"):
        compiled(text_of("x: float[M, N]", "y", "y = sort(x, axis=1)", "merge y,0; par y 0:TIDx"))


@pytest.mark.parametrize(("size", "count"), [(8, "N"), (1000, "N"), (5000, "N"), (9000, 5)])
def test_the_advised_tiling_is_legal(size, count):
    tiling = sort_tiling(size, size if count == "N" else count, 3, Target())
    factors = f"BIDy:{tiling.blocks} Serial Unroll:{tiling.keys} TIDx:{tiling.threads}"
    kernels = launches(best("float", size, count, factors))
    assert (kernels == 1) == (tiling.blocks == 1)


@pytest.mark.parametrize(("size", "blocks", "largest"), [(2**15, 3, True), (2**16 - 1, 2, False)])
def test_keys_that_use_every_bit_stay_below_the_fillers(size, blocks, largest):
    program = best("bfloat16", size, 40, f"BIDy:{blocks} Serial TIDx:512 Unroll:4", largest)
    assert {each.dtype.size for each in program.variants[0].kernels[0].shared} == {4}


@pytest.mark.parametrize(("dtype", "largest"), [("half", True), ("int16", False), ("uint8", True)])
@pytest.mark.parametrize(
    ("count", "factors"),
    [("N", "BIDy TIDx:8 Unroll:4"), (5, "BIDy Serial:3 BIDz:2 Unroll:3 TIDx:4 TIDy:2")],
)
def test_short_elements_of_a_long_row_are_sorted_as_32_bit_keys(dtype, largest, count, factors):
    program = best(dtype, 150, count, factors, largest, bound=False)
    assert {each.dtype.size for each in program.variants[0].kernels[0].shared} == {4}


@pytest.mark.parametrize(("count", "bound"), [("N", True), ("N", False), (30, True), (100, False)])
def test_blocks_merge_tiles_of_pairs(monkeypatch, count, bound):
    """Runs are 32 keys long, and an odd one is left over in several passes."""
    for name, value in ("_FEW_KEYS", 100), ("_TILE_THREADS", 4), ("_TILE_KEYS", 4):
        monkeypatch.setattr(sort_passes, name, value)
    assert launches(best("float", 650, count, "BIDy TIDx:8 Unroll:4", bound=bound)) >= 5
