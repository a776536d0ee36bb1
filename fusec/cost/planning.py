"""The time of a kernel that exists only as a plan.

Plans near the memory limit differ by a few parts in a hundred, which the estimate for users need
not see. So this adds the small losses that tell them apart, and has constants of its own.
They are set by hand, against the times on an H100 of the runners-up of every benchmark case that is
not held out. A least-squares fit to those times ranks no better, and moves far along directions
that they leave open, such as the latency that only small kernels show.
"""

from math import ceil, log2, sqrt
from typing import NamedTuple

from fusec.cost.instructions import total_of
from fusec.cost.model import CACHED_TRIP, SCHEDULERS, Constants, Counts, Estimate, estimate
from fusec.target import VECTOR_BYTES, WARP, Target


class Shape(NamedTuple):
    """How a kernel's traffic is spread over memory and over time."""

    runs: float  # contiguous pieces that blocks move
    ragged_reads: float  # those that start inside a sector
    ragged_writes: float
    tile_bytes: float  # that a thread loads at once
    turns: int  # of a thread's serial loops
    partial_bytes: int  # that all blocks store at once, when they end
    rereads: bool  # a block passes over its rows more than once


class Planning(NamedTuple):
    run_bytes: float = 8.0  # that device memory loses on each run
    ragged_read_bytes: float = 15.0  # and more on each of those
    ragged_write_bytes: float = 22.0
    partial_bytes: float = 2.0  # and for each byte of partial results, which nothing overlaps
    last_wave: float = 0.026  # the part of a wave for which the card drains
    burst: float = 0.02  # lost for each doubling of a thread's tile, where reads and writes mix
    cluster: float = 0.015  # lost for each doubling of a cluster, whose blocks start together
    crowded_cluster: float = 0.034  # more, where its blocks must wait for half an SM or a whole one
    lone_block: float = 0.029  # lost where no other block of an SM fills the gaps of one
    in_step: float = 0.1  # of the arithmetic, which such a block does while it asks for nothing
    crowding: float = 0.04  # lost at a thread's most registers, where the compiler may spill
    serial: float = 0.012  # lost where a thread waits for each tile before it asks for the next
    starved: float = 0.4  # of that wait, where too few threads are at work to hide it
    reread: float = 0.04  # lost in a second pass over a row, beside what it misses in L2
    exposed: float = 0.1  # of the arithmetic, on an SM with too few warps to hide its waits
    lone_vector: float = 0.02  # lost where a thread waits several times, for one vector each
    odd_warps: float = 0.3  # of the time that schedulers idle while one has a warp more
    arithmetic: float = 1.1  # instructions that run, for each that is counted
    cluster_us: float = 0.15  # to start a cluster, for each doubling
    cluster_rate: float = 1.6  # by which each doubling slows the starting of blocks
    merge_us: float = 1.0  # to merge partial results, beside their traffic and a launch


PLANNING = Planning()
MODEL = Constants(
    overlap=3.3,
    trip_cycles=550,
    instruction_cycles=1.6,
    barrier_cycles=53,
    cluster_barrier_cycles=430,
    block_cycles=320,
    cluster_cycles=150,
    sector_cycles=1.7,
    request_cycles=0.5,
    partial_write_cycles=1.6,
    sm_bytes_per_cycle=31,
)


def estimate_plan(counts: Counts, shape: Shape, target: Target) -> Estimate:
    fitted, read, written = PLANNING, counts.bytes_read, counts.bytes_written
    counts = counts._replace(
        bytes_read=read
        + fitted.run_bytes * shape.runs
        + fitted.ragged_read_bytes * shape.ragged_reads,
        bytes_written=written
        + fitted.ragged_write_bytes * shape.ragged_writes
        + fitted.partial_bytes * shape.partial_bytes,
        instructions=total_of([(counts.instructions, fitted.arithmetic)]),
    )
    slower = 1 + fitted.cluster_rate * log2(counts.cluster)
    found = estimate(counts, target, MODEL._replace(block_start_us=MODEL.block_start_us * slower))
    mixed = 2 * min(read, written) / (read + written + 1)
    loss = fitted.last_wave / max(1, found.waves)
    loss += fitted.cluster * log2(counts.cluster) / sqrt(shape.turns)
    loss += fitted.burst * mixed * log2(max(1, shape.tile_bytes / VECTOR_BYTES)) / sqrt(shape.turns)
    busy = found.arithmetic_us / found.us
    loss += fitted.reread * shape.rereads + fitted.exposed * busy * (1 - found.occupancy) ** 2
    if shape.tile_bytes <= VECTOR_BYTES and counts.round_trips > 1 + CACHED_TRIP / 2:
        loss += fitted.lone_vector * (1 - found.occupancy / 2)
    if counts.barriers + counts.cluster_barriers:
        shorter = min(found.memory_us, found.arithmetic_us) / found.us
        loss += fitted.lone_block / found.resident_blocks**2
        loss += fitted.in_step * shorter / found.resident_blocks
        warps = ceil(counts.threads / WARP) / SCHEDULERS  # of each scheduler
        loss += fitted.odd_warps * busy * (ceil(warps) / warps - 1) * (warps > 0.5)
    loss += fitted.crowded_cluster * log2(counts.cluster) / found.resident_blocks / shape.turns
    loss += fitted.crowding * (counts.registers / 255) ** 2
    if shape.turns > 1 and not counts.prefetched_trips:
        idle = (1 - found.occupancy) / max(1, found.waves)
        loss += fitted.serial + fitted.starved * idle * found.latency_us / found.us
    start = fitted.cluster_us * log2(counts.cluster)
    return found._replace(us=found.us + start + loss * (found.us - target.launch_us))
