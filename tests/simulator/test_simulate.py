"""Hand-made kernels: right ones give the right values, and each check fires on a broken one."""

import numpy as np
import pytest

from fusec.errors import Fault
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant
from fusec.lower import kernel_ir as ir
from fusec.lower.plan import Argument, Kernel, Program, Variant
from fusec.simulator import simulate as simulator
from fusec.symbolic import ONE, ZERO, as_expr, floor_div, mod, symbol
from fusec.target import Target

FLOAT = DType.FLOAT
tid, bid, i = symbol("threadIdx.x"), symbol("blockIdx.x"), symbol("i")
gid = bid * 32 + tid


def buffer(name, size, space=ir.Space.GLOBAL, packed=0):
    return ir.Buffer(name, FLOAT, as_expr(size), space, packed)


x, y, work = buffer("x", 64), buffer("y", 64), buffer("work", 64)
tile = buffer("tile", 32, ir.Space.SHARED)
plain = buffer("plain", 4, ir.Space.REGISTER)
packed = buffer("packed", 8, ir.Space.REGISTER, 4)
moved = buffer("moved", 4, ir.Space.REGISTER, 4)
X = np.arange(64, dtype=np.float32) + 1
one = Constant(1.0, FLOAT)
copy = ir.Store(y, gid, ir.Load(x, gid))
fill_tile = ir.Store(tile, tid, ir.Load(x, gid))
reverse_tile = ir.Store(y, gid, ir.Load(tile, 31 - tid))


def when(condition, *body):
    return ir.If(ir.Holds((condition,)), list(body))


def run(*bodies, blocks=2, threads=32, cluster=1, aligned=16, shared=tile, data=X):
    source = buffer("x", data.size)
    kernels = tuple(
        Kernel(
            ("y",), (source, y, work), frozenset(["y", "work"]), (), (), (shared,), body,
            (as_expr(blocks), ONE, ONE), (as_expr(threads), ONE, ONE), (cluster, 1, 1), 32, None,
        )
        for body in bodies
    )  # fmt: skip
    variant = Variant((), (), (), {"x": aligned, "y": aligned}, (work,), kernels)
    given, result = (Argument(b.name, b.name, FLOAT, False, (b.size,), (ONE,)) for b in (source, y))
    program = Program("test", Fusion(), Target(), (given,), (result,), (), (), (), (variant,), ())
    return simulator.simulate(program, {"x": data}, {})["y"]


@pytest.fixture(autouse=True, params=[32, 1024], ids=["many batches", "one batch"])
def batch(request, monkeypatch):
    monkeypatch.setattr(simulator, "BATCH_LANES", request.param)


def test_a_barrier_orders_shared_memory():
    got = run([fill_tile, ir.Barrier(), reverse_tile, ir.Barrier(), fill_tile])
    assert (got == X.reshape(2, 32)[:, ::-1].ravel()).all()


def test_a_barrier_of_the_first_threads_orders_only_those():
    fill, mirror = ir.Store(work, tid, ir.Load(x, tid)), ir.Barrier(threads=32)
    first_half = [when(31 - tid, mirror, ir.Store(y, tid, ir.Load(work, 31 - tid)))]
    rest = when(tid - 32, ir.Store(y, tid, one))
    assert run([fill, *first_half, rest], blocks=1, threads=64).tolist() == [*X[31::-1], *[1] * 32]
    with pytest.raises(Fault, match="race"):
        run(
            [fill, when(31 - tid, mirror, ir.Store(y, tid, ir.Load(work, 63 - tid)))],
            blocks=1,
            threads=64,
        )
    with pytest.raises(Fault, match=r"divergence: .* first 32 threads"):
        run([copy, mirror], blocks=1, threads=64)


def test_a_launch_orders_global_memory():
    got = run([ir.Store(work, gid, ir.Load(x, gid))], [ir.Store(y, gid, ir.Load(work, 63 - gid))])
    assert (got == X[::-1]).all()


def test_a_guarded_load_is_zero_and_makes_no_access():
    assert run([ir.Store(y, gid, ir.Load(x, gid + 2, (61 - gid,)))]).tolist() == [*X[2:], 0, 0]


def test_only_the_chosen_side_of_a_select_is_evaluated():
    chosen = ir.Apply("where", (ir.Holds((gid - 1,)), ir.Load(x, gid - 1), one), FLOAT)
    assert run([ir.Store(y, gid, chosen)]).tolist() == [1, *X[:-1]]


def shuffle(value, distance):
    return ir.Shuffle(value=value, amount=Constant(distance, DType.INT), dtype=FLOAT)


def test_a_shuffle_takes_another_lane_of_the_warp():
    got = run([ir.Store(y, tid, shuffle(ir.Load(x, tid), 3))], blocks=1, threads=64)
    assert got.tolist() == [X[k ^ 3] for k in range(64)]


def test_atomic_stores_may_meet():
    got = run([copy], [ir.Store(y, mod(gid, 2), one, combine="add")])
    assert got.tolist() == [33, 34, *X[2:]]


def test_an_index_out_of_range_becomes_minus_one():
    index = ir.LetIndex("i", ir.Apply("cast", (ir.Load(x, gid),), DType.INT64), as_expr(10))
    got = run([index, ir.Store(y, gid, ir.IndexValue(i, FLOAT))])
    assert got.tolist() == [*range(1, 10), *[-1] * 55]


def test_shifted_and_clipped_vectors():
    clipped = buffer("x", 62)
    body = [
        *map(ir.Declare, (packed, moved, plain)),
        ir.For("i", as_expr(2), [ir.VectorLoad(packed, i * 4, clipped, tid * 4 + i * 4, True)]),
        ir.VectorMove(moved, ZERO, packed, ZERO, mod(tid, 4)),
        ir.For("i", as_expr(4), [ir.Store(plain, i, ir.Load(moved, i))]),
        ir.VectorStore(y, tid * 4, plain, ZERO, 4),
    ]
    padded = [*X[:62], *[0] * 8]
    got = run(body, blocks=1, threads=16, data=X[:62])
    assert got.tolist() == [padded[k + k // 4 % 4] for k in range(64)]


send = ir.Store(tile, tid, ir.Load(x, gid), rank=1 - bid)
receive = ir.Store(y, gid, ir.Load(tile, tid))
everyone = ir.Barrier(cluster=True)


def test_blocks_of_a_cluster_exchange_values():
    assert (run([everyone, send, everyone, receive], cluster=2) == np.roll(X, 32)).all()


def test_a_mailbox_must_get_exactly_the_bytes_that_it_waits_for():
    mailbox = buffer("mailbox", 2, ir.Space.SHARED)

    def exchange(count):
        opening, waiting = ir.Barrier(True, mailbox), ir.Barrier(True, mailbox, ZERO + count)
        return run([opening, send._replace(mailbox=mailbox), waiting, receive], cluster=2)

    assert (exchange(128) == np.roll(X, 32)).all()
    with pytest.raises(Fault, match="deadlock: a block waits for 132 bytes, but gets 128"):
        exchange(132)


def vector(at):
    return [ir.Declare(packed), ir.VectorLoad(packed, ZERO, x, at), copy]


shuffled = ir.Store(y, gid, shuffle(ir.Load(x, gid), 1))
first_block = ir.Store(y, tid, one)

BROKEN = {
    r"out of bounds: thread \(31, 0, 0\) of block \(1, 0, 0\) reads x\[64\]": [
        ir.Store(y, gid, ir.Load(x, gid + 1))
    ],
    r"out of bounds: .* writes y\[-1\]": [ir.Store(y, gid - 1, one)],
    r"out of bounds: .* writes tile\[32\]": [ir.Store(tile, tid + 1, one)],
    r"out of bounds: .* writes plain\[4\]": [ir.Declare(plain), ir.Store(plain, tid, one)],
    r"out of bounds: .* reads x\[64\]": vector(tid * 4),
    r"out of bounds: .* reads packed\[11\]": [
        *map(ir.Declare, (packed, moved)),
        ir.VectorMove(moved, ZERO, packed, as_expr(4), ONE),
    ],
    r"misaligned: .* 4 elements from x\[2\]": vector(as_expr(2)),
    r"misaligned: .* 4 elements from y\[1\]": [
        ir.Declare(plain, one),
        ir.VectorStore(y, ONE, plain, ZERO, 4),
    ],
    r"uninitialised read: thread \(5, 0, 0\) .* plain\[0\]": [
        ir.Declare(plain),
        when(4 - tid, ir.Store(plain, ZERO, one)),
        ir.Store(y, gid, ir.Load(plain, ZERO)),
    ],
    r"uninitialised read: .* moved\[3\]": [
        *vector(ZERO),
        ir.Declare(moved),
        ir.VectorMove(moved, ZERO, packed, ZERO, ONE),
        ir.Store(y, gid, ir.Load(moved, as_expr(3))),
    ],
    r"uninitialised read: .* tile\[31\]": [reverse_tile],
    r"uninitialised read: .* work\[0\]": [ir.Store(y, gid, ir.Load(work, gid))],
    r"uninitialised read: an atomic add": [ir.Store(y, gid, one, combine="add")],
    r"y\[63\] is never written": [when(62 - gid, copy)],
    r"race: .* reads tile\[31\], which thread \(31, 0, 0\) .* writes": [fill_tile, reverse_tile],
    r"race: .* writes tile\[0\], which .* reads": [
        fill_tile,
        ir.Barrier(),
        reverse_tile,
        fill_tile,
    ],
    r"race: .* writes y\[0\], which thread \(1, 0, 0\) .* writes": [
        ir.Store(y, floor_div(gid, 2), one)
    ],
    r"race: .* of block \(1, 0, 0\) writes y\[0\]": [
        when(-bid, first_block),
        ir.Barrier(),
        when(bid - 1, first_block),
    ],
    r"race: .* of block \(1, 0, 0\) reads y\[0\]": [
        copy,
        ir.Barrier(),
        ir.Store(work, gid, ir.Load(y, tid)),
    ],
    r"race: .* scatters to y\[0\], which .* writes": [copy, ir.Store(y, ZERO, one, scattered=True)],
    r"race: .* of block \(1, 0, 0\) reads tile": [
        fill_tile,
        when(-bid, ir.Barrier()),
        reverse_tile,
    ],
    r"race: .* reads tile": [fill_tile, shuffled, reverse_tile],
    r"divergence: .* barrier": [copy, when(15 - tid, ir.Barrier())],
    r"divergence: .* shuffle": [when(15 - tid, shuffled)],
    r"divergence: .* a barrier": [ir.For("i", tid, [ir.Barrier()]), copy],
    r"overflow: .* is 2147483648": [ir.Store(y, gid, ir.IndexValue(tid * 2**27, FLOAT))],
    r"i is used where it is not defined": [ir.For("i", ONE, []), ir.Store(y, gid + i, one)],
    r"writes x, which its launch plan says it only reads": [ir.Store(x, gid, one)],
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_kernel_is_a_fault(message):
    with pytest.raises(Fault, match=message):
        run(BROKEN[message])


@pytest.mark.parametrize(
    ("message", "body", "launch"),
    [
        ("does not require x to be aligned to 16", vector(ZERO), {"aligned": 8}),
        ("divergence: .* shuffle", [shuffled], {"threads": 20}),
        ("divergence: .* barrier", [copy, when(-bid, everyone)], {"cluster": 2}),
        ("before any cluster barrier", [send, everyone, receive], {"cluster": 2}),
        ("race: .* reads tile", [everyone, send, ir.Barrier(), receive], {"cluster": 2}),
        ("no cluster barrier follows", [everyone, send, copy], {"cluster": 2}),
        ("block 1 of a cluster of 1", [everyone, send], {}),
        ("1025 threads in a block", [copy], {"threads": 1025}),
        ("2147483648 blocks along x", [copy], {"blocks": 2**31}),
        ("32 blocks in a cluster", [copy], {"blocks": 32, "cluster": 32}),
        ("do not divide the grid", [copy], {"blocks": 3, "cluster": 2}),
        ("bytes of shared memory", [copy], {"shared": buffer("tile", 60000, ir.Space.SHARED)}),
    ],
)
def test_a_broken_launch_is_a_fault(message, body, launch):
    with pytest.raises(Fault, match=message):
        run(body, **launch)
