"""Which kernels share a launch. It is chosen last, from the lowered kernels and their estimates."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import ceil
from typing import NamedTuple

from fusec.auto.context import AUTOMATIC
from fusec.cost.model import Counts, estimate, resident_blocks, shared_estimate
from fusec.cost.program import program_cost
from fusec.errors import Refusal
from fusec.ir.fusion import StepText
from fusec.lower.plan import Kernel, Program
from fusec.lower.sharing import Job, Shape, needs_of, shape_of_launch, share_launches
from fusec.target import WARP, Target

_MOST_JOBS = 32  # each block tests which job is its own
_MOST_LAUNCHES_TRIED = 8  # for a kernel to join
_LONG = 30  # launches; a longer job loses more in blocks that were not planned for it
_REGISTER_MARGIN = 1.25  # registers are only estimated, and a spill costs more than a launch


class _Launch(NamedTuple):
    members: list[int]
    us: float


def with_shared_launches(
    program: Program, steps: Sequence[StepText], sizes: Mapping[str, int]
) -> tuple[Program, list[StepText], list[StepText]]:
    """The program and its complete schedule, with launches shared in the first variant.

    Also gives the steps that this has added.
    """
    first, *others = program.variants
    if len(first.kernels) < 2 or any(each.jobs for each in first.kernels):
        return program, list(steps), []
    counts = [each.counts for each in program_cost(program, sizes, 0).kernels]
    added = [
        StepText("share-launch", tuple(first.kernels[n].writes[0] for n in members), AUTOMATIC)
        for members in _Chooser(first.kernels, counts, program.target).groups()
    ]
    try:
        first = share_launches(first, added, program.target)
    except Refusal:  # too many parameters
        return program, list(steps), []
    starts = [number for number, step in enumerate(steps) if step.name == "variant"]
    end = starts[1] if starts[1:] else len(steps)
    return program._replace(variants=(first, *others)), [*steps[:end], *added, *steps[end:]], added


class _Chooser:
    def __init__(self, kernels: Sequence[Kernel], counts: Sequence[Counts], target: Target) -> None:
        self.kernels, self.counts, self.target = kernels, counts, target
        self._job = cache(lambda number: Job.of(kernels[number]))
        self.counts_of = {
            kernel.writes[0]: each for kernel, each in zip(kernels, counts, strict=True)
        }

    def groups(self) -> Iterator[list[int]]:
        """Kernels that wait for equally many stand side by side; then small launches chain up."""
        levels: list[int] = []
        for earlier in needs_of(self.kernels):
            levels.append(max((levels[each] + 1 for each in earlier), default=0))
        by_level: dict[int, list[_Launch]] = {}
        for number in sorted(range(len(levels)), key=lambda n: (levels[n], -self._alone(n).us)):
            self._join(self._alone(number), by_level.setdefault(levels[number], []))
        chain: list[_Launch] = []
        for launch in (each for launches in by_level.values() for each in launches):
            last = chain[-1:]
            self._join(launch, last)
            chain[-1:] = last
        return (sorted(each.members) for each in chain if each.members[1:])

    def _alone(self, number: int) -> _Launch:
        return _Launch([number], estimate(self.counts[number], self.target).us)

    def _join(self, launch: _Launch, launches: list[_Launch]) -> None:
        """Add it to one of the last `launches`, if that saves time, or else after them."""
        for place in range(max(0, len(launches) - _MOST_LAUNCHES_TRIED), len(launches)):
            members = sorted(launches[place].members + launch.members)
            us = self._time(members) if len(members) <= _MOST_JOBS else None
            if us is not None and us < launches[place].us + launch.us:
                launches[place] = _Launch(members, us)
                return
        launches.append(launch)

    def _time(self, members: list[int]) -> float | None:
        """None if they cannot share a launch, or one might spill or slow down there."""
        target, counts = self.target, [self.counts[each] for each in members]
        if not all(each.blocks for each in counts):
            return None
        try:
            shape = shape_of_launch([*map(self._job, members)])
        except Refusal:
            return None
        allowed = _registers_allowed(shape.threads, shape.resident_blocks, target)
        for number in members:
            kernel, own = self.kernels[number], self.counts[number]
            before = _registers_allowed(own.threads, kernel.resident_blocks, target)
            if allowed < min(before, own.registers * _REGISTER_MARGIN):
                return None
            if shape.threads > own.threads and self._alone(number).us > _LONG * target.launch_us:
                return None
        if sum(each.shared_bytes for each in counts) > target.shared_bytes // 2:
            return None
        held = max(each.registers for each in counts), sum(each.shared_bytes for each in counts)
        resident = resident_blocks(shape.threads, *held, target)
        phases = [[self._within(job, shape, resident) for job in each] for each in shape.phases]
        return shared_estimate(phases, target).us

    def _within(self, job: Job, shape: Shape, resident: int) -> Counts:
        """Of a job, on the blocks that the shared launch gives it."""
        own, copies = self.counts_of[job.kernel.writes[0]], job.copies_in(shape.threads)
        if shape.phases[1:]:
            return own._replace(blocks=1, threads=own.blocks * job.room)
        # So much shared memory that no more of its blocks are resident than of the launch's.
        shared_bytes = max(0, self.target.shared_bytes // resident - 1024)
        blocks, threads = ceil(own.blocks / copies), own.threads * copies
        return own._replace(blocks=blocks, threads=threads, shared_bytes=shared_bytes)


def _registers_allowed(threads: int, resident: int | None, target: Target) -> int:
    return target.registers // (ceil(threads / WARP) * WARP * (resident or 1))
