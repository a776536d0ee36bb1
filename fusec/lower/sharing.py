"""Kernels that share a launch, as its jobs.

Note [Forms of a shared launch]. Independent jobs stand side by side, on ranges of blocks. Jobs that
depend on one another are phases of a single block, on ranges of its threads. Across blocks a kernel
boundary stays the only barrier: with overlapping launches it costs less than a cooperative launch,
a cluster's barrier or a count of the blocks that have arrived (tests/benchmarks/barriers.cu).
"""

from collections.abc import Iterable, Sequence
from itertools import count
from math import prod
from typing import Any, NamedTuple

from fusec.errors import Location, Refusal
from fusec.ir.axes import unflatten
from fusec.ir.fusion import Requirement, StepText
from fusec.ir.sizes import check_requirements, open_requirements
from fusec.lower.index_range import INDEX_32_MAX
from fusec.lower.kernel_ir import Barrier, Buffer, Holds, If, Statement, statements_in, walk
from fusec.lower.kernels import MAX_PARAMETER_BYTES, parameter_bytes, shared_bytes
from fusec.lower.launch import BLOCK_TYPES, THREAD_TYPES
from fusec.lower.ordering import in_order
from fusec.lower.plan import Kernel, Variant
from fusec.lower.rewriting import named_index, rewritten, substituted
from fusec.symbolic import (
    ONE,
    ZERO,
    Expr,
    as_expr,
    ceil_div,
    floor_div,
    guard,
    mod,
    product,
    symbol,
    within,
)
from fusec.target import MAX_THREADS, WARP, Target

_FEW_BLOCKS = 256


class Job(NamedTuple):
    kernel: Kernel
    threads: int  # of each of its own blocks
    is_alone: bool  # each of those needs a block to itself, for barriers or shared memory

    @staticmethod
    def of(kernel: Kernel) -> "Job":
        threads = product(kernel.block).constant
        if not threads:
            raise Refusal(f"the kernel of {kernel.writes[0]} needs a constant number of threads")
        meets = any(isinstance(node, Barrier) for node in statements_in(kernel.body))
        return Job(kernel, threads, meets or bool(kernel.shared) or prod(kernel.cluster) > 1)

    @property
    def room(self) -> int:
        """The threads that one of its blocks takes up: whole warps."""
        return -(-self.threads // WARP) * WARP

    @property
    def blocks(self) -> Expr:
        return product(self.kernel.grid)

    def copies_in(self, threads: int) -> int:
        """How many of its own blocks one of the launch's runs."""
        return 1 if self.is_alone else max(1, threads // self.room)


class Shape(NamedTuple):
    """A shared launch, before its statements are put together."""

    phases: list[list[Job]]
    threads: int
    cluster: int
    resident_blocks: int | None


def needs_of(kernels: Sequence[Kernel]) -> list[set[int]]:
    """For each kernel, earlier ones that it must follow."""
    place = {name: number for number, each in enumerate(kernels) for name in each.writes}
    needs = [{place[name] for name in each.after} for each in kernels]
    # A kernel that only reads a buffer may read more of it than it needs.
    users: dict[tuple[str, bool], list[int]] = {}
    for number, kernel in enumerate(kernels):
        for name in (buffer.name for buffer in kernel.buffers):
            needs[number].update(users.get((name, name not in kernel.written), ()))
            users.setdefault((name, name in kernel.written), []).append(number)
    return needs


def shape_of_launch(jobs: Sequence[Job]) -> Shape:
    """`jobs` are in their kernels' order. Refuses those that cannot share a launch."""
    jobs, kernels = list(jobs), [job.kernel for job in jobs]
    own = {name for each in kernels for name in each.writes}
    needs = needs_of([each._replace(after=each.after & own) for each in kernels])
    if any(needs):
        phases = _phases(jobs, needs)
        rooms = (sum(job.room * (job.blocks.constant or 0) for job in each) for each in phases)
        threads = max(WARP, *rooms)  # jobs on empty tensors take none
    else:
        # Clusters start at a multiple of their size, and a short job should not be the last.
        backward = any(each.backward for each in kernels)
        jobs.sort(key=lambda job: (job.kernel.cluster == (1, 1, 1), _is_short(job) == backward))
        phases, threads = [jobs], max(job.threads for job in jobs)
    cluster = max(prod(each.cluster) for each in kernels)
    for job in jobs:
        name, own_cluster = job.kernel.writes[0], prod(job.kernel.cluster)
        if own_cluster > 1 and (own_cluster, job.threads) != (cluster, threads):
            raise Refusal(f"the clusters of {name} must have as many blocks and threads as any")
        if job.is_alone and job.threads != threads and job.threads % WARP:
            raise Refusal(f"the kernel of {name} has barriers, so it needs whole warps")
    wanted = [
        max(1, blocks * job.room // max(threads, WARP))
        for job in jobs
        if (blocks := job.kernel.resident_blocks)
    ]
    return Shape(phases, threads, cluster, min(wanted) if wanted and not any(needs) else None)


def _is_short(job: Job) -> bool:
    return job.blocks.range[1] <= _FEW_BLOCKS


def _phases(jobs: list[Job], needs: list[set[int]]) -> list[list[Job]]:
    """Each job in the first phase that follows its needs and has room for it."""
    phases: list[list[Job]] = []
    numbers: list[int] = []

    def fit(some: list[Job]) -> bool:
        threads = sum(job.room * job.blocks.range[1] for job in some)
        return (
            threads <= MAX_THREADS and sum(job.blocks.range[1] for job in some if job.is_alone) < 2
        )

    for job, earlier in zip(jobs, needs, strict=True):
        if job.blocks.constant is None or not fit([job]):
            name = job.kernel.writes[0]
            problem = f"these kernels depend on one another, so that of {name} must fit in a block"
            raise Refusal(f"{problem}, but it has {job.blocks} of {job.threads} threads")
        first = max((numbers[each] + 1 for each in earlier), default=0)
        fitting = (n for n in range(first, len(phases)) if fit([*phases[n], job]))
        numbers.append(next(fitting, len(phases)))
        if numbers[-1] == len(phases):
            phases.append([])
        phases[numbers[-1]].append(job)
    # A barrier of part of a block counts its first threads.
    return [sorted(each, key=lambda job: not job.is_alone) for each in phases]


def share_launches(variant: Variant, steps: Iterable[StepText], target: Target) -> Variant:
    """The variant after its `share-launch` steps."""
    kernels, limits = variant.kernels, list(variant.limits)
    place = {name: number for number, each in enumerate(kernels) for name in each.writes}
    groups = {number: [number] for number in range(len(kernels))}  # by their first
    places: dict[int, Location | None] = {}
    for step in steps:
        for name in (each for each in step.arguments if each not in place):
            stored = ", ".join(each.writes[0] for each in kernels[:12])
            raise Refusal(f"no kernel stores {name}; the kernels store {stored}", step.location)
        members = sorted({place[name] for name in step.arguments})
        for number in (each for each in members if len(groups.get(each, ())) != 1):
            problem = f"the kernel of {kernels[number].writes[0]} shares a launch already"
            raise Refusal(f"{problem}; name all its kernels in one step", step.location)
        for number in members[1:]:
            groups[members[0]] += groups.pop(number)
        places[members[0]] = step.location
    if not places:
        return variant
    listed, needs = list(groups.values()), needs_of(kernels)
    group_of = {number: at for at, members in enumerate(listed) for number in members}
    waits = [{group_of[n] for each in members for n in needs[each]} for members in listed]
    found = in_order([each - {at} for at, each in enumerate(waits)], [set()] * len(listed))
    if found is None:
        problem = "another kernel must run between those that share this launch: name it too"
        raise Refusal(problem, [*places.values()][-1])
    launches = []
    for members in (listed[at] for at in found[0]):
        jobs, where = [kernels[each] for each in members], places.get(members[0])
        try:
            launches.append(_launch(jobs, target, limits, where) if jobs[1:] else jobs[0])
        except Refusal as refusal:
            raise refusal.at(where) from None
    check_requirements(limits, {})
    return variant._replace(kernels=tuple(launches), limits=tuple(open_requirements(limits)))


def _launch(
    kernels: list[Kernel], target: Target, limits: list[Requirement], where: Location | None
) -> Kernel:
    """It adds to `limits`."""
    shape = shape_of_launch([*map(Job.of, kernels)])
    builder = _Builder(shape.threads, kernels)
    if len(shape.phases) > 1:
        blocks, body = ONE, builder.in_phases(shape.phases)
    else:
        blocks, body = builder.side_by_side(shape.phases[0], shape.cluster)
    indices = list(dict.fromkeys(node for node in walk(body) if isinstance(node, Expr)))
    sizes = (each.name for index in indices for each in index.symbols if not each.varies)
    writes = tuple(name for each in kernels for name in each.writes)
    launch = Kernel(
        writes=writes,
        buffers=tuple(dict.fromkeys(buffer for each in kernels for buffer in each.buffers)),
        written=frozenset(name for each in kernels for name in each.written),
        scalars=tuple(dict.fromkeys(scalar for each in kernels for scalar in each.scalars)),
        sizes=tuple(dict.fromkeys([*(name for each in kernels for name in each.sizes), *sizes])),
        shared=tuple(builder.shared),
        body=body,
        grid=(blocks, ONE, ONE),
        block=(as_expr(shape.threads), ONE, ONE),
        cluster=(shape.cluster, 1, 1),
        index_bits=max(each.index_bits for each in kernels),
        resident_blocks=shape.resident_blocks,
        backward=any(each.backward for each in kernels),
        overlaps=kernels[0].overlaps,
        after=frozenset(name for each in kernels for name in each.after).difference(writes),
        computes=frozenset(name for each in kernels for name in each.computes),
        jobs=tuple(tuple(job.kernel for job in each) for each in shape.phases),
    )
    copies = max(job.copies_in(shape.threads) for each in shape.phases for job in each)
    for amount, most, what in (
        (shared_bytes(launch.shared), target.shared_bytes, "bytes of shared memory"),
        (blocks * copies, INDEX_32_MAX, "blocks"),
        (as_expr(parameter_bytes(launch, indices)), MAX_PARAMETER_BYTES, "bytes of parameters"),
    ):
        reason = f"the kernels of a launch have at most {most} {what} together"
        limits.append(Requirement(amount, "<=", as_expr(most), reason, where))
    return launch


class _Builder:
    def __init__(self, threads: int, kernels: list[Kernel]) -> None:
        self.threads, self.shared = threads, list[Buffer]()
        self.thread = symbol("threadIdx.x", limit=as_expr(threads)) if threads > 1 else ZERO
        self.names = {n.name for each in kernels for n in walk(each.body) if isinstance(n, Buffer)}

    def side_by_side(self, jobs: list[Job], cluster: int) -> tuple[Expr, list[Statement]]:
        """The number of blocks, and the statements."""
        counts = [ceil_div(job.blocks, job.copies_in(self.threads)) for job in jobs]
        total = ceil_div(sum(counts, ZERO), cluster) * cluster
        block, first = symbol("blockIdx.x", limit=total), ZERO
        body: list[Statement] = []
        for job, blocks in zip(jobs, counts, strict=True):
            copies, inside = job.copies_in(self.threads), within(block - first, blocks)
            if copies == 1:
                own, thread, active = block - first, self.thread, job.threads - 1 - self.thread
                inside += (active,)
            else:
                copy, thread = floor_div(self.thread, job.room), mod(self.thread, job.room)
                own = (block - first) * copies + copy
                inside += copies - 1 - copy, job.threads - 1 - thread, job.blocks - 1 - own
            body.append(If(Holds(guard(inside)), self._placed(job, own, thread)))
            first += blocks
        return total, body

    def in_phases(self, phases: list[list[Job]]) -> list[Statement]:
        body: list[Statement] = []
        for jobs in phases:
            body += [Barrier()] * bool(body)
            first = ZERO
            for job in jobs:
                at, span = self.thread - first, job.blocks * job.room
                thread = mod(at, job.room, inside := within(at, span))
                statements = self._placed(job, floor_div(at, job.room, inside), thread)
                body.append(If(Holds(guard([*inside, job.threads - 1 - thread])), statements))
                first += span
        return body

    def _placed(self, job: Job, block: Expr, thread: Expr) -> list[Statement]:
        """A job's statements, given the number of its own block and thread."""
        kernel = job.kernel
        if job.blocks == 0:
            return []
        head: list[Statement] = []

        def named(name: str, value: Expr, extent: Expr) -> Expr:
            if extent == 1:
                return ZERO
            if value.range[0] >= 0 and value.range[1] < extent.range[0]:
                return value
            statement, index = named_index(name, value, extent)
            head.append(statement)
            return index

        block = named("job.block", block, job.blocks)
        thread = named("job.thread", thread, as_expr(job.threads))
        widths = [*map(as_expr, kernel.cluster)]
        clusters = [floor_div(n, width) for n, width in zip(kernel.grid, widths, strict=True)]
        at = _coordinates(block, [*widths, *clusters])  # within its cluster, and of that
        indices = {kind.value: at[3 + n] * widths[n] + at[n] for n, kind in enumerate(BLOCK_TYPES)}
        threads = zip(THREAD_TYPES, _coordinates(thread, kernel.block), strict=True)
        indices |= {kind.value: index for kind, index in threads}
        names = {buffer.name: self._unique(buffer.name) for buffer in kernel.shared}
        self.shared += [buffer._replace(name=names[buffer.name]) for buffer in kernel.shared]
        body = substituted(kernel.body, indices, names)

        def of_its_threads(node: Any) -> Any:
            return node._replace(threads=job.threads) if isinstance(node, Barrier) else node

        is_partial = job.is_alone and job.threads < self.threads
        return head + (rewritten(body, of_its_threads) if is_partial else body)

    def _unique(self, name: str) -> str:
        """For a shared buffer, which every job sees."""
        unique = next(each for n in count(1) if (each := f"{name}.{n}") not in self.names)
        self.names.add(unique)
        return unique


def _coordinates(number: Expr, extents: Sequence[Expr]) -> list[Expr]:
    """The first runs fastest."""
    moving = [extent for extent in extents if extent != 1]
    found = unflatten(number, moving[::-1])
    return [ZERO if extent == 1 else found.pop() for extent in extents]
