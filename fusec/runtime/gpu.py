"""Running a program on the GPU, from NumPy arrays to NumPy arrays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from ctypes import byref
from functools import cache
from typing import Any

import numpy as np

from fusec.errors import Refusal
from fusec.lower.plan import Program
from fusec.reference.layout import buffer_length, from_buffer, to_buffer, with_strides
from fusec.reference.memory import require_memory
from fusec.reference.numerics import Array, convert, from_bytes, to_bytes
from fusec.runtime import driver
from fusec.runtime.cache import cached_cubin
from fusec.runtime.launches import Launches, Loaded
from fusec.target import MAX_THREADS, Target, device_target

_IDLE_KERNEL = 'extern "C" __global__ void idle() {}'
# Values of CUdevice_attribute: multiprocessors, L2, a block's shared memory, an SM's registers.
_RESOURCES = 16, 38, 97, 82


def _why_no_card() -> str | None:
    try:
        arch = driver.device_arch(driver.current_device())
    except Refusal as refusal:
        return refusal.message
    return None if arch >= 80 else f"this GPU is sm_{arch}; fusec needs sm_80 or later"


def why_no_gpu() -> str | None:
    """What is missing, or None if kernels can run here on NumPy's arrays."""
    try:
        import cupy  # noqa: F401
    except ImportError:
        advice = "install fusec with its cuda extra (in a clone: pip install -e '.[cuda]')"
        return f"CuPy is missing or cannot be loaded; on a machine with an NVIDIA GPU, {advice}"
    return _why_no_card()


def _require(reason: str | None) -> None:
    if reason:
        raise Refusal(f"cannot run on the GPU: {reason}")


def card_name() -> str:
    _require(_why_no_card())
    return driver.device_name(driver.current_device())


def card_target() -> Target:
    """The resources of the current device."""
    _require(_why_no_card())
    return _device_target(driver.current_device())


@cache
def _device_target(device: int) -> Target:
    resources = (driver.ask_number("cuDeviceGetAttribute", each, device) for each in _RESOURCES)
    target = device_target(driver.device_name(device), driver.device_arch(device), *resources)
    if target.max_cluster == 1:
        return target
    with driver.on_device(device):
        return target._replace(cluster_limit=_largest_cluster(target))


def _largest_cluster(target: Target) -> int:
    """Even of blocks that fill an SM each. A cut-down card or a MIG slice may have few together."""
    (kernel,) = driver.load_kernels(cached_cubin(_IDLE_KERNEL, target.arch), ["idle"])
    driver.allow(kernel, target.shared_bytes, large_clusters=True)
    shape = target.max_cluster, 1, 1, MAX_THREADS, 1, 1
    config = driver.LaunchConfig(shape, target.shared_bytes)
    most = driver.ask_number("cuOccupancyMaxPotentialClusterSize", kernel, byref(config))
    return 1 << max(1, most).bit_length() - 1


@contextmanager
def within_memory(needed: int) -> Iterator[None]:
    """Refuse if the card cannot give these bytes."""
    import cupy

    try:
        yield
    except cupy.cuda.memory.OutOfMemoryError:
        free, total = (size >> 20 for size in cupy.cuda.runtime.memGetInfo())
        raise Refusal(
            f"the arrays are too large for the GPU: they take {needed >> 20:,} MiB, and it has "
            f"{total:,} MiB, of which {free:,} were left; use smaller sizes"
        ) from None


class Resident:
    """A program with its arguments in the GPU's memory, as arrays of bytes."""

    def __init__(
        self, program: Program, inputs: Mapping[str, Array], sizes: Mapping[str, int]
    ) -> None:
        _require(why_no_gpu())
        import cupy

        self.program = program
        self.scalars = {
            name: convert(convert(inputs[name], dtype), dtype.math).item()
            for name, dtype in program.scalars.items()
        }
        integers = {name: n for name, n in self.scalars.items() if isinstance(n, int)}
        self.sizes = with_strides(program, integers | {name: int(n) for name, n in sizes.items()})
        self.launches = Launches(Loaded(program), program.choose(self.sizes, {}), self.sizes)
        arrays = [each for each in program.arguments if each.buffer not in self.scalars]
        lengths = {a.buffer: a.dtype.bytes_of(buffer_length(a, self.sizes)) for a in arrays}
        self.nbytes = sum(lengths.values()) + self.launches.workspace_bytes
        for each in arrays:
            require_memory(each.name, [lengths[each.buffer] // each.dtype.size], each.dtype.size)
        with within_memory(self.nbytes):
            self.buffers = {name: _poisoned(length) for name, length in lengths.items()}
            self.workspace = _poisoned(self.launches.workspace_bytes)
        for each in program.inputs:
            if lengths.get(each.buffer):
                data = to_buffer(each, inputs[each.name], self.sizes)
                self.buffers[each.buffer].set(to_bytes(data, each.dtype))
        cupy.cuda.get_current_stream().synchronize()

    def duplicate(self) -> "Resident":
        """The same arguments at other addresses."""
        twin = copy(self)
        twin.buffers = {name: _poisoned(each.size) for name, each in self.buffers.items()}
        for name, each in self.buffers.items():
            twin.buffers[name].data.copy_from_device_async(each.data, each.size)
        return twin

    def launch(self, stream: int) -> None:
        values = [
            self.scalars[each.name]
            if each.buffer in self.scalars
            else self.buffers[each.buffer].data.ptr
            for each in self.program.arguments
        ]
        self.launches(values, self.workspace.data.ptr, stream)

    def outputs(self) -> dict[str, Array]:
        found = {}
        for each in self.program.outputs:
            data = from_bytes(self.buffers[each.buffer].get(), each.dtype)
            found[each.name] = from_buffer(each, data, self.sizes)
        return found


def _poisoned(size: int) -> Any:
    """Bytes with every bit set: NaN in each floating type, so that what is not written shows."""
    import cupy

    array = cupy.empty(size, np.uint8)
    array.data.memset_async(255, size)
    return array


def run_on_gpu(
    program: Program, inputs: Mapping[str, Array], sizes: Mapping[str, int]
) -> dict[str, Array]:
    resident = Resident(program, inputs, sizes)
    import cupy

    stream = cupy.cuda.get_current_stream()
    resident.launch(stream.ptr)
    stream.synchronize()
    return resident.outputs()
