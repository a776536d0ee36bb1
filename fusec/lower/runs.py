"""Accesses to consecutive elements, and the aligned vector loads that fetch them.

Note [Any run is a vector]. Consecutive elements at any address lie within two aligned vectors,
so a load never needs alignment: it reads both and shifts. Nor need all its lanes be in range,
if the buffer is not written meanwhile: the spare lanes' values go unused. A store has no such
freedom, so schedules align their loops to the outputs, and partial vectors are stored as scalars.
"""

from __future__ import annotations

from typing import NamedTuple

from fusec.lower.code import over, position_in, when
from fusec.lower.kernel_ir import Buffer, Holds, If, Space, Statement, VectorLoad
from fusec.lower.lanes import split_by_lane
from fusec.lower.stages import Loop
from fusec.symbolic import Expr, Facts, Guard, guard, residue, substitute, within
from fusec.target import VECTOR_BYTES


class Access(NamedTuple):
    buffer: Buffer
    at: Expr
    conditions: Facts  # not simplified, so that they stay right under substitution
    steady: bool = False  # all of the buffer may be read, and nothing writes it meanwhile
    last_use: bool = False

    def moved(self, loop: Loop, index: Expr) -> Access:
        values = {loop.name: index}
        conditions = tuple(substitute(each, values) for each in self.conditions)
        return self._replace(at=substitute(self.at, values), conditions=conditions)


class Run(NamedTuple):
    """An access to consecutive elements along a Vectorize loop."""

    lanes: int
    width: int  # elements in one machine access
    start: Expr
    shift: Expr  # how far `start` is past an aligned address
    uniform: Guard  # conditions that all lanes share
    partial: Guard  # conditions that differ from lane to lane

    @property
    def fetched(self) -> int:
        """The elements that the aligned vectors around it hold."""
        return self.lanes + self.width * (self.shift != 0)


def as_run(access: Access, lane: Loop | None) -> Run | None:
    if lane is None or access.buffer.space is Space.REGISTER:
        return None
    start, lanes = access.at - lane.counter, lane.extent.constant or 1
    if lane.name in start.names:
        return None
    width = min(lanes, VECTOR_BYTES // access.buffer.dtype.size)
    uniform, partial = split_by_lane(access.conditions, lane)
    return Run(lanes, width, start, residue(start, width), uniform, partial)


def as_loadable_run(access: Access, lane: Loop | None) -> Run | None:
    """See Note [Any run is a vector]."""
    run = as_run(access, lane)
    if run is None or (run.shift != 0 and run.width * access.buffer.dtype.size < 4):
        return None
    only_the_tail = run.partial in ((), (access.buffer.size - 1 - access.at,))
    return run if access.steady or (only_the_tail and run.shift == 0) else None


def vector_loads(access: Access, tile: list[Loop], run: Run, target: Buffer) -> list[Statement]:
    """Fill `target` with the run of each iteration of `tile`, whose last loop is the lanes'."""
    *loops, lane = tile
    source, start = access.buffer, position_in(loops) * run.fetched
    aligned = access.at - lane.counter - run.shift
    uniform, partial = split_by_lane(access.conditions, lane)
    some_lane = [c for each in partial if (c := lane.throughout(each, every=False)) is not None]

    def loads(near_end: bool, clipped: bool) -> list[Statement]:
        found: list[Statement] = []
        for offset in range(0, run.fetched, run.width):
            at = aligned + offset
            inside = within(at, source.size)[: 1 + near_end] if partial else ()
            reaches = [run.shift - 1] * (offset == run.lanes)
            load = VectorLoad(target, start + offset, source, at, clipped, access.last_use)
            found += when(guard([*uniform, *some_lane, *inside, *reaches]), [load])
        return over(loops, found)

    if not (partial or run.shift != 0) or residue(source.size, run.width) == 0:
        return loads(near_end=True, clipped=False)
    # The buffer ends inside a vector. One test spares nearly every tile the care that this takes.
    clear: Expr | None = source.size - run.fetched - (aligned + run.shift)
    for loop in loops:
        clear = clear and loop.throughout(clear)
    if clear is None:
        return loads(near_end=True, clipped=True)
    return [If(Holds(guard([clear])), loads(False, False), loads(True, True))]
