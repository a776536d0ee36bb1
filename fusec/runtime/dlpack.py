"""Borrowing the arrays of other libraries, through DLPack and CuPy."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

_ON_GPU = (2, 13)  # the device types of CUDA memory and of managed memory
_VERSIONED = b"dltensor_versioned"
_FLAGS_OFFSET = 24  # in DLManagedTensorVersioned: after the version, the owner and the deleter
_READ_ONLY, _IS_COPIED = 1, 2

_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_gpu(array: Any) -> bool:
    return hasattr(array, "__dlpack__") and array.__dlpack_device__()[0] in _ON_GPU


class Loan:
    """Passes an array's capsule on, and reads in it whether writes would reach the array."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.is_writable = False

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        if _is_capsule(capsule, _VERSIONED):
            flags = ctypes.c_uint64.from_address(_pointer(capsule, _VERSIONED) + _FLAGS_OFFSET)
            self.is_writable = not flags.value & (_READ_ONLY | _IS_COPIED)
        elif interface := getattr(self._array, "__cuda_array_interface__", None):
            self.is_writable = not interface["data"][1]  # the old capsules have no flags
        return capsule


def keep_until_done(borrowed: list[Any]) -> None:
    """Hold arrays until CuPy's current stream has done its work: their owners do not wait."""
    from cupy import cuda

    stream = cuda.get_current_stream()
    if not stream.is_capturing():  # what a graph reads is its owner's to keep
        done = cuda.Event(block=True, disable_timing=True)
        done.record(stream)
        _keeper().submit(lambda held: done.synchronize(), borrowed)


@cache
def _keeper() -> ThreadPoolExecutor:
    from cuda.bindings import driver

    # In any other mode, a wait on this thread would break another thread's graph capture.
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    return ThreadPoolExecutor(1, "fusec", driver.cuThreadExchangeStreamCaptureMode, (relaxed,))
