"""How long a program takes on the GPU, against the least that its memory traffic allows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from fusec.cost.floor import needed_bytes
from fusec.cost.program import complete_sizes
from fusec.lower.plan import Program
from fusec.reference.numerics import Array
from fusec.runtime.cache import cached_cubin
from fusec.runtime.gpu import Resident, card_target, within_memory

_L2_MULTIPLE = 4  # so many times the L2 cache pass between two uses of one array
_MOST_COPIES = 256
_CALLS, _REPLAYS = 12, 7

_STREAMING = """
extern "C" __global__ void copy(const uint4* x, uint4* y) {
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  y[i] = x[i];
}
extern "C" __global__ void scan(const uint4* x, uint4* y) {
  x += size_t(blockIdx.x) * blockDim.x * 4 + threadIdx.x;
  unsigned bits = 0;
  for (int k = 0; k < 4; ++k) {
    const uint4 v = x[k * blockDim.x];
    bits ^= v.x ^ v.y ^ v.z ^ v.w;
  }
  if (bits == 0x12345678) y->x = bits;
}
"""


class Traffic(NamedTuple):
    """The bytes that must move: each needed input byte once, and each output byte once."""

    read: int
    written: int

    @property
    def total(self) -> int:
        return self.read + self.written


class Limits(NamedTuple):
    """Bytes per second of a plain copy (read plus written) and of a plain read."""

    copy: float
    read: float

    def floor(self, traffic: Traffic) -> float:
        """Seconds: each written byte and one read byte at the copy rate, the rest as reads."""
        paired = min(traffic.total, 2 * traffic.written)
        return paired / self.copy + (traffic.total - paired) / self.read

    def share(self, traffic: Traffic, seconds: float) -> float:
        return self.floor(traffic) / seconds if seconds else 0.0


def traffic_of(program: Program, sizes: Mapping[str, int]) -> Traffic:
    return Traffic(*needed_bytes(program.fusion, complete_sizes(program, sizes)).totals)


def time_calls(calls: Sequence[Callable[[int], object]]) -> float:
    """Median seconds of one call, each given a stream. A CUDA graph keeps the host out of it."""
    from cupy import cuda

    cuda.runtime.deviceSynchronize()
    stream, rounds = cuda.Stream(non_blocking=True), -(-_CALLS // len(calls))
    stream.begin_capture()
    try:
        for call in [*calls] * rounds:
            call(stream.ptr)
    finally:
        graph = stream.end_capture()
    graph.launch(stream)  # to warm up, and to keep the GPU busy while the rest is queued
    events = [stream.record()]
    for _ in range(_REPLAYS):
        graph.launch(stream)
        events.append(stream.record())
    stream.synchronize()
    milliseconds = median(map(cuda.get_elapsed_time, events, events[1:]))
    return float(milliseconds) / 1e3 / (rounds * len(calls))


def time_program(program: Program, inputs: Mapping[str, Array], sizes: Mapping[str, int]) -> float:
    """Seconds for one call. Calls rotate through copies of the arrays, so none is in L2."""
    first = Resident(program, inputs, sizes)
    moved = max(1, traffic_of(program, first.sizes).total)
    wanted = -(-_L2_MULTIPLE * card_target().l2_bytes // moved)
    # A large table of which little is read cannot be copied many times.
    count = max(1, min(max(wanted, 2), _MOST_COPIES, (8 << 30) // max(1, first.nbytes)))
    with within_memory(count * first.nbytes):
        copies = [first, *(first.duplicate() for _ in range(count - 1))]
    return time_calls([each.launch for each in copies])


def measure_limits() -> Limits:
    """The best that the simplest kernels reach on the current device, on random bits."""
    import cupy
    import numpy as np

    arch, free = card_target().arch, cupy.cuda.runtime.memGetInfo()[0]
    noise = np.random.default_rng(0).integers(0, 256, 1 << 24, np.uint8)
    size = max(1, min(2 << 30, free // 4) // noise.size) * noise.size
    with within_memory(2 * size):
        x, y = cupy.empty(size, np.uint8), cupy.empty(size, np.uint8)
    for start in range(0, size, noise.size):
        x[start : start + noise.size].set(noise)
    driver = cupy.cuda.driver
    module = driver.moduleLoadData(cached_cubin(_STREAMING, arch))

    def best(name: str, bytes_per_thread: int) -> float:
        function = driver.moduleGetFunction(module, name)
        pointers = np.array([x.data.ptr, y.data.ptr], np.uint64)
        parameters = np.array([pointers.ctypes.data + 8 * n for n in (0, 1)], np.uint64)

        def launch(threads: int, stream: int) -> None:
            shape = size // bytes_per_thread // threads, 1, 1, threads, 1, 1
            driver.launchKernel(function, *shape, 0, stream, parameters.ctypes.data, 0)

        return min(time_calls([partial(launch, threads)]) for threads in (128, 256, 512))

    return Limits(2 * size / best("copy", 16), size / best("scan", 64))
