"""Scans with their axis cut in every way, on the simulator."""

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.lower.kernel_ir import Barrier, VectorLoad, VectorStore
from fusec.simulator.simulate import simulate
from tests.lower.lowered import checked, compiled, cut, nodes, text_of

SCANS = {
    "cumsum": "cumsum(x, axis={})",
    "cummax": "cummax(x, axis={}, reverse=true)",
    "logcumsumexp": "logcumsumexp(x, axis={})",
    "recurrence": "recurrence(sigmoid(x), x, axis={})",
    "reversed recurrence": "recurrence(sigmoid(x), x, axis={}, reverse=true)",
}


@pytest.mark.parametrize("scan", ["cumsum", "reversed recurrence"])
@pytest.mark.parametrize(
    "factors",
    [
        "Serial Unroll:2 TIDx:64 Vectorize:4",
        "Serial TIDx:8 Unroll:3",
        "Serial Unroll:3 TIDy:6 TIDx:16",
        "Serial Unroll:2 TIDy:2 cluster:2 TIDx:32",
        "Serial TIDy:6 TIDx:16",
        "Serial Unroll:2 TIDy:3 Unroll:2 TIDx:32",
        "Serial TIDx:5 TIDy:3",
        "Serial TIDy:3 TIDx:20",
        "TIDx:32 Serial",
        "Serial cluster:4 TIDx:64 Vectorize:2",
        "cluster:3 Serial Unroll:2 TIDx:32",
        "BIDy Serial:2 TIDx:32 Vectorize:2",
        "BIDy:5 Serial",
    ],
)
def test_any_cut_of_a_row(scan, factors):
    steps = f"recompute; {cut('y', 1, factors)}; par y 0:BIDx"
    text = text_of("x: float[M, N]", "y", f"y = {SCANS[scan].format(1)}", steps)
    checked(text, sizes={"M": 2, "N": 1100})


@pytest.mark.parametrize("scan", SCANS)
@pytest.mark.parametrize(("outer", "across", "down"), [("Serial", 32, 16), ("BIDy", 8, 8)])
def test_a_scan_down_columns(scan, outer, across, down):
    steps = f"""recompute; {cut("y", 1, f"BIDx TIDx:{across} Vectorize:4")};
        {cut("y", 0, f"{outer} TIDy:{down} Unroll:3")}"""
    text = text_of("x: float[M, N]", "y", f"y = {SCANS[scan].format(0)}", steps)
    checked(text, bound=True, sizes={"M": 70, "N": 44})


def test_a_scan_between_reductions_reads_its_row_once():
    math = "s = sum(x, axis=1); c = cumsum(x / s[:, None], axis=1); y = max(c * x, axis=1)"
    factors = "Unroll TIDx:64 Vectorize:4"
    steps = [f"{cut(name, 1, factors)}; par {name} 0:BIDx" for name in "scy"]
    text = text_of("x: float[M, N]", "c; y", math, "; ".join(["recompute", *steps, "inline c,3"]))
    program = checked(text, bound=True, sizes={"M": 2, "N": 1000})
    assert len(program.variants[0].kernels) == 1
    assert [len(nodes(program, kind)) for kind in (VectorLoad, VectorStore, Barrier)] == [1, 1, 5]


def test_scans_in_opposite_directions_share_a_kernel_but_no_loop():
    math = "a = cumsum(x, axis=1); b = cumsum(a, axis=1, reverse=true); y = a + b"
    steps = [f"{cut(name, 1, 'Serial TIDx:32')}; par {name} 0:BIDx" for name in "aby"]
    program = checked(
        text_of("x: float[M, N]", "y", math, "; ".join(steps)), True, {"M": 2, "N": 99}
    )
    assert len(program.variants[0].kernels) == 1


def test_rows_that_start_anywhere_are_scanned_in_vectors():
    steps = f"align y,0,4; {cut('y', 1, 'Serial TIDx:32 Vectorize:4')}; par y 0:BIDx"
    text = text_of("x: float[M, N]", "y", "y = cumsum(x, axis=1)", steps)
    assert nodes(checked(text, True, {"M": 4, "N": 301}), VectorStore)


@pytest.mark.parametrize("factors", ["Serial TIDx:32 Vectorize:2", "cluster:2 Serial TIDx:32"])
def test_a_reversed_scan_prefetches_downward(factors):
    steps = f"{cut('y', 0, factors)}; prefetch y,{factors.split().index('Serial')}"
    checked(
        text_of("x: float[N]", "y", "y = cumsum(x, axis=0, reverse=true)", steps), sizes={"N": 300}
    )


def test_logcumsumexp_at_infinities():
    x = np.array([-np.inf, -np.inf, 1, 1, np.inf, np.inf, 0, np.nan, 0], np.float32)
    text = text_of("x: float[9]", "y", "y = logcumsumexp(x, axis=0)", cut("y", 0, "TIDx Unroll:2"))
    wanted = [-np.inf, -np.inf, 1, 1 + np.log(2), np.inf, np.inf, np.inf, np.nan, np.nan]
    np.testing.assert_allclose(simulate(compiled(text), {"x": x}, {})["y"], wanted, rtol=1e-6)


def test_a_recurrence_stays_at_zero_however_fast_it_would_grow():
    x = np.zeros(256, np.float32)
    x[-2] = 1
    math = "y = recurrence(x * 0 + 1e10, x, axis=0)"
    text = text_of("x: float[256]", "y", math, f"recompute; {cut('y', 0, 'TIDx Unroll:8')}")
    assert simulate(compiled(text), {"x": x}, {})["y"].tolist() == [0] * 254 + [1, 1e10]


@pytest.mark.parametrize(
    "steps",
    [
        "split y,1,4; reorder y,0,2,1; par y 0:BIDx",
        "merge y,0; par y 0:TIDx",
        "split y,1,4; par y 2:BIDx",
        "split y,1,4; merge y,2,1; par y 1:BIDx",
        "split y,1,4; merge y,2,1; par y 0:BIDx",
    ],
)
def test_loops_out_of_order_are_refused(steps):
    with pytest.raises(Refusal, match="must run in order"):
        compiled(text_of("x: float[M, N]", "y", "y = cumsum(x, axis=1)", steps))
