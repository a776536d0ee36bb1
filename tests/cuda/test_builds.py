"""The generated code builds, with no warning, under NVRTC and under nvcc."""

import shutil
import subprocess
from pathlib import Path

import pytest

from fusec.cuda import print_cuda, print_header, print_variant
from fusec.cuda.helpers import helpers, preamble
from fusec.cuda.names import Names, launcher_name
from fusec.cuda.nvrtc import build
from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.lower import kernel_ir as ir
from fusec.symbolic import ONE
from fusec.target import parse_target
from tests.cuda.fusions import MODELS, compiled
from tests.cuda.programs import PROGRAMS, THREAD, array, one_kernel

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

HOSTILE = """
Inputs:
  threadIdx: float[class, NULL]
  __half: half[NULL]
  expf: float[class, 1]
  workspace: int
  M_PI: half
Outputs:
  load_vector: bfloat16
  stream
%kernel_math {
  at = exp(threadIdx * __half) + expf * M_PI;
  _half = at + workspace;
  errno = _half / 0.0;
  load_vector = errno + at;
  stream = sum(at, axis=0);
}
"""


def shell(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def every_spelling():
    """All the hand-written programs, with each helper once."""
    entries = [entry for each in PROGRAMS.values() for entry in print_variant(each, 0)[1]]
    words = {word for entry in entries for word in entry.words}
    return "\n".join([*preamble(words), *(entry.text for entry in entries)])


@pytest.mark.parametrize("arch", [80, 90])
def test_every_function_and_cast_builds(every_spelling, arch):
    built = build(every_spelling, arch)
    assert len(built.kernels) == len(PROGRAMS)
    assert "warning" not in built.log
    vectors = [used for name, used in built.kernels.items() if name.startswith("vectors")]
    assert vectors and not any(used.stack_bytes for used in vectors)


def test_vectors_are_single_accesses_and_run_time_sizes_need_no_divide():
    ptx = build(print_cuda(PROGRAMS["vectors_bfloat16_8"]), 90, "ptx").binary.decode()
    assert ptx.count("ld.global.nc.v4") == 2 and ptx.count("st.global.v4") == 2
    assert ptx.count("cvt.rn.bf16x2.f32") == 4 + 1  # the pairs, and the value that fills `pair`
    math = "%kernel_math { y = reshape(permute(x, [1, 0]), [-1]) + z; }"
    program = compiled(f"Inputs:\n x: float[M, N]\n z: float[M * N]\nOutputs:\n y\n{math}")
    source = print_variant(program, 0)[0]
    ptx = build(source, 90, "ptx").binary.decode()
    assert "Divisor by_" in source and "div." not in ptx and "rem." not in ptx


def test_spills_are_reported():
    source = """extern "C" __global__ void k(float* x, int i) {
      float all[256];
      for (int j = 0; j < 256; ++j) all[j] = x[j] * x[j];
      x[threadIdx.x] = all[i];
    }"""
    assert build(source, 90).kernels["k"].stack_bytes >= 1024


def test_an_architecture_that_nvrtc_lacks_is_refused():
    with pytest.raises(Refusal, match=r"cannot build for sm_85; it knows .*sm_90"):
        build("", parse_target("sm_85").name)


def test_only_the_helpers_that_are_used_appear():
    source = print_cuda(compiled((MODELS / "transpose_add.fir").read_text(), M=64, N=64))
    assert "cuda_bf16.h" not in source and "philox" not in source
    for name, text in helpers().items():
        assert text not in source or name in source.replace(text, "")


def test_no_name_breaks_out_of_a_comment():
    program = compiled(HOSTILE)
    name = "x\n#error out \\\n??/\r\u2028*/"
    kernels = [k._replace(writes=(name,)) for k in program.variants[0].kernels]
    variant = program.variants[0]._replace(kernels=tuple(kernels))
    source = print_cuda(program._replace(name=name, variants=(variant,)))
    assert source.isascii() and "\n#error" not in source and "\\\n" not in source
    assert "warning" not in build(source, 90).log


def test_a_size_can_be_named_like_a_cuda_variable():
    text = "Inputs: x: float[blockIdx, threadIdx] Outputs: y %kernel_math { y = sum(x, axis=0); }"
    assert "warning" not in build(print_cuda(compiled(text)), 90).log


def test_names_stay_distinct():
    names, wanted = Names(), ["a.1", "a_1", "a_1_2", "a__1", "_a_1", "int", "int_", "é", "ü", "1"]
    assert len({names.of("value", name) for name in wanted}) == len(wanted)
    assert [launcher_name(name) for name in ("softmax", "exp", "2-norm", "main")] == [
        "softmax",
        "exp_fusion",
        "v2_norm",
        "main_fusion",
    ]


@needs_nvcc
def test_no_macro_of_the_toolchain_can_be_a_name(tmp_path):
    (tmp_path / "all.cu").write_text("#include <cuda_fp8.h>\n#include <stdint.h>\n")
    lines = shell("nvcc", "-E", "-Xcompiler", "-dM", "all.cu", cwd=tmp_path).splitlines()
    macros = {line.split()[1] for line in lines if line.startswith("#define")}
    assert {"NULL", "M_PI"} <= macros
    assert not macros & {Names().fresh(name) for name in macros}


@needs_nvcc
def test_two_files_link_into_a_c_program_whose_preconditions_are_checked(tmp_path):
    programs = [compiled(HOSTILE, name="relu"), PROGRAMS["exchange16"]]
    for program in programs:
        (tmp_path / f"{program.name}.cu").write_text(print_cuda(program))
        (tmp_path / f"{program.name}.h").write_text(print_header(program))
    shutil.copy(Path(__file__).with_name("preconditions.c"), tmp_path)
    sources = ["preconditions.c", "relu.cu", "exchange16.cu"]
    shell("nvcc", "-Xcompiler", "-Wall,-Wextra", *sources, "-o", "main", cwd=tmp_path)
    assert shell("./main", cwd=tmp_path).split() == [
        "cudaErrorInvalidValue",
        "cudaErrorInvalidDevicePointer",
        "cudaErrorInvalidDevicePointer",
    ]


def test_a_shift_beside_a_named_sum_keeps_its_parentheses():
    assert "int64(at + (N >> 2))" in print_cuda(PROGRAMS["indices32"])


def test_what_is_never_read_draws_no_warning():
    x, y = array("x", DType.FLOAT), array("y", DType.FLOAT)
    shared = ir.Buffer("kept", DType.FLOAT, x.size, ir.Space.SHARED)
    local, value = ir.Buffer("held", DType.FLOAT, ONE, ir.Space.REGISTER), ir.Load(x, THREAD)
    body = [
        ir.Let(ir.Variable("dead", DType.FLOAT), value),
        ir.Declare(local),
        *(ir.Store(buffer, THREAD, value) for buffer in (local, shared, y)),
    ]
    source = print_cuda(one_kernel("unread", body, [x], [y], shared=(shared,)))
    assert "dead" not in source and "warning" not in build(source, 90).log


@needs_nvcc
def test_every_helper_passes_the_host_compiler_too(tmp_path):
    # A toolkit may lack cuBLAS; tests/products builds the helpers that call it.
    names = [name for name in helpers() if "cublas" not in "".join(preamble([name]))]
    (tmp_path / "all.cu").write_text("\n".join(preamble(names)))
    shell("nvcc", "-w", "-c", "all.cu", cwd=tmp_path)
