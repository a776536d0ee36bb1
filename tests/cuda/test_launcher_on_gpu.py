"""What only a real driver shows of the C launcher and of launches that overlap."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fusec
from fusec.cuda import print_cuda, print_header
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.runtime.gpu import card_target, why_no_gpu
from tests.cuda.fusions import MODELS

pytestmark = pytest.mark.skipif(bool(why_no_gpu()), reason=why_no_gpu() or "")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_error_that_the_caller_left_is_neither_returned_nor_cleared(tmp_path):
    source, target = read_source((MODELS / "softmax.fir").read_text(), "softmax"), card_target()
    options = Options("softmax", bind={"M": 3, "N": 2**18}, target=target)
    program = compile_source(source, options).program
    (tmp_path / "softmax.cu").write_text(print_cuda(program))
    (tmp_path / "softmax.h").write_text(print_header(program))
    defined = (
        "-I.",
        "-DROWS=3",
        f"-DCOLUMNS={2**18}",
        f"-DSHARE={127 - 18 << 7}",
    )  # a bfloat16
    files = Path(__file__).with_name("left_error.cpp"), "softmax.cu"
    subprocess.run(["nvcc", f"-arch={target.name}", *defined, *files], cwd=tmp_path, check=True)
    done = subprocess.run("./a.out", cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["cudaSuccess", "cudaSuccess", "cudaErrorMemoryAllocation", "0"]


@pytest.mark.parametrize("size", [1000, 3_000_000])
def test_each_launch_sees_all_that_the_last_one_wrote(size):
    import cupy

    text = "Inputs: x: int[N] Outputs: y %kernel_math { y = x[::-1] + (max(x) == min(x)); }"
    kernel, stream = fusec.compile(text, bind={"N": size}), cupy.cuda.Stream(non_blocking=True)
    with stream:
        x, y = cupy.zeros((2, size), np.int32)
        kernel(x, out=y)
        stream.begin_capture()
        for _ in range(100):
            kernel(y, out=x)
            kernel(x, out=y)
        stream.end_capture().launch(stream)
        assert (y.get() == 201).all()
