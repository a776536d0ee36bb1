"""The cost of a launch plan at given sizes: each kernel's, and the floor under them all."""

from collections import Counter
from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from fusec.cost.floor import Needed, needed_bytes
from fusec.cost.model import Counts, Estimate, estimate, kept_in_l2, memory_us, resident_blocks
from fusec.cost.sample import Sample
from fusec.cost.tally import Access, Tally
from fusec.cost.traffic import KernelTraffic, Launch, Moved
from fusec.ir.sizes import holds
from fusec.lower.plan import Kernel, Program, Variant
from fusec.target import WARP, Target

_MOST_REGISTERS = 255


class KernelCost(NamedTuple):
    counts: Counts
    time: Estimate
    buffers: Mapping[str, Moved]
    accesses: list[Access]
    by_function: Mapping[str, float]  # the instructions of a warp
    conflicts: Mapping[str, float]  # a warp's needless passes over each shared buffer


class ProgramCost(NamedTuple):
    variant: int  # the one that these sizes run
    needed: Needed
    floor_us: float
    kernels: list[KernelCost]

    @property
    def us(self) -> float:
        return sum(each.time.us for each in self.kernels)

    @property
    def share(self) -> float:
        """Of the memory limit."""
        return self.floor_us / self.us if self.us else 1.0


class _Sizes(dict[str, int]):
    """An integer scalar that shapes nothing counts as 1."""

    def __missing__(self, name: str) -> int:
        return 1


def complete_sizes(program: Program, given: Mapping[str, int]) -> dict[str, int]:
    """With the strides that are given at run time, as dense arrays have them."""
    fusion, sizes = program.fusion, _Sizes(given)
    for tensor in (fusion[name] for name in (*fusion.inputs, *fusion.outputs)):
        stride, strides = 1, dict(zip(tensor.axes, tensor.strides, strict=True))
        for axis in reversed(tensor.memory_order) if tensor.strided else ():
            for name in strides[axis].names if axis in tensor.strided else ():
                sizes.setdefault(name, stride)
            stride *= axis.extent.evaluate(sizes)
    return sizes


def variant_for(program: Program, sizes: Mapping[str, int]) -> int:
    """The number of the first variant that accepts the sizes, or of the last."""
    for number, variant in enumerate(program.variants[:-1]):
        known = _with_derived(variant, sizes)
        if all(holds(each, known) for each in (*variant.conditions, *variant.limits)):
            return number
    return len(program.variants) - 1


def _with_derived(variant: Variant, sizes: Mapping[str, int]) -> dict[str, int]:
    known = _Sizes(sizes)
    for name, expr in variant.derived:
        known[name] = expr.evaluate(known)
    return known


def program_cost(
    program: Program, sizes: Mapping[str, int], number: int | None = None
) -> ProgramCost:
    """For arguments that start in device memory. `number` names a variant to cost."""
    sizes, target = complete_sizes(program, sizes), program.target
    number = variant_for(program, sizes) if number is None else number
    variant = program.variants[number]
    known, kernels = _with_derived(variant, sizes), []
    last_use: dict[str, tuple[float, float]] = {}  # the traffic before it, and the bytes it moved
    needed, passed = needed_bytes(program.fusion, sizes), 0.0
    # The sample of warps may miss a rare access. What the math needs, a sole user must move.
    users = Counter(buffer.name for kernel in variant.kernels for buffer in kernel.buffers)
    least = {name: Moved(n, 0) for name, n in needed.read.items()}
    for each in program.outputs:
        read = needed.read.get(each.buffer, 0)
        least[each.buffer] = Moved(read, needed.written[each.name])
    least = {name: moved for name, moved in least.items() if users[name] == 1}
    for kernel in variant.kernels:
        kept = {}
        for buffer in kernel.buffers:
            before, touched = last_use.get(buffer.name, (0, 0))
            if touched and (part := kept_in_l2(passed - before, target)):
                kept[buffer.name] = part * touched
        kernels.append(cost := kernel_cost(kernel, known, target, kept, least))
        for name, moved in cost.buffers.items():
            last_use[name] = passed, max(moved.read + kept.get(name, 0), moved.written)
        passed += cost.counts.bytes_read + cost.counts.bytes_written
    floor = memory_us(*needed.totals, target)
    return ProgramCost(number, needed, min(floor, sum(k.time.us for k in kernels)), kernels)


def kernel_cost(
    kernel: Kernel,
    sizes: Mapping[str, int],
    target: Target,
    kept: Mapping[str, float],
    least: Mapping[str, Moved],
) -> KernelCost:
    """`kept` has the bytes of each buffer that earlier kernels have left in L2."""
    grid, block = (tuple(e.evaluate(sizes) for e in each) for each in (kernel.grid, kernel.block))
    if min(*grid, *block) <= 0:  # it is not launched
        nothing = Estimate(0, "launch", 0, 0, 0, 0, 0, 0, 0, 0, 0)
        return KernelCost(Counts(0, 0, 0, 0), nothing, {}, [], {}, {})
    tally, threads = Tally(Sample(sizes, grid, block), kept), prod(block)
    tally.run(kernel.body)
    shared_bytes = sum(each.size.evaluate(sizes) * each.dtype.size for each in kernel.shared)
    held = -(-threads // WARP) * WARP * (kernel.resident_blocks or 1)
    registers = min(tally.registers, _MOST_REGISTERS, max(32, target.registers // held // 8 * 8))
    resident = resident_blocks(threads, registers, shared_bytes, target)
    launch = Launch(grid, block, resident, shared_bytes)
    traffic = KernelTraffic(tally.accesses, tally.derived, launch, sizes, target)
    buffers = traffic.by_buffer()
    for name in (each.name for each in kernel.buffers if each.name in least):
        buffers[name] = Moved(*map(max, least[name], buffers.get(name, least[name])))
    for name in kept.keys() & buffers.keys():
        buffers[name] = buffers[name]._replace(read=max(0, buffers[name].read - kept[name]))
    total = Moved(*map(sum, zip(Moved(0, 0), *buffers.values(), strict=True)))
    counts = Counts(
        blocks=prod(grid),
        threads=threads,
        bytes_read=total.read,
        bytes_written=total.written,
        l2_bytes=total.l2_bytes,
        l2_requests=total.l2_requests,
        partial_writes=total.partial_writes,
        contended_atomics=traffic.contended_atomics(),
        instructions=tally.instructions,
        round_trips=tally.round_trips,
        prefetched_trips=tally.prefetched_trips,
        l1_cycles=tally.l1_cycles,
        shuffles=tally.shuffles,
        barriers=tally.barriers,
        cluster_barriers=tally.cluster_barriers,
        registers=registers,
        shared_bytes=shared_bytes,
        cluster=prod(kernel.cluster),
    )
    time = estimate(counts, target)
    return KernelCost(counts, time, buffers, tally.accesses, tally.by_function, tally.conflicts)
