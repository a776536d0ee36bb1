"""Runs a .cu file on the CPU, through its own C launcher and under the C++ sanitizers.

The simulator stops at kernel IR. This covers what comes after: the printer, the device helpers
and the launcher. Only the few helpers that are written in PTX have stand-ins, in device.h.
"""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from types import MappingProxyType

import numpy as np

from fusec.cuda import print_cuda
from fusec.cuda.helpers import helpers
from fusec.cuda.launcher import WorkspaceSize
from fusec.cuda.names import launcher_name
from fusec.errors import Refusal
from fusec.reference.layout import blank_buffer, from_buffer, to_buffer, with_strides
from fusec.reference.numerics import convert, from_bytes, to_bytes

HERE = Path(__file__).parent
INCLUDE = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
COMPILER = ["g++", "-std=c++17", "-w", f"-I{INCLUDE}", f"-I{INCLUDE}/cccl", f"-I{HERE}"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
STOOD_IN_FOR = ["fast_div", "flushing_exp2", "flushing_reciprocal", "sync_cluster"]
STOOD_IN_FOR += ["Mailbox", "open_mailbox", "send", "receive", "sync_threads", "launch", "allow"]
REFUSED = 77  # an exit status


def why_not():
    found = shutil.which("g++") and (INCLUDE / "cuda_runtime.h").exists()
    return None if found else "needs g++, and the CUDA toolkit's headers under CUDA_HOME"


def _shell(*command, folder):
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode == REFUSED:
        raise Refusal("the launcher returned an error")
    lines = [line for line in done.stderr.splitlines() if "ASan" not in line]
    assert not done.returncode, "\n".join([f"{command[0]} failed on the host", *lines[:12]])


@cache
def _support():
    """A folder with threads.o and a precompiled device.h, for as long as this process lives."""
    folder = tempfile.TemporaryDirectory()
    _shell(*COMPILER, "-O2", "-c", HERE / "threads.cpp", folder=folder.name)
    _shell(*COMPILER, *SANITIZERS, HERE / "device.h", "-o", "device.h.gch", folder=folder.name)
    return folder


def _as_cpp(source):
    """The .cu text, with the syntax that C++ lacks turned into calls of threads.h."""
    for name in STOOD_IN_FOR:
        source = source.replace(helpers()[name], "")
    head = r"__launch_bounds__\((\d+).*?(?: CLUSTER_DIMS(\(.*\)))?\n(\w+)\("
    kernels = {
        name: f"dim3{cluster or '()'}, {threads}"
        for threads, cluster, name in re.findall(head, source)
    }
    source = re.sub(
        r"\blaunch\(\s*(\w+),", lambda m: f"host::launch({kernels[m[1]]}, {m[1]},", source
    )
    source = re.sub(
        r"extern __shared__ .* (\w+)\[\];", r"auto \1 = host::dynamic_shared();", source
    )
    static = r"auto& \2 = *(\1(*)[\3])host::static_shared(sizeof(\1[\3]));"
    return re.sub(r"__shared__ __align__\(16\) (\w+) (\w+)\[(\d+)\];", static, source)


def _main(program, sizes, addresses):
    name, arguments = launcher_name(program.name), program.arguments
    values = [
        f'host::Argument("{number}", {addresses.get(each.name, 0)})'
        for number, each in enumerate(arguments)
    ]
    values += [str(sizes[each]) for each in (*program.sizes, *program.strides)]
    needed = ", ".join(str(sizes[each]) for each in WorkspaceSize(program).parameters())
    values += [f"host::poisoned({name}_workspace_size({needed}))", "nullptr"]
    return f"int main() {{ return {name}({', '.join(values)}) ? {REFUSED} : 0; }}\n"


def _run_main(program, sizes, addresses, folder):
    """The C launcher must refuse exactly what the launch plan refuses."""
    try:
        _shell("./main", folder=folder)
    except Refusal:
        program.choose(sizes, addresses)
        raise AssertionError("only the C launcher refuses the call") from None
    try:
        program.choose(sizes, addresses)
    except Refusal as refusal:
        raise AssertionError(f"the C launcher does not check that {refusal.message}") from None


def run_on_host(program, inputs, sizes, addresses=MappingProxyType({})):
    """As `simulate`: `addresses` has the bytes by which inputs start past an aligned address."""
    scalars = {
        each.name: convert(convert(inputs[each.name], each.dtype), each.dtype.math)
        for each in program.inputs
        if each.is_scalar
    }
    integers = {name: int(x) for name, x in scalars.items() if x.dtype.kind in "iu"}
    sizes = with_strides(program, integers | {name: int(n) for name, n in sizes.items()})
    support = _support().name
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for number, each in enumerate(program.arguments):
            if number >= len(program.inputs):
                data = blank_buffer(each, sizes)
            elif each.is_scalar:
                data = scalars[each.name]
            else:
                data = to_buffer(each, inputs[each.name], sizes)
            held = each.dtype.math if each.is_scalar and each in program.inputs else each.dtype
            files[each.buffer] = Path(folder, str(number))
            files[each.buffer].write_bytes(to_bytes(data.ravel(), held).tobytes())
        text = _as_cpp(print_cuda(program)) + _main(program, sizes, addresses)
        Path(folder, "main.cpp").write_text(text)
        given = "-include", f"{support}/device.h", "main.cpp", f"{support}/threads.o"
        _shell(*COMPILER, *SANITIZERS, *given, "-o", "main", folder=folder)
        _run_main(program, sizes, addresses, folder)
        return {
            each.name: from_buffer(
                each, from_bytes(np.fromfile(files[each.buffer], np.uint8), each.dtype), sizes
            )
            for each in program.outputs
        }
