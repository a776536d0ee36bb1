"""In-place outputs move only what changes, and every read sees the old input."""

import numpy as np
import pytest

from fusec.analysis.in_place import as_stored, piece_steps, tied_axes
from fusec.errors import Fault, Refusal
from fusec.lower import overwrites, storage
from fusec.lower.kernel_ir import Barrier
from fusec.read import read_source
from fusec.schedule import apply_steps, format_step
from fusec.simulator.memory import Memory
from fusec.simulator.simulate import simulate
from tests.in_place.updates import check_update
from tests.lower.lowered import checked, compiled, nodes, text_of

X, Y = "x: float[6, 64]", "y: float inplace(x)"
ROWS = "recompute; par y 0:BIDx 1:TIDx"


def writes(program):
    return [kernel.writes for kernel in program.variants[0].kernels]


def workspace(program):
    return {each.name: each.size.constant for each in program.variants[0].workspace}


@pytest.fixture
def touched(monkeypatch):
    """The elements of x that the simulator reads and writes."""
    found = {"read": set(), "write": set()}

    def spy(verb):
        real = getattr(Memory, verb)

        def access(self, at, *arguments):
            mask, lanes = arguments[verb == "write" :][:2]
            found[verb].update(lanes.active(at, mask).tolist() if self.name == "x" else ())
            return real(self, at, *arguments)

        monkeypatch.setattr(Memory, verb, access)

    spy("read"), spy("write")
    return found


def columns(*span):
    return {64 * row + column for row in range(6) for column in range(*span)}


@pytest.mark.parametrize(
    ("math", "steps", "stored"),
    [
        ("y = cat([x[:, :16] * 2.0, x[:, 16:]], axis=1)", ["pieces y,1,16"], ["y.piece0"]),
        ("y = pad(x[:, :48], [[0, 0], [0, 16]])", ["pieces y,1,48"], ["y.piece1"]),
        (
            "y = x; y[0] = 1.0; y[5] = 2.0",
            ["pieces y,0,1", "pieces y.piece1,0,4"],
            ["y.piece0", "y.piece1.piece1"],
        ),
        (
            "v = reshape(x, [6, 4, 16]); v[..., :8] += 1.0; y = reshape(v, [6, 64])",
            ["view y,6,4,16", "pieces y.view,2,8"],
            ["y.view.piece0"],
        ),
        ("y = cat([x[:, :16], x[:, 16:]], axis=1)", [], []),
        ("y = cat([x[:, 16:], x[:, :16]], axis=1)", [], ["y"]),
        ("y = cat([x[:, :16] * 2.0, cast(x[:, 16:], half)], axis=1)", [], ["y"]),
    ],
)
def test_an_output_is_cut_where_it_changes(math, steps, stored):
    fusion = read_source(text_of(X, Y, math, ""), "case.fir").fusion
    found = piece_steps(fusion)
    assert list(map(format_step, found)) == steps
    assert as_stored(apply_steps(fusion, found)).outputs == stored


def test_a_cast_that_is_undone_changes_nothing():
    parts = "x: half[6, 64]", "y: half inplace(x)", "y = cat([x[:, :8] * 2.0, x[:, 8:]], axis=1)"
    fusion = read_source(text_of(*parts, ""), "case.fir").fusion
    assert list(map(format_step, piece_steps(fusion))) == ["pieces y,1,8"]


@pytest.mark.parametrize(
    ("math", "tied"), [("y = x + 1.0", []), ("y = roll(x, 1, axis=1)", [1]), ("y = x[::-1]", [0])]
)
def test_axes_along_which_other_elements_are_read_are_tied(math, tied):
    fusion = read_source(text_of(X, Y, math, ""), "case.fir").fusion
    assert tied_axes(fusion) == {"y": {fusion["y"].axes[each] for each in tied}}


def test_unchanged_elements_are_neither_loaded_nor_stored(touched):
    steps = "pieces y,1,16; recompute; par y.piece0 0:BIDx 1:TIDx"
    program = checked(text_of(X, Y, "y = cat([x[:, :16] * 2.0, x[:, 16:]], axis=1)", steps))
    assert touched == {"read": columns(16), "write": columns(16)}
    assert writes(program) == [("y.piece0",)]


@pytest.mark.parametrize(
    "math", ["where(keep[:, None], x, x * 2.0)", "where(~keep[:, None], x * 2.0, x)"]
)
def test_rows_that_a_mask_keeps_are_neither_loaded_nor_stored(math, touched):
    steps = "recompute; split y,1,4; par y 0:BIDx 1:TIDx 2:Vectorize"
    program = compiled(text_of(f"{X}; keep: bool[6]", Y, f"y = {math}", steps))
    x, keep = np.ones((6, 64), np.float32), np.arange(6) > 0
    assert simulate(program, {"x": x, "keep": keep}, {})["y"].sum(1).tolist() == [128, *[64] * 5]
    assert touched == {"read": set(range(64)), "write": set(range(64))}


def test_only_what_changes_is_staged(touched):
    steps = "pieces y,1,16; recompute; par y.piece0 0:BIDx 1:TIDx"
    program = checked(text_of(X, Y, "y = x; y[:, :16] = x[::-1, :16]", steps))
    assert touched["write"] == columns(16)
    assert workspace(program) == {"y.piece0": 6 * 16}


@pytest.mark.parametrize(
    ("steps", "barriers"),
    [
        ("par y 0:BIDx 1:TIDx", [Barrier()]),
        ("par y 0:TIDx 1:Unroll", []),
        ("split y,1,4; par y 0:BIDx 1:Unroll 2:TIDx", []),
        ("split y,1,8; par y 0:BIDx 1:Unroll 2:TIDx", [Barrier()]),
        ("split y,1,4; par y 1:TIDx 2:Vectorize", [Barrier()]),
        ("split y,1,32; par y 0:BIDy 1:BIDx 2:TIDx; cluster y,1", [Barrier(cluster=True)]),
    ],
)
def test_a_shift_within_a_block_or_cluster_needs_no_staging(steps, barriers):
    program = checked(text_of(X, Y, "y = roll(x, 4, axis=1) + x", f"recompute; {steps}"))
    assert (writes(program), nodes(program, Barrier)) == ([("y",)], barriers)


def test_the_simulator_sees_a_missing_barrier(monkeypatch):
    monkeypatch.setattr(overwrites._Order, "_barrier", lambda *_: [])
    with pytest.raises(Fault, match="race"):
        checked(text_of(X, Y, "y = roll(x, 4, axis=1)", ROWS))


def test_a_shift_along_a_loop_too_long_for_registers_is_staged():
    text = text_of("x: float[2, 300]", Y, "y = roll(x, 1, axis=1)", "recompute; par y 0:TIDx")
    assert workspace(checked(text)) == {"y": 600}


def test_other_readers_go_first():
    steps = f"{ROWS}; par z 0:BIDx 1:TIDx; segment y; segment z"
    program = checked(text_of(X, f"{Y}; z", "y = x + 1.0; z = x[::-1]", steps))
    assert (writes(program), workspace(program)) == ([("z",), ("y",)], {})


def test_a_kernel_that_must_follow_loads_the_output_that_it_would_compute():
    math = "y = x + 1.0; s = sum(y, axis=1); z = y * s[::-1, None]"
    steps = f"{ROWS}; par s 0:BIDx 1:TIDx; par z 0:BIDx 1:TIDx; segment y,s; segment z"
    program = checked(text_of(X, f"{Y}; z", math, steps))
    assert workspace(program) == {"s": 6}


POOL = "x: float[9, 4, 32]; at: int64[5]; u: float[5, 4, 32]"


@pytest.mark.parametrize(
    "math",
    [
        "y = x; y[at] = u",
        "y = x; y[at, 1] = u[:, 0]; y[at, 2] += u[:, 1]",
        "v = x[2:]; v[at] = u; y = cat([x[:2], v], axis=0)",
    ],
)
def test_scatters_through_views_go_straight_into_the_input(math, touched):
    program, x = compiled(text_of(POOL, Y, math, "")), np.zeros((9, 4, 32), np.float32)
    inputs = {"x": x, "at": np.array([6, 1, 2, 3, 0]), "u": np.ones((5, 4, 32), np.float32)}
    changed = np.flatnonzero(simulate(program, inputs, {})["y"])
    assert len(changed) >= 5 * 64 and touched == {"read": set(), "write": set(changed)}
    assert not workspace(program)


UPDATE = "new = roll(x[at], 1, axis=2) + u; y = x; y[at] = new; z = sum(new, axis=2)"
ONE_ROW_EACH = {
    "a grid axis": "par {0} 0:BIDy 1:BIDx 2:TIDx",
    "a block": "par {0} 0:BIDx 1:TIDy 2:TIDx",
    "merged blocks": "merge {0},0; par {0} 0:BIDx 1:TIDx",
    "inner blocks": "reorder {0},1,0,2; merge {0},0; par {0} 0:BIDx 1:TIDx",
}


def updated_rows(loops, at):
    steps = f"recompute; {loops.format('y')}; {loops.format('z')}; segment y,z"
    program, noise = compiled(text_of(POOL, f"{Y}; z", UPDATE, steps)), np.random.default_rng(0)
    x, u = (noise.integers(0, 99, (rows, 4, 32)).astype(np.float32) for rows in (9, 5))
    got = simulate(program, {"x": x, "at": np.array(at), "u": u}, {})
    new = np.roll(np.concatenate([x, x[:1] * 0])[at], 1, 2) + u
    np.testing.assert_array_equal(got["z"], new.sum(2))
    for row, values in zip(at, new, strict=True):
        x[row : row + 1] = values
    np.testing.assert_array_equal(got["y"], x)
    return program


@pytest.mark.parametrize("at", [[4, 0, 8, 1, 2], [3, 5, 3, 5, 3], [9, 7, 9, 7, 7]], ids=str)
@pytest.mark.parametrize("loops", ONE_ROW_EACH.values(), ids=ONE_ROW_EACH)
def test_rows_of_a_pool_are_updated_in_one_kernel_even_if_they_repeat(loops, at):
    program = updated_rows(loops, at)
    assert (len(writes(program)), workspace(program)) == (1, {})


def test_rows_that_share_a_block_are_staged_but_the_pool_is_not():
    program = updated_rows("par {0} 0:TIDy 1:BIDx 2:TIDx", [4, 0, 8, 1, 2])
    assert workspace(program) == {"y.source": 5 * 4 * 32}


@pytest.mark.parametrize("at", [[4, 0, 8, 1, 2], [3, 5, 3, 0, 3], [9, 7, 9, 7, 1]], ids=str)
@pytest.mark.parametrize(
    "loops", ["par {0} 0:TIDy 1:BIDx 2:TIDx", "merge {0},0; split {0},0,3; par {0} 0:BIDx 2:TIDx"]
)
def test_of_many_rows_only_those_that_repeat_are_staged(loops, at, monkeypatch):
    monkeypatch.setattr(storage, "_LEAST_COUNTED_BYTES", 0)
    assert any("y.distinct" in each for each in writes(updated_rows(loops, at)))


def test_a_row_that_only_some_threads_need_is_still_the_row_that_is_stored():
    math = "t = cat([x[at], u[..., :1]], axis=2); y = x; y[at] = t[..., 1:]; z = sum(t, axis=2)"
    steps = "recompute; par y 0:BIDx 1:TIDy 2:TIDx; par z 0:BIDx 1:TIDy 2:TIDx; segment y,z"
    program = compiled(text_of(POOL, f"{Y}; z", math, steps))
    x, at = np.arange(9 * 128, dtype=np.float32).reshape(9, 4, 32), np.array([0, 5, 0, 2, 5])
    got = simulate(program, {"x": x, "at": at, "u": x[:5]}, {})
    np.testing.assert_array_equal(got["z"], x[at].sum(2) + x[:5, :, 0])
    assert not workspace(program)


@pytest.mark.parametrize(
    ("read", "rows"),
    [
        ("at + 1", [1, 2, 3, 4, 5]),
        ("pad(at[:3], [[0, 2]])", [0, 1, 2, 0, 0]),
        ("where(iota(5) < 3, at, 0)", [0, 1, 2, 0, 0]),
    ],
)
def test_rows_that_move_within_a_pool_are_staged(read, rows):
    math = f"t = index_select(x, {read}, axis=0) + 1.0; "
    math += "y = scatter(x, expand(at[:, None, None], [5, 4, 32]), t, axis=0)"
    program = compiled(text_of(POOL, Y, math, "recompute; par y 0:BIDx 1:TIDy 2:TIDx"))
    x, at = np.arange(9 * 128, dtype=np.float32).reshape(9, 4, 32), np.arange(5)
    got = simulate(program, {"x": x, "at": at, "u": x[:5]}, {})["y"]
    np.testing.assert_array_equal(got, np.concatenate([x[rows] + 1, x[5:]]))
    assert workspace(program)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("pieces x,0,1", "x is an input"),
        ("pieces y,2,1", "no axis 2"),
        ("pieces y,0,6", "between 0 and 6"),
        ("pieces y,0,7", "must lie inside"),
        ("view y,5,64", "the product 384"),
    ],
)
def test_bad_steps_are_refused(step, message):
    with pytest.raises(Refusal, match=message):
        compiled(text_of(X, Y, "y = x + 1.0", step))


@pytest.mark.parametrize("seed", range(25))
def test_random_updates(seed):
    check_update(seed)


@pytest.mark.parametrize(
    "change", ["y[-1] += 1.0", "y[:K] = u", "y[:, k:k + 4] = 1.0", "y[1:, -8:] *= 2.0"]
)
def test_a_part_whose_place_is_known_only_at_run_time_is_still_all_that_moves(change, touched):
    inputs = "x: float[M, N]; u: float[K, N]; k: int64"
    program, x = compiled(text_of(inputs, Y, f"y = x; {change}", "")), np.full((6, 64), 3, "f")
    given = {"x": x, "u": x[:2] * 2, "k": np.array(9)}
    got = simulate(program, given, {"M": 6, "N": 64, "K": 2})["y"]
    exec(change, {**given, "y": (expected := x.copy()), "K": 2})
    np.testing.assert_array_equal(got, expected)
    assert touched["write"] == set(np.flatnonzero(expected != x))
