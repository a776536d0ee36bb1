"""The CUDA driver, through ctypes: it needs no package, and a call costs little."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from typing import Any

from fusec.errors import Refusal


class DriverError(RuntimeError):
    """A call of the driver failed."""


class LaunchAttribute(Structure):
    """A CUlaunchAttribute whose value is an integer."""

    _fields_ = (("id", c_int), ("padding", c_int), ("value", c_int * 16))


OVERLAP = LaunchAttribute(6, 0, (1,))  # PROGRAMMATIC_STREAM_SERIALIZATION


class LaunchConfig(Structure):
    """A CUlaunchConfig."""

    _fields_ = (
        ("shape", c_uint * 6),  # of the grid, then of a block
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", POINTER(LaunchAttribute)),
        ("attribute_count", c_uint),
    )


@cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise Refusal("there is no NVIDIA driver") from None
    if status := loaded.cuInit(0):
        raise Refusal(f"CUDA finds no GPU ({_error_name(loaded, status)})")
    return loaded


def _error_name(loaded: ctypes.CDLL, status: int) -> str:
    name = c_char_p()
    loaded.cuGetErrorName(status, byref(name))
    return name.value.decode() if name.value else f"error {status}"


def failure(function: str, status: int) -> DriverError:
    return DriverError(f"{function} failed: {_error_name(library(), status)}")


def call(function: str, *arguments: Any) -> None:
    """A Python integer is passed as an `int`; give anything wider as a ctypes value."""
    if status := getattr(library(), function)(*arguments):
        raise failure(function, status)


def ask_number(function: str, *arguments: Any) -> int:
    """The `int` that a function gives through its first argument."""
    answer = c_int()
    call(function, byref(answer), *arguments)
    return answer.value


def ask_handle(function: str, *arguments: Any) -> c_void_p:
    answer = c_void_p()
    call(function, byref(answer), *arguments)
    return answer


def current_device() -> int:
    """That of the thread's context; the first if it has none."""
    return ask_number("cuCtxGetDevice") if ask_handle("cuCtxGetCurrent") else 0


def device_name(device: int) -> str:
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), device)
    return name.value.decode()


def device_arch(device: int) -> int:
    major, minor = (ask_number("cuDeviceGetAttribute", each, device) for each in (75, 76))
    return 10 * major + minor


@cache
def primary_context(device: int) -> c_void_p:
    """The one that CUDA's runtime uses, and so PyTorch and CuPy."""
    return ask_handle("cuDevicePrimaryCtxRetain", device)


def current_context() -> c_void_p:
    return ask_handle("cuCtxGetCurrent") or primary_context(0)


@contextmanager
def in_context(context: c_void_p) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        ask_handle("cuCtxPopCurrent_v2")


def on_device(device: int) -> Any:
    """A block in which the device's primary context is the current one."""
    return in_context(primary_context(device))


def load_kernels(cubin: bytes, names: list[str]) -> list[c_void_p]:
    """They are never unloaded: a captured graph may launch them long after their owner is gone."""
    module = ask_handle("cuModuleLoadData", cubin)
    return [ask_handle("cuModuleGetFunction", module, name.encode()) for name in names]


def allow(kernel: c_void_p, shared_bytes: int = 0, large_clusters: bool = False) -> None:
    """Lift the limits that hold for a kernel unless it asks."""
    if shared_bytes:
        call("cuFuncSetAttribute", kernel, 8, shared_bytes)  # MAX_DYNAMIC_SHARED_SIZE_BYTES
    if large_clusters:
        call("cuFuncSetAttribute", kernel, 14, 1)  # NON_PORTABLE_CLUSTER_SIZE_ALLOWED
