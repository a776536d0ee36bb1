"""The time of one kernel, from its counts and a card's resources.

Each resource gives a time that the kernel would take if nothing else held it up. They overlap,
but not perfectly, so the estimate is a smooth maximum of them.
"""

from collections.abc import Sequence
from math import ceil, hypot, log2
from typing import Literal, NamedTuple

from fusec.cost.instructions import Instructions
from fusec.target import WARP, Target

Bound = Literal["memory", "arithmetic", "latency", "launch"]
Times = tuple[float, float, float, float, float, float]  # as in `Estimate`, from memory to launch

SECTOR_BYTES, LINE_BYTES = 32, 128  # of the caches
FETCH_BYTES = 64  # what L2 reads from device memory at a time
CACHED_TRIP = 0.35  # a load that a cache answers, as a part of a trip to device memory
_PHASE_US = 0.33  # from one phase of a shared launch to the next, measured on an H100
SCHEDULERS = 4  # of an SM; each issues one instruction of one warp in a cycle
_RESERVED_SHARED_BYTES = 1 << 10  # for each block


class Constants(NamedTuple):
    """What cannot be counted, fitted on an H100 by `tests.benchmarks.estimates --fit`."""

    overlap: float = 3.8  # the exponent of the smooth maximum
    trip_cycles: float = 720  # to device memory and back
    instruction_cycles: float = 5.2  # from one instruction of a warp to its next
    shuffle_cycles: float = 20
    barrier_cycles: float = 55
    cluster_barrier_cycles: float = 700
    block_cycles: float = 550  # to retire a block and start the next in its place
    block_start_us: float = 0.0006  # the card starts blocks one after another
    partial_write_cycles: float = 4.8  # for a sector that is written only in part
    sm_bytes_per_cycle: float = 31  # the most that one SM can move
    atomic_cycles: float = 0.7  # between two updates in one slice of L2
    split_sector_bytes: float = 84  # of device memory's time, for a sector that warps share
    logic_cycles: float = 2  # of a scheduler; the compiler moves some such work to another pipe
    cluster_cycles: float = 0  # for each doubling of a cluster, whose blocks start and end together
    # These two are not fitted. Their sum is the time of a transposed read, for each element.
    sector_cycles: float = 1.1  # of an SM's share of L2, when all SMs ask at once
    request_cycles: float = 1.0  # more, for each line that a warp loads from L2


FITTED = Constants(logic_cycles=1.7, cluster_cycles=320)
_H100 = Target()


class Counts(NamedTuple):
    """What one kernel does."""

    blocks: int
    threads: int  # of a block
    # Of the whole kernel, in whole sectors:
    bytes_read: float  # from device memory, so not what L2 still holds
    bytes_written: float
    l2_bytes: float = 0  # between the SMs and L2; at least the two above are assumed
    contended_atomics: float = 0  # updates in the busiest slice of L2
    # In the life of an average warp:
    instructions: Instructions = Instructions()
    round_trips: float = 1  # times that it waits for memory; loads in flight together count once
    l1_cycles: float = 0  # one for each line of a global access, and each pass of a shared one
    shuffles: float = 0  # that wait for one another
    barriers: float = 0
    cluster_barriers: float = 0
    # What a block holds:
    registers: int = 32  # of each thread
    shared_bytes: int = 0
    cluster: int = 1
    prefetched_trips: float = 0  # round trips during which a warp goes on with its work
    l2_requests: float = 0  # of the whole kernel's loads; at least one for each line is assumed
    partial_writes: float = 0  # sectors
    split_sectors: float = 0  # of which several warps write a part each


class Estimate(NamedTuple):
    us: float
    bound: Bound
    memory_us: float
    l2_us: float
    l1_us: float
    arithmetic_us: float
    latency_us: float  # the lives of the blocks that follow one another on an SM
    launch_us: float  # of the kernel, and of its blocks
    resident_blocks: int  # that fit on one SM
    occupancy: float  # resident threads, as a part of the most that the card holds
    waves: float


NOT_LAUNCHED = Estimate(0, "launch", 0, 0, 0, 0, 0, 0, 1, 0, 0)


def memory_us(read: float, written: float, target: Target) -> float:
    """Each written byte and one read byte move at the rate of a copy, the rest as reads."""
    paired = min(read + written, 2 * written)
    return paired / target.copy_bytes_per_us + (read + written - paired) / target.read_bytes_per_us


def kept_in_l2(distance: float, target: Target) -> float:
    """The part of some data that L2 still holds after `distance` bytes have passed through it.

    L2 has two halves, and data that SMs of both sides use is held in each.
    """
    return min(1.0, max(0.0, 1.5 - 2 * distance / target.l2_bytes))


def l2_cycles(
    written: float, moved: float, requests: float, partial: float, fitted: Constants = FITTED
) -> float:
    """Of one SM. Loads and stores travel in opposite directions, so they mostly overlap."""
    loaded = max(0, moved - max(written, partial * SECTOR_BYTES))
    loads = loaded / SECTOR_BYTES * fitted.sector_cycles
    loads += max(requests, loaded / LINE_BYTES) * fitted.request_cycles
    stores = written / SECTOR_BYTES * fitted.sector_cycles + partial * fitted.partial_write_cycles
    return hypot(loads, stores)


def resident_blocks(threads: int, registers: int, shared_bytes: int, target: Target) -> int:
    """How many blocks one SM holds at a time."""
    shared = (target.shared_bytes + _RESERVED_SHARED_BYTES) // (
        shared_bytes + _RESERVED_SHARED_BYTES
    )
    threads = max(1, threads)
    by_threads = target.resident_threads // (ceil(threads / WARP) * WARP)
    by_registers = target.blocks_that_fit(threads, registers)
    return max(1, min(target.resident_blocks, by_threads, by_registers, shared))


def _memory_per_cycle(target: Target) -> float:
    return target.memory_gb_per_s / target.clock_ghz / target.multiprocessors


def estimate(counts: Counts, target: Target, fitted: Constants = FITTED) -> Estimate:
    if not counts.blocks or not counts.threads:
        return NOT_LAUNCHED
    blocks, warps = counts.blocks, ceil(counts.threads / WARP)
    cycle_us, sms = 1e-3 / target.clock_ghz, target.multiprocessors
    resident = resident_blocks(counts.threads, counts.registers, counts.shared_bytes, target)
    slots = max(1, sms * resident // counts.cluster) * counts.cluster
    on_busiest = ceil(blocks / sms)
    together = min(resident, on_busiest)

    plain, logic, special, double = counts.instructions
    issued = plain + logic + special + double
    pipes = (
        logic * fitted.logic_cycles,
        special * 8,
        double * SCHEDULERS * WARP / target.double_lanes,
    )
    warp_cycles = max(issued, *pipes)  # of its scheduler
    arithmetic = on_busiest * warps * warp_cycles / SCHEDULERS * cycle_us
    l1 = on_busiest * warps * counts.l1_cycles * cycle_us

    memory = memory_us(counts.bytes_read, counts.bytes_written, target)
    moved = max(counts.l2_bytes, counts.bytes_read + counts.bytes_written)
    requests = counts.l2_requests, counts.partial_writes
    faster = max(1, _memory_per_cycle(target) / _memory_per_cycle(_H100))  # L2 keeps pace with it
    l2 = cycle_us * max(
        l2_cycles(counts.bytes_written, moved, *requests, fitted) / sms / faster,
        moved / blocks * on_busiest / fitted.sm_bytes_per_cycle,
        counts.contended_atomics * fitted.atomic_cycles,
    )
    if counts.split_sectors:  # L2 does not wait for the rest of a sector, but reads it
        split = counts.split_sectors * fitted.split_sector_bytes / target.copy_bytes_per_us
        l2 = max(l2, memory + split)

    # The warps of a block move in step, so they wait and compute at the same times.
    computing = max(
        issued * fitted.instruction_cycles,
        warp_cycles * warps / SCHEDULERS,
        counts.l1_cycles * warps,
    )
    working = (
        computing
        + counts.shuffles * fitted.shuffle_cycles
        + counts.barriers * fitted.barrier_cycles
        + counts.cluster_barriers * fitted.cluster_barrier_cycles
        + log2(counts.cluster) * fitted.cluster_cycles
    )
    working = hypot(working, counts.prefetched_trips * fitted.trip_cycles)
    life = fitted.block_cycles + working + counts.round_trips * fitted.trip_cycles
    latency = (ceil(blocks / slots) * life - fitted.block_cycles) * cycle_us
    times = memory, l2, l1, arithmetic, latency, target.launch_us + blocks * fitted.block_start_us
    occupancy = together * warps * WARP / target.resident_threads
    return Estimate(*_combined(times, target, fitted), *times, resident, occupancy, blocks / slots)


def _combined(times: Times, target: Target, fitted: Constants) -> tuple[float, Bound]:
    memory, l2, l1, arithmetic, latency, launch = times
    streaming = max(memory, l2)  # the same bytes pass both
    parts, power = (streaming, l1, arithmetic, latency, launch - target.launch_us), fitted.overlap
    bounds: dict[Bound, float] = {
        "memory": max(streaming, l1),
        "arithmetic": arithmetic,
        "latency": latency,
        "launch": launch,
    }
    us = target.launch_us + sum([max(0, part) ** power for part in parts]) ** (1 / power)
    return us, max(bounds, key=bounds.__getitem__)


def shared_estimate(
    counts: Sequence[Sequence[Counts]], target: Target, fitted: Constants = FITTED
) -> Estimate:
    """Of one launch that runs kernels: those of a phase side by side, the phases in turn."""
    phases = [[estimate(each, target, fitted) for each in phase] for phase in counts]
    jobs = [job for phase in phases for job in phase]
    memory, l2, l1, arithmetic, _, launch = map(sum, zip(*(job[2:8] for job in jobs), strict=True))
    launched = sum(job is not NOT_LAUNCHED for job in jobs)
    latency = _PHASE_US * (len(phases) - 1)
    for phase in phases:  # jobs that leave most of the card idle wait at the same time
        in_turn = sum(job.latency_us * min(1, job.waves) for job in phase)
        latency += max(in_turn, *(job.latency_us for job in phase))
    times = memory, l2, l1, arithmetic, latency, launch - target.launch_us * (launched - 1)
    longest, waves = max(jobs), sum(job.waves for job in jobs)
    us, bound = _combined(times, target, fitted)
    return Estimate(us, bound, *times, longest.resident_blocks, longest.occupancy, waves)
