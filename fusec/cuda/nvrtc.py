"""Building a .cu file with NVRTC, which needs no GPU."""

import os
import re
from typing import Any, NamedTuple

from fusec.errors import Refusal

_INSTALL = "in a clone of fusec, run: pip install -e '.[nvrtc]'"
_REPORT = re.compile(
    r"Function properties for (\w+)\n[^\n]*?(\d+) bytes stack frame, (\d+) bytes spill stores"
    r"[^\n]*\n[^\n]*Used (\d+) registers"
)


class Resources(NamedTuple):
    registers: int
    spill_bytes: int
    stack_bytes: int  # local memory: spills, and arrays that did not stay in registers


class Build(NamedTuple):
    binary: bytes
    kernels: dict[str, Resources]  # empty for PTX
    log: str


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status:
        raise RuntimeError(f"NVRTC failed: {status!r}")
    return values[0] if len(values) == 1 else values


def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise Refusal(f"NVRTC is needed to build kernels, but is missing; {_INSTALL}") from error
    return nvrtc


def version() -> str:
    return "NVRTC {}.{}".format(*_checked(_library().nvrtcVersion()))


def _include_folder() -> str:
    from cuda.pathfinder import find_nvidia_header_directory

    folder = find_nvidia_header_directory("cudart") or "/usr/local/cuda/include"
    if not os.path.isdir(folder):
        raise Refusal(f"CUDA's headers, such as cuda_fp16.h, are missing; {_INSTALL}")
    return str(folder)


def options(arch: int | str, kind: str = "cubin") -> list[str]:
    """As for plain nvcc: denormals are kept, and division and square roots are exact."""
    number = str(arch).removeprefix("sm_")
    if kind == "ptx":
        return [f"--gpu-architecture=compute_{number}", "--std=c++17"]
    return [f"--gpu-architecture=sm_{number}", "--std=c++17", "--ptxas-options=-v"]


def build(source: str, arch: int | str, kind: str = "cubin") -> Build:
    """A "cubin" or "ptx" for an architecture such as 90 or "sm_90"."""
    nvrtc, flags = _library(), options(arch, kind)
    supported = _checked(nvrtc.nvrtcGetSupportedArchs())
    if int(str(arch).removeprefix("sm_").rstrip("af")) not in supported:
        choices = ", ".join(f"sm_{each}" for each in supported if each >= 80)
        raise Refusal(f"{version()} cannot build for {arch}; it knows {choices}")
    if "#include <cuda_" in source:
        flags.append(f"--include-path={_include_folder()}")
    flags.append("--no-cache")  # a hit in the driver's cache would come with no report
    flags.append("--minimal")  # without textures and launches from a kernel, it starts faster
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"fusion.cu", 0, [], []))

    def fetch(what: str) -> bytes:
        data = bytearray(_checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
        _checked(getattr(nvrtc, f"nvrtcGet{what}")(program, data))
        return bytes(data)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [f.encode() for f in flags])
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise RuntimeError(f"NVRTC rejected the generated code:\n{log}")
        code = fetch("PTX").rstrip(b"\0") if kind == "ptx" else fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    kernels = {
        name: Resources(int(registers), int(spills), int(stack))
        for name, stack, spills, registers in _REPORT.findall(log)
    }
    return Build(code, kernels, log)
