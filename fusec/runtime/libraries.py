"""The caller's array library: how to look at its GPU arrays, make new ones and find its stream.

All but `view` and `on_stream` are on the path of every call, so they do as little as they can.
"""

import sys
from collections.abc import Callable, Hashable
from functools import partial
from math import prod
from typing import Any, NamedTuple, Protocol

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.reference.numerics import numpy_type

Shape = tuple[int, ...]


class View(NamedTuple):
    dtype: str  # NumPy's name for it
    shape: Shape
    strides: Shape  # in elements
    device: int  # negative for the host


class Library(Protocol):
    def look(self, array: Any) -> tuple[int, Hashable]:
        """The array's address, and a key that differs wherever its `view` does."""

    def address(self, array: Any) -> int: ...

    def view(self, array: Any) -> View: ...

    def empty(self, dtype: DType, shape: Shape, strides: Shape, device: int) -> Callable[[], Any]:
        """A maker of arrays, whose memory is ordered on the current stream."""

    def stream(self, device: int) -> int: ...

    def on_stream(self, stream: int, device: int) -> Any:
        """A context in which `stream` is the current one."""


class Torch:
    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        # The public way makes a Stream object, which takes longer than a launch.
        self._raw_stream: Callable[[int], int] = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda n: torch.cuda.current_stream(n).cuda_stream,
        )

    def look(self, array: Any) -> tuple[int, Hashable]:
        return array.data_ptr(), (array.shape, array.stride(), array.dtype, array.device)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def view(self, array: Any) -> View:
        dtype, device = str(array.dtype).removeprefix("torch."), array.device
        index = device.index if device.type == "cuda" else -1
        return View(dtype, tuple(array.shape), array.stride(), index)

    def empty(self, dtype: DType, shape: Shape, strides: Shape, device: int) -> Callable[[], Any]:
        torch = self._torch
        kind, place = getattr(torch, dtype.numpy), torch.device("cuda", device)
        return partial(torch.empty_strided, shape, strides, dtype=kind, device=place)

    def stream(self, device: int) -> int:
        return self._raw_stream(device)

    def on_stream(self, stream: int, device: int) -> Any:
        cuda = self._torch.cuda
        return cuda.stream(
            cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)
        )


class _ForeignStream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class CuPy:
    def __init__(self) -> None:
        import cupy

        self._cupy = cupy

    def look(self, array: Any) -> tuple[int, Hashable]:
        data = array.data
        return data.ptr, (array.shape, array.strides, array.dtype, data.device_id)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def view(self, array: Any) -> View:
        if any(stride % array.itemsize for stride in array.strides):
            raise Refusal(f"its strides, {array.strides} bytes, are not whole elements")
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return View(array.dtype.name, array.shape, strides, array.data.device_id)

    def empty(self, dtype: DType, shape: Shape, strides: Shape, device: int) -> Callable[[], Any]:
        ndarray, cuda, kind = self._cupy.ndarray, self._cupy.cuda, numpy_type(dtype)
        size = dtype.size * (1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True)))
        steps = tuple(stride * dtype.size for stride in strides)
        is_dense = all(
            n == 1 or s == prod(shape[k + 1 :])
            for k, (n, s) in enumerate(zip(shape, strides, strict=True))
        )
        is_plain = is_dense or 0 in shape

        def make() -> Any:
            if cuda.runtime.getDevice() != device:
                with cuda.Device(device):
                    return make()
            return (
                ndarray(shape, kind) if is_plain else ndarray(shape, kind, cuda.alloc(size), steps)
            )

        return make

    def stream(self, device: int) -> int:
        handle: int = self._cupy.cuda.get_current_stream(device).ptr
        return handle

    def on_stream(self, stream: int, device: int) -> Any:
        streams = self._cupy.cuda.Stream
        return streams.from_external(_ForeignStream(stream)) if stream else streams.null


def library_of(kind: type) -> Library | None:
    """None for other arrays, which CuPy takes through DLPack, and for what is no array."""
    for module, array, library in (("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy)):
        if module in sys.modules and issubclass(kind, getattr(sys.modules[module], array)):
            return library()
    return None


def stream_handle(stream: Any) -> int:
    """Of a CuPy or PyTorch stream, any object with `__cuda_stream__`, or the handle itself."""
    handle = getattr(stream, "ptr", getattr(stream, "cuda_stream", stream))
    if not isinstance(handle, int) and hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    if not isinstance(handle, int):
        kind = type(stream).__name__
        raise Refusal(f"stream must be a CuPy or PyTorch stream, or its handle, not a {kind}")
    return handle
