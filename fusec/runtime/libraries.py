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
from fusec.runtime.strides import span_of

Shape = tuple[int, ...]


class View(NamedTuple):
    dtype: str  # NumPy's name for it
    shape: Shape
    strides: Shape  # in elements
    device: int  # negative for the host


class Unusable(Exception):
    """An array's values are not simply in its memory. The message follows the array's name."""


class Library(Protocol):
    def look(self, array: Any) -> tuple[int, Hashable]:
        """The array's address, and a key that differs wherever its `view` does."""

    def address(self, array: Any) -> int:
        """Of an array that `empty` made."""

    def view(self, array: Any) -> View: ...

    def empty(self, dtype: DType, shape: Shape, strides: Shape, device: int) -> Callable[[], Any]:
        """A maker of arrays, whose memory is ordered on the current stream."""

    def mark_written(self, array: Any) -> None: ...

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
        try:
            shape, strides, storage = array.shape, array.stride(), array.untyped_storage()
            address, start = array.data_ptr(), storage.data_ptr()
        except RuntimeError:
            kind = "nested" if array.is_nested else str(array.layout).removeprefix("torch.")
            if kind == "strided":
                raise Unusable("has no memory of its own, as inside torch.func") from None
            raise Unusable(f"is {kind}, but must be a plain dense tensor") from None
        if array.is_neg():
            raise Unusable("is a view that negates its memory; give its .resolve_neg()")
        dtype, span = array.dtype, span_of(shape, strides)
        if span and not (start and address + span * dtype.itemsize <= start + storage.nbytes()):
            raise Unusable("has no memory for its elements: it is a meta tensor, or was freed")
        return address, (shape, strides, dtype, array.device)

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

    def mark_written(self, array: Any) -> None:
        """So that backward refuses to use what it saved of the old values."""
        self._torch.autograd.graph.increment_version(array)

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
        try:
            import cupy
        except ImportError:
            advice = "in a clone of fusec, run: pip install -e '.[cuda]'"
            raise Refusal(f"arrays other than PyTorch's need CuPy; {advice}") from None
        self._cupy = cupy

    def look(self, array: Any) -> tuple[int, Hashable]:
        data = array.data
        return data.ptr, (array.shape, array.strides, array.dtype, data.device_id)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def view(self, array: Any) -> View:
        if any(stride % array.itemsize for stride in array.strides):
            raise Unusable(f"has strides of {array.strides} bytes, which are not whole elements")
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return View(array.dtype.name, array.shape, strides, array.data.device_id)

    def empty(self, dtype: DType, shape: Shape, strides: Shape, device: int) -> Callable[[], Any]:
        ndarray, cuda, kind = self._cupy.ndarray, self._cupy.cuda, numpy_type(dtype)
        size = dtype.size * span_of(shape, strides)
        steps = tuple(stride * dtype.size for stride in strides)
        is_dense = all(
            n == 1 or s == prod(shape[k + 1 :])
            for k, (n, s) in enumerate(zip(shape, strides, strict=True))
        )
        is_plain = is_dense or 0 in shape
        # CuPy can view memory as the types that NumPy lacks, but not every release can make them.
        made = kind if kind.isbuiltin == 1 else f"u{dtype.size}"

        def make() -> Any:
            if cuda.runtime.getDevice() != device:
                with cuda.Device(device):
                    return make()
            array = (
                ndarray(shape, made) if is_plain else ndarray(shape, made, cuda.alloc(size), steps)
            )
            return array if made is kind else array.view(kind)

        return make

    def mark_written(self, array: Any) -> None:
        """CuPy keeps no record."""

    def stream(self, device: int) -> int:
        handle: int = self._cupy.cuda.get_current_stream(device).ptr
        return handle

    def on_stream(self, stream: int, device: int) -> Any:
        streams = self._cupy.cuda.Stream
        return streams.from_external(_ForeignStream(stream)) if stream else streams.null


def library_of(kind: type[Any]) -> Library | None:
    """None for other arrays, which CuPy takes through DLPack, and for what is no array."""
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise Unusable(
                f"is a {kind.__name__}, which has no memory of its own: give a plain tensor, such "
                "as a DTensor's .to_local(), or use .torch_op() for PyTorch to trace the kernel"
            )
        return Torch()
    if (cupy := sys.modules.get("cupy")) and issubclass(kind, cupy.ndarray):
        return CuPy()
    return None


def stream_handle(stream: Any, device: int) -> int:
    """Of a CuPy or PyTorch stream, any object with `__cuda_stream__`, or the handle itself."""
    owner = getattr(stream, "device_id", -1)  # CuPy's null stream has -1
    if (torch := sys.modules.get("torch")) and isinstance(stream, torch.Stream):
        if stream.device.type != "cuda":
            raise Refusal(f"stream is for {stream.device}, but the kernel is for GPU {device}")
        owner = stream.device_index
        stream = torch.cuda.Stream(
            stream_id=stream.stream_id, device_index=owner, device_type=stream.device_type
        ).cuda_stream
    if owner not in (-1, device):
        raise Refusal(f"stream is for GPU {owner}, but the kernel is for GPU {device}")
    handle = getattr(stream, "ptr", stream)
    if not isinstance(handle, int) and hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    if not isinstance(handle, int):
        kind = type(stream).__name__
        raise Refusal(f"stream must be a CuPy or PyTorch stream, or its handle, not a {kind}")
    return handle
