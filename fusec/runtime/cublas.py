"""cuBLAS, through ctypes. It is loaded only when a program has a call of it."""

import ctypes
import threading
from collections.abc import Callable, Mapping
from ctypes import byref, c_double, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

from fusec.cuda.launcher import CUBLAS_TYPES
from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.lower.calls import SCRATCH
from fusec.reference.layout import shape_of
from fusec.runtime import driver
from fusec.schedule.matrices import Gemm

_COMPUTE_TYPES = {DType.FLOAT: 68, DType.DOUBLE: 70}
_DEFAULT_ALGORITHM = -1
_RELAXED_CAPTURE = 2
_NO_REDUCED_PRECISION = 16  # partial sums stay in float


@cache
def _library() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        loaded = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    except (ImportError, OSError, RuntimeError):
        advice = "install fusec with its cuda extra (in a clone: pip install -e '.[cuda]')"
        raise Refusal(f"this fusion calls cuBLAS, which is missing; {advice}") from None
    loaded.cublasGetStatusName.restype = ctypes.c_char_p
    return loaded


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_library(), function)(*arguments):
        name = _library().cublasGetStatusName(status).decode()
        raise driver.DriverError(f"{function} failed: {name}")


@cache
def _handle(context: int | None) -> tuple[c_void_p, threading.Lock]:
    """That of the current context. Making one allocates, which a graph's capture must allow."""
    handle, mode = c_void_p(), c_int(_RELAXED_CAPTURE)
    driver.call("cuThreadExchangeStreamCaptureMode", byref(mode))
    try:
        _call("cublasCreate_v2", byref(handle))
    finally:
        driver.call("cuThreadExchangeStreamCaptureMode", byref(mode))
    _call("cublasSetMathMode", handle, _NO_REDUCED_PRECISION)
    return handle, threading.Lock()


def prepare_call(
    gemm: Gemm, sizes: Mapping[str, int], places: Mapping[tuple[str, str], int], context: c_void_p
) -> Callable[[int], None]:
    """The .cu file's `call_cublas`, on a stream. It finds each buffer's address at its place."""
    m, n, k, batch = shape_of(gemm[:4], sizes)
    if not m * n * batch:
        return lambda stream: None
    with driver.in_context(context):
        handle, lock = _handle(context.value)
    number = c_double if gemm.a.dtype is DType.DOUBLE else c_float
    scratch = c_uint64.from_address(places["buffer", SCRATCH.name])
    room = c_size_t(SCRATCH.size.evaluate({}) - 256)
    starts, matrices = [], []
    for each in gemm.matrices:
        offset, leading, stride = shape_of((each.offset, each.leading, each.stride), sizes)
        leading = leading if k or each is gemm.c else m + n
        start, given = c_void_p(), c_uint64.from_address(places["buffer", each.name])
        starts.append((start, given, offset * each.dtype.size))
        matrices.append((start, CUBLAS_TYPES[each.dtype][1], c_int64(leading), c_int64(stride)))
    a, b, c = matrices
    shape = int(gemm.a.is_transposed), int(gemm.b.is_transposed), *map(c_int64, (m, n, k))
    terms = byref(number(1)), *a, *b, byref(number(0)), *c
    manner = c_int64(batch), _COMPUTE_TYPES[gemm.a.dtype.math], _DEFAULT_ALGORITHM

    def call(stream: int) -> None:
        for start, given, skipped in starts:
            start.value = given.value + skipped
        with lock:
            _call("cublasSetStream_v2", handle, c_void_p(stream))
            _call("cublasSetWorkspace_v2", handle, c_void_p(scratch.value + 255 & -256), room)
            _call("cublasGemmStridedBatchedEx_64", handle, *shape, *terms, *manner)

    return call
