"""Why a fusion is estimated above its floor: each loss, with the tensor that it is due to."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from fusec.cost.model import FETCH_BYTES, LINE_BYTES, l2_cycles
from fusec.cost.program import KernelCost, ProgramCost
from fusec.lower.plan import Program
from fusec.target import WARP, Target

_OVERHEADS = {
    "indices": "index arithmetic",
    "guards": "tests of bounds",
    "memory": "loads and stores",
    "cast": "conversions",
}


class Loss(NamedTuple):
    us: float
    tensor: str
    cause: str  # a clause that names the tensor


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.{1 if count < 1e7 else 0}f} MB"


def _spoken(name: str) -> str:
    """The user wrote no name with a dot: it is a temporary's, or a step's."""
    return f"a part of {name.partition('.')[0]}" if "." in name else name


def losses(program: Program, cost: ProgramCost) -> list[Loss]:
    """The greatest first."""
    found = list(_in_traffic(program, cost))
    for kernel, own in zip(program.variants[cost.variant].kernels, cost.kernels, strict=True):
        if kernel.call:
            result, dtype = kernel.call.c.name, kernel.call.a.dtype
            cause = f"cuBLAS multiplies {dtype} for {_spoken(result)}, bound by {own.time.bound}"
            found.append(Loss(own.time.us - own.time.memory_us, result, cause))
        elif own.counts.blocks:
            tensor, cause = _holding_up(own, program.target)
            found.append(Loss(own.time.us - own.time.memory_us, tensor, cause))
    return sorted(found, reverse=True)


def _in_traffic(program: Program, cost: ProgramCost) -> Iterator[Loss]:
    needed = {**cost.needed.read}
    stored = {each.buffer: cost.needed.written[each.name] for each in program.outputs}
    workspace = {each.name for each in program.variants[cost.variant].workspace}
    for name in dict.fromkeys(name for kernel in cost.kernels for name in kernel.buffers):
        uses = [kernel.buffers[name] for kernel in cost.kernels if name in kernel.buffers]
        read, written, wasted, *_ = map(sum, zip(*uses, strict=True))
        least = needed.get(name, 0) + stored.get(name, 0)
        extra, readers = read + written - least, sum(each.read > 0 for each in uses)
        if extra <= 0:
            continue
        moved = f"{megabytes(read + written)} move where {megabytes(least)} would do"
        if name in workspace:
            cause = f"{_spoken(name)} passes through device memory, {megabytes(extra)} in all"
        elif wasted > extra / 2:
            used = max(1, round(FETCH_BYTES * (1 - wasted / (read + written))))
            cause = f"accesses of {_spoken(name)} use {used} of each {FETCH_BYTES} bytes: {moved}"
        elif written > 1.5 * stored.get(name, 0):
            cause = f"{_spoken(name)} is copied, not only changed where it must be: {moved}"
        elif readers > 1:
            cause = f"{_spoken(name)} is read by {readers} kernels: {moved}"
        else:
            cause = f"{_spoken(name)} is read again after L2 has lost it: {moved}"
        yield Loss(extra / program.target.copy_bytes_per_us, name, cause)


def _holding_up(cost: KernelCost, target: Target) -> tuple[str, str]:
    """What most keeps a kernel from the rate of device memory."""
    counts, time = cost.counts, cost.time
    sizes = {name: moved.written for name, moved in cost.buffers.items()}
    result = max(cost.writes, key=lambda name: sizes.get(name, 0))
    own = f"the kernel that computes {_spoken(result)}"
    launch = f"{counts.blocks:,} block{'s' * (counts.blocks > 1)} of {counts.threads} threads"
    worst = max(time.l2_us, time.l1_us, time.arithmetic_us, time.latency_us, time.launch_us)
    if worst == time.launch_us:
        if time.launch_us > 2 * target.launch_us:
            return result, f"{own} starts {launch}, each with too little to do"
        return result, f"{_spoken(result)} takes a launch of its own"
    if counts.blocks < target.multiprocessors / 2:
        return result, f"{own} runs only {launch}, on {target.multiprocessors} multiprocessors"
    if worst == time.arithmetic_us or (worst == time.latency_us and time.arithmetic_us > worst / 2):
        return result, f"{own} {_arithmetic(cost)}"
    if worst == time.latency_us:
        trips = counts.round_trips + counts.prefetched_trips
        waits = f"each waits for memory {trips:,.0f} times" if trips >= 2 else "each loads little"
        return result, f"{own} runs {launch}, at {time.occupancy:.0%} occupancy, and {waits}"
    if worst == time.l1_us or not cost.buffers:
        return _scattered(cost) or (result, f"{own} is bound by shuffles and shared memory")
    if counts.split_sectors and time.l2_us < 2 * time.memory_us:
        name = max(cost.buffers, key=lambda each: cost.buffers[each].split_sectors)
        return name, f"warps write only parts of sectors of {_spoken(name)}, so L2 reads the rest"
    name = max(
        cost.buffers,
        key=lambda each: l2_cycles(cost.buffers[each].written, *cost.buffers[each][3:6]),
    )
    if any(each.kind == "atomic" and each.buffer.name == name for each in cost.accesses):
        return name, f"atomic updates of {_spoken(name)} wait for one another in L2"
    moved = cost.buffers[name]
    if (moved.l2_requests + moved.partial_writes) * LINE_BYTES > 2 * moved.l2_bytes:
        verb = "write" if moved.partial_writes > moved.l2_requests else "read"
        apart = f"neighbouring threads {verb} {_spoken(name)} far apart"
        return name, f"{apart}, so L2 serves it in small pieces"
    passed = megabytes(moved.l2_bytes)
    return name, f"accesses of {_spoken(name)} move {passed} between L2 and the multiprocessors"


def _arithmetic(cost: KernelCost) -> str:
    counts, total = cost.counts, cost.counts.instructions.total
    function = max(cost.by_function, key=cost.by_function.__getitem__)
    threads = prod((counts.blocks, -(-counts.threads // WARP), WARP))
    rate = total * threads / max(1, counts.bytes_read + counts.bytes_written)
    part = f"{cost.by_function[function] / total:.0%} of them for"
    each = f"{rate:,.0f} instructions for each byte that it moves"
    return f"is bound by arithmetic: {each}, {part} {_OVERHEADS.get(function, function)}"


def _scattered(cost: KernelCost) -> tuple[str, str] | None:
    """The buffer whose accesses take most cycles of L1."""
    cycles: dict[str, float] = {}
    for each in cost.accesses:
        cycles[each.buffer.name] = cycles.get(each.buffer.name, 0) + each.total.l1_cycles
    name = max(cycles, key=cycles.__getitem__, default="")
    shared = max(cost.conflicts, key=cost.conflicts.__getitem__, default="")
    if cost.conflicts.get(shared, 0) > cycles.get(name, 0):
        return shared, f"accesses of {_spoken(shared)} in shared memory have bank conflicts"
    if cycles.get(name, 0) < cost.counts.l1_cycles / 3:
        return None
    each_takes = cycles[name] / sum(a.requests for a in cost.accesses if a.buffer.name == name)
    if each_takes <= 4:
        return name, f"{_spoken(name)} is accessed many times over, in small pieces"
    apart = f"a warp's access takes {each_takes:.0f} cycles of L1"
    return name, f"neighbouring threads access {_spoken(name)} far apart, so that {apart}"
