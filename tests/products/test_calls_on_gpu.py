"""Calls of the real cuBLAS: from `run`, the Python entry and the C launcher."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fusec
from fusec.cuda import print_cuda, print_header
from fusec.pipeline import compile_source
from fusec.read import read_source
from fusec.runtime.gpu import card_target, run_on_gpu, why_no_gpu
from tests.products.cases import CASES, SIZES, checked

pytestmark = pytest.mark.skipif(bool(why_no_gpu()), reason=why_no_gpu() or "")

CAPTURED = """
import sys, torch, fusec
sys.modules["cupy"] = None
head = "Inputs: a: half[M, K] b: half[N, K] Outputs: y: half"
kernel = fusec.compile(head + " %kernel_math { y = relu(linear(a, b)); }")
a, b = (torch.randint(-2, 3, (n, 264), device="cuda").half() for n in (300, 520))
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    (y,) = kernel(a, b)
a += 1
graph.replay()
(z,) = kernel(a[1:, 3:], b[:, 3:])
for got, a in ((y, a), (z, torch.nn.functional.pad(a[1:, 3:], (3, 0)))):
    assert torch.equal(got, (a[:, None].float() * b).sum(2).relu().half())
"""


@pytest.mark.parametrize("name", CASES)
def test_a_call_is_right(name):
    checked(CASES[name], run_on_gpu, True, target=card_target())


@pytest.mark.parametrize("empty", ["", *"MNK"])
@pytest.mark.parametrize("name", ["linear", "heads", "double"])
def test_sizes_may_be_unbound_and_empty(name, empty):
    checked(CASES[name], run_on_gpu, False, SIZES | {empty: 0}, target=card_target())


@pytest.mark.parametrize(("dtype", "unit"), [("float", 2**-20), ("half", 2**-10)])
def test_a_deep_sum_keeps_the_bits_of_a_float(dtype, unit):
    """TF32 would lose `unit` of a float, and partial sums in half would overflow."""
    import cupy

    text = f"Inputs: a: {dtype}[M, K] b: {dtype}[K, N] Outputs: y: {dtype}"
    kernel = fusec.compile(text + " %kernel_math { y = a @ b; } %schedule {\ncublas y\n}")
    a, b = cupy.ones((64, 1 << 18), dtype[0].replace("h", "e")), cupy.zeros((1 << 18, 64))
    b[:1], b[1 << 17 :] = (1 + unit, 0) if dtype == "float" else (1, -8)
    b[1 : 1 << 17] = 0 if dtype == "float" else 8
    (y,) = kernel(a, b.astype(a.dtype))
    assert (y == (1 + unit if dtype == "float" else -7)).all()


def test_results_keep_their_bits_on_every_run_and_stream():
    import cupy

    kernel = fusec.compile(CASES["plain"].text)
    a, b = (cupy.random.randn(*each, dtype="f") for each in ((48, 100_000), (100_000, 56)))
    first = kernel(a, b)[0].get()
    for stream in [cupy.cuda.Stream() for _ in range(4)]:
        with stream:
            assert (kernel(a, b)[0].get() == first).all()


def test_a_graph_captures_the_first_call_on_tensors_without_cupy():
    pytest.importorskip("torch")
    subprocess.run([sys.executable, "-c", CAPTURED], check=True)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_launcher_calls_it_between_kernels_in_a_graph(tmp_path):
    case = CASES["plain"]._replace(math="t = (a + 1) @ b; y = t * 2", steps="cublas t")
    options = case.options(name="product", target=card_target())
    program = compile_source(read_source(case.text, "product.fir"), options).program
    (tmp_path / "product.cu").write_text(print_cuda(program))
    (tmp_path / "product.h").write_text(print_header(program))
    files = Path(__file__).with_name("captured.cpp"), "product.cu"
    subprocess.run(["nvcc", "-arch=native", "-I.", *files, "-lcublas"], cwd=tmp_path, check=True)
    done = subprocess.run("./a.out", cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["cudaSuccess", "0"]
