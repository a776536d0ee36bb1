"""How threads share the rows of an inner reduction, and how many blocks share an SM."""

from __future__ import annotations

from math import inf, log2
from typing import TYPE_CHECKING, NamedTuple

from fusec.auto.context import ceil_ratio, power_of_two_above
from fusec.auto.layouts import alignment_of
from fusec.target import MAX_THREADS, VECTOR_BYTES, WARP

if TYPE_CHECKING:
    from fusec.auto.inner import Inner

LONG_ROW = 1024  # vectors
_SHORT_ROW = 48
_STAGED_ROW = 12
_DEEPEST_BLOCK = 64  # threads along z
_WORKING_REGISTERS = 24  # what a thread needs beside the data that it holds
_ROOMY = 72  # registers of a thread
_VECTOR_REGISTERS = VECTOR_BYTES // 4


class Tiling(NamedTuple):
    lanes: int
    slack: int  # elements by which aligning a row lengthens it
    across: int  # threads that share a row
    down: int  # rows in a block
    repeat: int  # rows for each thread
    unroll: int
    persistent: bool  # the whole row is one tile
    staged: bool  # a block's rows pass through shared memory, to be stored as one run of vectors


def choose_tiling(kernel: Inner) -> Tiling:
    context = kernel.context
    length, rows = context.estimate(kernel.width), context.estimate(kernel.height)
    lanes = (
        min(kernel.lanes(), kernel.widest) if kernel.largest or kernel.is_tail else kernel.lanes()
    )
    lanes = min(lanes, power_of_two_above(length))
    # Short rows that end inside vectors are better stored element by element throughout.
    stores_rows = bool(kernel.stored_elements)
    too_ragged = stores_rows and kernel.is_ragged(lanes) and length < _SHORT_ROW * lanes
    # The shortest ones would write only part of each sector at a time, so go through a tile.
    is_plain = kernel.holds_rows and not (kernel.sums or kernel.group)
    staged = too_ragged and is_plain and (kernel.width.constant or inf) < _STAGED_ROW * lanes
    lanes = kernel.parameter("lanes", 1 if too_ragged else lanes, (1, lanes))
    staged &= lanes == 1 and _fills_gpu(kernel, length)
    slack = 0
    if kernel.reference.rows and kernel.dense:
        slack = lanes - alignment_of(kernel.width, lanes)
    vectors = ceil_ratio(length + slack, lanes * kernel.cluster * kernel.parts)
    persistent = kernel.keeps_elements and bool(kernel.passes_within or kernel.sums or kernel.group)
    across, unroll = _share(kernel, vectors, lanes, persistent, bool(slack))
    if staged:
        across = min(WARP, power_of_two_above(ceil_ratio(length * len(kernel.streamed), 15)))
        unroll = ceil_ratio(length, across)
    if kernel.group:  # whole groups side by side, and more than one
        step = kernel.group // lanes
        across = step * max(min(2, MAX_THREADS // step), ceil_ratio(across, step))
        unroll = ceil_ratio(vectors, across)
    # With one row to a block, its misalignment takes no register of each thread.
    brief = across * unroll <= 2  # blocks would end faster than they can be started
    threads = 256 if kernel.sums or brief else WARP if slack and across >= WARP else 128
    down = kernel.parameter("rows", max(1, threads // across), (1, 2, 4, 8))
    down = min(down, MAX_THREADS // across, max(WARP // across, power_of_two_above(rows)))
    down = min(down, _DEEPEST_BLOCK) if kernel.group else down
    # A thread whose share of a row is less than a vector keeps several rows in flight.
    sizes = (context.fusion[name].dtype.size for name, _ in kernel.streamed)
    in_flight, repeat = ceil_ratio(length, across) * sum(sizes), 1
    if in_flight < VECTOR_BYTES and is_plain and not stores_rows and _fills_gpu(kernel, 1):
        repeat = kernel.parameter("repeat", 2 if 2 * in_flight > VECTOR_BYTES else 4, (1, 2, 4))
    return Tiling(lanes, slack, across, max(1, down), repeat, unroll, persistent, staged)


def _fills_gpu(kernel: Inner, threads_per_row: int) -> bool:
    context = kernel.context
    threads = context.estimate(kernel.height) * threads_per_row
    return threads >= context.target.multiprocessors * MAX_THREADS


def _share(
    kernel: Inner, vectors: int, lanes: int, persistent: bool, ragged: bool
) -> tuple[int, int]:
    """The threads that share `vectors` of a row, and how many each loads at once."""
    tensors = max(1, len({name for name, _ in kernel.streamed}))
    wanted = max(1, (4 if lanes > 1 else 8) // tensors)
    if not persistent and vectors > 256 * wanted:
        many = (vectors > 8 * LONG_ROW or kernel.normalizes) and kernel.parts == 1
        across = kernel.parameter("threads", 512 if many else 256, (128, 256, 512, 1024))
        unroll = max(2, wanted // (1 + (ragged and not many)))
        even = ceil_ratio(vectors, across * unroll) % 2 == 0
        if kernel.normalizes and even and lanes == kernel.lanes() > 1:
            unroll *= 2  # with no more idle threads, each pass waits for memory half as often
        return across, kernel.parameter("unroll", unroll, (1, 2, 4, 8))
    if vectors * tensors > (1.5 if kernel.normalizes else 1) * LONG_ROW and not kernel.sums:
        wanted *= 2  # fewer threads make a cheaper exchange, and spend fewer registers on work
    most = wanted if kernel.sums else 2 * wanted  # each vector has its columns' sums too
    if kernel.sums and vectors <= WARP // 2:
        wanted = 1  # the row is within a warp either way, and this leaves room for more blocks
    if not _fills_gpu(kernel, vectors):
        wanted = 1  # too little work to fill the GPU, so use every thread there is

    def threads_for(unroll: int) -> int:
        threads = ceil_ratio(vectors, unroll)
        return power_of_two_above(threads) if threads < WARP else -(-threads // WARP) * WARP

    def cost(unroll: int) -> float:
        idle = threads_for(unroll) * unroll / vectors
        # Too many threads wait long at barriers; too few side by side fill no sector.
        fewest = min(WARP // 2 if lanes == 1 else 1 + bool(kernel.stored_elements), vectors // 2)
        unfit = 0.15 * (threads_for(unroll) > 512) + 0.5 * (threads_for(unroll) < fewest)
        unfit += 0.2 * (threads_for(unroll) < WARP and unroll > 8)
        return idle + 0.1 * abs(log2(unroll / wanted)) + unfit

    least = ceil_ratio(vectors, MAX_THREADS)
    best = min(range(least, max(least, min(most, 2 * wanted)) + 1), key=cost)
    unroll = max(least, kernel.parameter("unroll", best, (1, 2, 3, 4, 6, 8, 16)))
    return threads_for(unroll), unroll


def resident_blocks(kernel: Inner, tiling: Tiling) -> int:
    """How many blocks should share an SM; 0 where the registers need no limit."""
    threads = ceil_ratio(tiling.across * tiling.down, WARP) * WARP
    per_vector = _VECTOR_REGISTERS if tiling.lanes > 1 else 1
    held = tiling.unroll * per_vector * len(kernel.streamed)
    if kernel.sums:  # the next row too, the sums, and a row's worth of intermediate values
        floats = len(kernel.sums) + 2 * kernel.normalizes
        held = 2 * held + tiling.unroll * tiling.lanes * floats
    elif not tiling.persistent or held < (28 if tiling.slack else 32):
        return 0
    # A spill costs far more than a block less.
    operations = max(layout.anchor.operations for layout in kernel.members.values())
    spare = 0 if kernel.sums else min(24, operations // 8 * 8) + 16 * bool(tiling.slack)
    target = kernel.context.target
    fit = target.blocks_that_fit(threads, held + _WORKING_REGISTERS + spare)
    if not (kernel.sums or tiling.slack) and target.registers // threads // max(2, fit) < _ROOMY:
        return 0  # ptxas reaches so few registers unasked, but spills if it is told to
    return max(1, min(fit, 2048 // threads, 32))
