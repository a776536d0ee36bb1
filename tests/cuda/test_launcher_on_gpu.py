"""What only a real driver shows of the C launcher and of launches that overlap."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fusec
from fusec.cuda import print_cuda, print_header
from fusec.fleet import for_fleet
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.runtime.gpu import card_target, why_no_gpu
from tests.cuda.fusions import MODELS

pytestmark = pytest.mark.skipif(bool(why_no_gpu()), reason=why_no_gpu() or "")

IN_SHARED_MEMORY = """%schedule {
  recompute
  set-memory e,shared
  parallelize e,0,BIDx
  parallelize y,0,BIDx
  inline-most
}"""


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(
    ("schedule", "built_for"), [("", "native"), ("", "compute_80"), (IN_SHARED_MEMORY, "native")]
)
def test_an_error_that_the_caller_left_is_neither_returned_nor_cleared(
    schedule, built_for, tmp_path
):
    """The rows take a cluster; built for less than sm_90, the variant that needs none."""
    source = read_source((MODELS / "softmax.fir").read_text() + schedule, "softmax")
    power = 14 if schedule else 17
    options = Options("softmax", bind={"M": 8, "N": 2**power}, target=card_target())
    program = for_fleet(compile_source(source, options), source, options, None).program
    assert ("gets_shared_memory(" if schedule else "gets_cluster(") in print_cuda(program)
    (tmp_path / "softmax.cu").write_text(print_cuda(program))
    (tmp_path / "softmax.h").write_text(print_header(program))
    defined = (
        "-I.",
        "-DROWS=8",
        f"-DCOLUMNS={2**power}",
        f"-DSHARE={127 - power << 7}",
    )  # a bfloat16
    files = Path(__file__).with_name("left_error.cpp"), "softmax.cu"
    subprocess.run(["nvcc", f"-arch={built_for}", *defined, *files], cwd=tmp_path, check=True)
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
