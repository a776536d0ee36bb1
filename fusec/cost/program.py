"""The cost of a launch plan at given sizes: each kernel's, and the floor under them all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Generic, NamedTuple, TypeVar

from fusec.cost.calls import call_cost
from fusec.cost.floor import Needed, needed_bytes
from fusec.cost.model import (
    NOT_LAUNCHED,
    Counts,
    Estimate,
    estimate,
    kept_in_l2,
    memory_us,
    resident_blocks,
    shared_estimate,
)
from fusec.cost.sample import Sample
from fusec.cost.tally import Access, Tally
from fusec.cost.traffic import KernelTraffic, Launch, Moved, summed
from fusec.ir.fusion import Fusion
from fusec.ir.sizes import holds
from fusec.lower.plan import Kernel, Program, Variant, target_for
from fusec.schedule.matrices import Gemm
from fusec.target import WARP, Target

_MOST_REGISTERS = 255
_Item = TypeVar("_Item")


class KernelCost(NamedTuple):
    """Of a launch. If kernels share it, all but the traffic and the time is the longest one's."""

    counts: Counts
    time: Estimate
    writes: tuple[str, ...]
    buffers: Mapping[str, Moved]
    accesses: list[Access]
    by_function: Mapping[str, float]  # the instructions of a warp
    conflicts: Mapping[str, float]  # a warp's needless passes over each shared buffer
    phases: Sequence[Sequence[Counts]] = ()  # of the kernels that share it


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
        return self.floor_us / self.us if self.floor_us else 1.0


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
    sizes = complete_sizes(program, sizes)
    number = variant_for(program, sizes) if number is None else number
    variant = program.variants[number]
    target = target_for(variant.arch, program.target)
    needed = _needed(_Same(program.fusion), tuple(sizes.items()))
    runner = _InTurn(_with_derived(variant, sizes), target, _least(program, variant, needed))
    kernels = [*map(runner.launch, variant.kernels)]
    floor = min(memory_us(*needed.totals, target), sum(each.time.us for each in kernels))
    return ProgramCost(number, needed, floor, kernels)


def _least(program: Program, variant: Variant, needed: Needed) -> dict[str, Moved]:
    """What the only user of a buffer must move. The sample of warps may miss a rare access."""
    jobs = [job for each in variant.kernels for phase in each.jobs or [[each]] for job in phase]
    users = Counter(buffer.name for job in jobs for buffer in job.buffers)
    least = {name: Moved(count, 0) for name, count in needed.read.items()}
    for each in program.outputs:
        least[each.buffer] = Moved(needed.read.get(each.buffer, 0), needed.written[each.name])
    return {name: moved for name, moved in least.items() if users[name] == 1}


class _InTurn:
    """Costs kernels in their order, and follows what each leaves in L2."""

    def __init__(
        self, sizes: Mapping[str, int], target: Target, least: Mapping[str, Moved]
    ) -> None:
        self.sizes, self.target, self.least = tuple(sizes.items()), target, least
        self.passed = 0.0  # bytes
        self.last_use: dict[str, tuple[float, float]] = {}  # `passed` before it, and its bytes

    def launch(self, kernel: Kernel) -> KernelCost:
        if kernel.call:
            return self.call(kernel.call)
        if not kernel.jobs:
            return self.job(kernel)
        phases = [[*map(self.job, phase)] for phase in kernel.jobs]
        jobs = [job for phase in phases for job in phase]
        longest = max(jobs, key=lambda job: job.time.us)
        counts = [some for each in phases if (some := [j.counts for j in each if j.counts.blocks])]
        buffers: dict[str, Moved] = {}
        for name, moved in (pair for job in jobs for pair in job.buffers.items()):
            buffers[name] = summed([moved, buffers.get(name, Moved(0, 0))])
        read, written, *_ = summed(buffers.values())
        return longest._replace(
            counts=longest.counts._replace(bytes_read=read, bytes_written=written),
            time=shared_estimate(counts, self.target) if counts else longest.time,
            phases=counts,
            buffers=buffers,
        )

    def call(self, gemm: Gemm) -> KernelCost:
        moved, _, time = call_cost(gemm, _Sizes(self.sizes), self.target)
        buffers = {n: Moved(0, x) if n == gemm.c.name else Moved(x, 0) for n, x in moved.items()}
        self.last_use |= {name: (self.passed, count) for name, count in moved.items()}
        self.passed += sum(moved.values())
        read, written, *_ = summed([*buffers.values(), Moved(0, 0)])
        counts = Counts(0, 0, read, written, registers=0)
        return KernelCost(counts, time, (gemm.c.name,), buffers, [], {}, {})

    def job(self, kernel: Kernel) -> KernelCost:
        kept, names = {}, [buffer.name for buffer in kernel.buffers]
        for name in names:
            before, touched = self.last_use.get(name, (0, 0))
            if touched and (part := kept_in_l2(self.passed - before, self.target)):
                kept[name] = part * touched
        counted = _counted(_Same(kernel), self.sizes, self.target, frozenset(kept))
        if not counted.counts.blocks:
            return counted
        buffers = dict(counted.buffers)
        for name in names:
            moved = buffers.get(name, Moved(0, 0))
            moved = Moved(*map(max, moved, self.least.get(name, moved)))
            self.last_use[name] = self.passed, max(moved.read, moved.written)
            buffers[name] = moved._replace(read=max(0, moved.read - kept.get(name, 0)))
        read, written, *_ = summed(buffers.values())
        self.passed += read + written
        counts = counted.counts._replace(bytes_read=read, bytes_written=written)
        return counted._replace(counts=counts, time=estimate(counts, self.target), buffers=buffers)


class _Same(Generic[_Item]):
    """A key that is equal only for one object. A compile asks for a kernel's cost several times."""

    def __init__(self, item: _Item) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.item is self.item


@lru_cache(maxsize=4)
def _needed(fusion: _Same[Fusion], sizes: tuple[tuple[str, int], ...]) -> Needed:
    return needed_bytes(fusion.item, _Sizes(sizes))


@lru_cache(maxsize=64)
def _counted(
    key: _Same[Kernel], given: tuple[tuple[str, int], ...], target: Target, cached: frozenset[str]
) -> KernelCost:
    """With no time yet, and all its reads from device memory. `cached` buffers answer sooner."""
    kernel, sizes = key.item, _Sizes(given)
    grid, block = (tuple(e.evaluate(sizes) for e in each) for each in (kernel.grid, kernel.block))
    if min(*grid, *block) <= 0:  # it is not launched
        return KernelCost(Counts(0, 0, 0, 0), NOT_LAUNCHED, kernel.writes, {}, [], {}, {})
    tally, threads = Tally(Sample(sizes, grid, block), cached), prod(block)
    tally.run([] if kernel.written <= kernel.seldom else kernel.body)
    accesses = [each for each in tally.accesses if each.buffer.name not in kernel.seldom]
    shared_bytes = sum(each.dtype.bytes_of(each.size.evaluate(sizes)) for each in kernel.shared)
    held = -(-threads // WARP) * WARP * (kernel.resident_blocks or 1)
    registers = min(tally.registers, _MOST_REGISTERS, max(32, target.registers // held // 8 * 8))
    resident = resident_blocks(threads, registers, shared_bytes, target)
    launch = Launch(grid, block, resident, shared_bytes)
    traffic = KernelTraffic(accesses, tally.derived, launch, sizes, target)
    buffers = traffic.by_buffer()
    total = summed(buffers.values())
    counts = Counts(
        blocks=prod(grid),
        threads=threads,
        bytes_read=total.read,
        bytes_written=total.written,
        l2_bytes=total.l2_bytes,
        l2_requests=total.l2_requests,
        partial_writes=total.partial_writes,
        split_sectors=total.split_sectors,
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
    details = accesses, tally.by_function, tally.conflicts
    return KernelCost(counts, NOT_LAUNCHED, kernel.writes, buffers, *details)
