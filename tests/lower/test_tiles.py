"""A thread's tile loads each vector once, stores whole vectors, and skips what is not taken."""

from math import prod

import numpy as np
import pytest

from fusec.lower import kernel_ir as ir
from fusec.lower import lookahead
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.simulator import interpreter
from fusec.simulator.simulate import simulate
from fusec.target import Target
from tests.lower.lowered import checked, compiled, nodes, text_of

SIZES = {"M": 16, "N": 32}


def tiled(inputs, math, rows, lanes, output="y", order="1,3"):
    steps = f"recompute; split y,0,{rows}; split y,2,{lanes}; reorder y,0,2,{order}; merge y,0"
    steps += "; split y,0,4; par y 0:BIDx 1:TIDx 2:Unroll 3:Vectorize"
    return text_of(inputs, output, math, steps)


def accesses(body, kind):
    """How many a thread makes, on the path for tiles that are whole."""
    total = 0
    for each in body:
        if isinstance(each, ir.For):
            total += each.extent.constant * accesses(each.body, kind)
        elif isinstance(each, ir.If):
            total += accesses(each.body, kind)
        else:
            total += isinstance(each, kind)
    return total


def counts(program):
    (kernel,) = program.variants[0].kernels
    assert not [each for each in nodes(program, ir.Load) if each.buffer.space is ir.Space.GLOBAL]
    return accesses(kernel.body, ir.VectorLoad), accesses(kernel.body, ir.VectorStore)


TAPS = "p = pad(x, [[3, 0], [0, 0]]); y = p[:-3] + 2 * p[1:-2] + 3 * p[2:-1] + 4 * p[3:]"


@pytest.mark.parametrize(
    ("inputs", "math", "rows", "lanes", "loads", "stores"),
    [
        ("x: float[M, N]", TAPS, 4, 4, 7, 4),
        ("x: float[M, N + 4]", "y = x[:, :-4] + x[:, 1:-3] * x[:, 3:-1]", 1, 4, 2, 1),
        ("x: half[M, 2 * N]", "y = x[:, 0::2] - x[:, 1::2]", 1, 4, 1, 1),
        ("x: float[M, N]; w: float[N, 2]", "y = x * w[:, 0] + w[:, 1]", 2, 4, 4, 2),
        ("x: float[M, N]", "y = flip(x, axis=1)", 2, 4, 2, 2),
        ("x: float[M, 3]", "y = x * x[:, :1]", 4, 3, 3, 3),
        ("x: float[N, M]", "y = permute(x, [1, 0])", 4, 4, 4, 4),
    ],
)
def test_each_vector_moves_once(inputs, math, rows, lanes, loads, stores):
    program = checked(tiled(inputs, math, rows, lanes), bound=True, sizes=SIZES)
    assert counts(program) == (loads, stores)


@pytest.mark.parametrize("order", ["1,3", "3,1"])
@pytest.mark.parametrize("bound", [False, True])
@pytest.mark.parametrize("sizes", [{"M": 7, "N": 13}, {"M": 5, "N": 3}, {"M": 9, "N": 16}])
@pytest.mark.parametrize(
    "math",
    [
        TAPS,
        "y = roll(x, 1, axis=0) + roll(x, -1, axis=1) + x",
        "p = pad(x, [[1, 1], [1, 1]], value=3); y = p[:-2:2, :-2:2] + p[2::2, 1:-1:2]",
        "y = flip(x, axis=1) + flip(x, axis=0)",
    ],
)
def test_shared_loads_are_right_at_the_edges(math, sizes, bound, order):
    checked(tiled("x: half[M, N]", math, 2, 8, order=order), bound, sizes)


@pytest.mark.parametrize("half", [8, 32])
@pytest.mark.parametrize("own", ["x * cat([c, c], axis=1)", "0"])
def test_halves_in_place_and_their_table_are_read_once_as_vectors(half, own):
    math = f"c = index_select(table, at, axis=0); y = {own} + cat([-x[:, {half}:] * c, "
    math += f"x[:, :{half}] * c], axis=1)"
    steps = f"recompute; split y,1,{half}; split y,2,4; reorder y,0,2,1,3"
    steps += "; par y 0:BIDx 1:TIDx 2:Unroll 3:Vectorize"
    inputs = f"x: float[M, {2 * half}]; table: float[N, {half}]; at: int[M]"
    program = checked(text_of(inputs, "y: float inplace(x)", math, steps), True, SIZES)
    (kernel,) = program.variants[0].kernels
    assert not [each for each in nodes(program, ir.Load) if each.buffer.name in ("x", "table")]
    assert sum(each.source.name == "x" for each in nodes(program, ir.VectorLoad)) <= 2
    assert accesses(kernel.body, ir.VectorStore) == 2
    assert not nodes(program, ir.Barrier)


def test_pairs_in_place_are_read_as_vectors():
    math = "y = reshape(stack([x[:, 1::2], x[:, 0::2]], axis=2), [M, N])"
    program = checked(tiled("x: float[M, N]", math, 2, 4, "y inplace(x)"), True, SIZES)
    assert [each.source.name for each in nodes(program, ir.VectorLoad)].count("x") >= 1


def elements_read(monkeypatch, program, **inputs):
    read, total = interpreter.Interpreter.read, [0]

    def counting(self, buffer, at, mask):
        total[0] += self.lanes.active(at, mask).size * (buffer.name == "x")
        return read(self, buffer, at, mask)

    monkeypatch.setattr(interpreter.Interpreter, "read", counting)
    return simulate(program, inputs, {})["y"], total[0]


X = np.arange(prod(SIZES.values()), dtype=np.float32).reshape(16, 32)
LENGTHS = np.resize(np.array([0, 4, 32, -5, 2**31 - 1, 8, 12, 16], np.int32), 16)
VALID = np.arange(32) < LENGTHS[:, None]


@pytest.mark.parametrize(
    ("math", "expected", "needed"),
    [
        ("y = where(iota(N) < n[:, None], x + 1, 0)", np.where(VALID, X + 1, 0), VALID.sum()),
        ("y = where(iota(N) >= n[:, None], -1, x)", np.where(VALID, X, -1), VALID.sum()),
        ("y = where((n > 8)[:, None], x, 0)", X * (LENGTHS > 8)[:, None], 8 * 32),
        ("y = pad(x[:, :8], [[0, 0], [0, 24]])", X * (np.arange(32) < 8), 16 * 8),
        ("y = cat([x[:, 8:], x[:, :8]], axis=1)", np.roll(X, -8, axis=1), X.size),
    ],
)
def test_what_is_not_taken_is_not_loaded(monkeypatch, math, expected, needed):
    program = compiled(tiled("x: float[M, N]; n: int[M]", math, 1, 4), **SIZES)
    y, count = elements_read(monkeypatch, program, x=X, n=LENGTHS)
    np.testing.assert_array_equal(y, expected)
    assert count == needed


@pytest.mark.parametrize("relation", ["<", "<=", ">", ">=", "==", "!="])
def test_an_iota_compares_with_any_integer(relation):
    math = f"y = iota(N, -3, 2) {relation} n[:, None]"
    program = compiled(tiled("m: float[M, N]; n: int64[M]", math, 1, 4), **SIZES)
    n = np.resize(np.array([-(2**63), -4, -3, 0, 1, 59, 60, 2**32 + 1, 2**63 - 1]), 16)
    y = simulate(program, {"m": X, "n": n}, {})["y"]
    np.testing.assert_array_equal(y, eval(f"np.arange(32) * 2 - 3 {relation} n[:, None]"))
    assert program.variants[0].kernels[0].index_bits == 32


@pytest.mark.parametrize("table", ["x[:1] + 0", "first", "cumsum(x, axis=0)"])
def test_an_index_out_of_range_reads_zero_wherever_the_table_is_kept(table):
    inputs = "x: float[3, 4]; first: float[1, 4]; ids: int64[4]"
    text = text_of(inputs, "y", f"y = index_select({table}, ids, axis=0)", "")
    x, ids = X[:3, 1:5], np.array([0, 3, -1, 0])
    y = simulate(compiled(text), {"x": x, "first": x[:1], "ids": ids}, {})["y"]
    np.testing.assert_array_equal(y, x[0] * (ids == 0)[:, None])


def test_hoisting_tells_the_two_zeros_apart():
    math = "y = x * atan2(0.0, -abs(w)) + atan2(-0.0, -abs(w))"
    checked(tiled("x: float[M, N]; w: float[N]", math, 4, 4), True, SIZES)


def test_a_need_may_rest_on_an_index_that_the_load_does_not_take():
    math = "y = index_select(cat([x[:1], x[1:2] + 1], axis=0), ids, axis=0)"
    checked(tiled("x: float[M, N]; ids: int64[M]", math, 1, 4), True, SIZES)


@pytest.mark.parametrize(("value", "selects"), [(0, False), (-0.0, True), (2, True)])
def test_padding_with_zeros_takes_no_select(value, selects):
    math = TAPS.replace("]])", f"]], value={value})")
    program = checked(tiled("x: half[M, N]", math, 4, 8), True, SIZES)
    assert any(each.function == "where" for each in nodes(program, ir.Apply)) == selects


@pytest.mark.parametrize("relation", ["<", ">="])
def test_most_vectors_of_a_long_row_test_no_lane(relation):
    math = f"y = where(iota(N) {relation} n[:, None], x, 2)"
    program = compiled(tiled("x: float[M, N]; n: int[M]", math, 1, 4), M=4, N=4096)
    assert [each for each in nodes(program, ir.If) if each.otherwise]
    x, n = np.resize(X, (4, 4096)), np.int32([0, 1, 2047, 4096])
    expected = np.where((np.arange(4096) < n[:, None]) == (relation == "<"), x, 2)
    np.testing.assert_array_equal(simulate(program, {"x": x, "n": n}, {})["y"], expected)


def test_padding_around_an_axis_of_one_element_is_zero():
    checked(tiled("x: float[1, N]", "y = pad(x, [[1, 2], [0, 0]])", 4, 4), True, SIZES)


def test_padding_that_is_read_ahead_is_zero():
    steps = "recompute; split y,1,4; par y 1:TIDx 2:Vectorize; prefetch y,0"
    checked(text_of("x: float[M, N]", "y", "y = pad(x, [[1, 2], [0, 0]])", steps), True, SIZES)


def test_an_iota_compares_with_the_greatest_scalar():
    program = compiled(
        tiled("x: float[M, N]; s: int64", "y = where(iota(N) <= s, x, 0)", 1, 4), **SIZES
    )
    np.testing.assert_array_equal(simulate(program, {"x": X, "s": np.int64(2**63 - 1)}, {})["y"], X)
    assert not [each for each in nodes(program, ir.Holds) if "s" in each.guard[0].names]


@pytest.mark.parametrize("mask", ["iota(N) < n[:, None]", "(n > iota(M))[:, None]"])
def test_nothing_is_computed_past_a_row_s_end(mask):
    math = f"y = where({mask}, exp(x * 0.001), 0)"
    program = compiled(tiled("x: float[M, N]; n: int[M]", math, 1, 4), M=4, N=4096)
    branches = [each.body for each in nodes(program, ir.If) if each.otherwise]
    assert any(not [n for n in ir.walk(body) if isinstance(n, ir.Apply)] for body in branches)
    x, n = np.resize(X, (4, 4096)), np.int32([0, 1, 2047, 4096])
    taken = np.arange(4096) < n[:, None] if "<" in mask else (n > np.arange(4))[:, None]
    y = simulate(program, {"x": x, "n": n}, {})["y"]
    np.testing.assert_allclose(y, np.where(taken, np.exp(x * 0.001), 0), rtol=1e-6)


@pytest.mark.parametrize("kind", ["Serial", "Unroll"])
def test_sums_that_go_to_one_row_several_times_running_are_added_once(monkeypatch, kind):
    math = "y = scatter(base, expand(ids[:, None], [10, 8]), x, axis=0, accumulate=true)"
    steps = f"recompute; split y,0,4; split y,2,4; reorder y,0,2,1,3; par y 0:BIDx 1:TIDx 2:{kind}"
    inputs = "base: float[5, 8]; ids: int[10]; x: float[10, 8]"
    program = compiled(text_of(inputs, "y: float inplace(base)", math, f"{steps} 3:Vectorize"))
    ids, x = np.int32([3, 3, 0, 3, 3, 7, 7, 3, 1, 1]), np.float32(np.arange(80).reshape(10, 8))
    added, store = [], interpreter.Interpreter.vector_store

    def counted(self, statement, mask):
        added.append(np.broadcast_to(True if mask is None else mask, self.lanes.shape).sum())
        store(self, statement, mask)

    monkeypatch.setattr(interpreter.Interpreter, "vector_store", counted)
    got = simulate(program, {"base": np.ones((5, 8), np.float32), "ids": ids, "x": x}, {})
    expected = np.ones((5, 8))
    np.add.at(expected, ids[ids < 5], x[ids < 5])
    np.testing.assert_array_equal(got["y"], expected)
    assert sum(added) == 2 * (3 + 2 + 1)


@pytest.mark.parametrize("bound", [True, False])
@pytest.mark.parametrize("math", ["y = x - sum(x, axis=1, keepdims=true)", "y = x - 1"])
def test_hints_name_a_later_tile_and_stay_inside_the_buffer(monkeypatch, math, bound):
    monkeypatch.setattr(lookahead, "_LEAST_BYTES", 0)
    monkeypatch.setattr(lookahead, "_AHEAD_US", 3 * 16384 / Target().read_bytes_per_us)
    text = text_of("x: float[M, 4000]", "y", math, "")
    options = Options(bind={"M": 100} if bound else {}, hints={"M": 100})
    program = compile_source(read_source(text, "case.fir"), options).program
    hints = nodes(program, ir.Prefetch)
    assert bool(hints) == ("sum" in math)
    for hint in hints[:1]:
        first = hint.at.evaluate(dict.fromkeys(hint.at.names, 0) | {"M": 100})
        assert first in (8000, 12000, 16000)
    x = np.arange(400_000, dtype=np.float32).reshape(100, 4000) % 7
    wanted = x - (x.sum(1, keepdims=True) if hints else 1)
    assert np.array_equal(simulate(program, {"x": x}, {"M": 100})["y"], wanted)
