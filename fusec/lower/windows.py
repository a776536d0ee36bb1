"""The registers that hold all that a thread's tile reads around one address.

Note [Windows]. A read under unrolled loops reaches *rows*, one for each iteration of the loops
that move it far, and in each row the elements at some constant offsets. Reads of one buffer whose
rows and offsets meet share a window: each aligned vector that any of them touches is loaded once,
and each read picks from those at constant positions. So a shift, a stride, a reversal or a short
inner axis costs no load of its own. A window is laid out when the kernel is complete, since any
later stage may add to it.

Note [Any run is a vector]. Consecutive elements at any address lie within two aligned vectors,
so a load never needs alignment: it reads both and shifts. Nor need all its lanes be in range,
if the buffer is not written meanwhile: the spare lanes' values go unused. A store has no such
freedom, so schedules align their loops to the outputs, and partial vectors are stored as scalars.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import inf, prod
from typing import NamedTuple

from fusec.ir.axes import flatten
from fusec.lower.code import over, when
from fusec.lower.kernel_ir import Buffer, Holds, If, Statement, VectorLoad
from fusec.lower.runs import NEAR_BYTES, Access, Bound, Run
from fusec.lower.stages import Loop
from fusec.symbolic import (
    ONE,
    ZERO,
    Expr,
    Guard,
    as_expr,
    floor_div,
    guard,
    is_nonnegative,
    mod,
    residue,
    substitute,
    within,
)
from fusec.target import VECTOR_BYTES

Box = tuple[range, ...]
"""Rows of a window: a range for each of its far loops."""


class Read(NamedTuple):
    access: Access
    run: Run
    rows: Box  # one for each iteration
    start: int  # of its run, from the window's
    taken: tuple[int, ...]  # see `_taken`
    taken_rows: Box  # see `_taken_rows`
    met: Guard  # the conditions that hold throughout those

    @property
    def offsets(self) -> list[int]:
        return [self.start + each for each in self.run.offsets]


def _taken(access: Access, run: Run) -> tuple[int, ...]:
    """The iterations of a run that no condition rules out for all threads."""
    iterations = tuple(range(len(run.offsets)))
    for condition in access.conditions + access.needed:
        if condition.range[0] < 0 and (parts := run.split(condition)):
            iterations = tuple(k for k in iterations if parts[0].range[1] + parts[1][k] >= 0)
    return iterations


def _taken_rows(access: Access, loop: Loop) -> tuple[range, Guard]:
    """The iterations of a far loop that no condition rules out for all threads, as a piece of a
    cat does; and the conditions that hold throughout those.
    """
    every = range(loop.extent.constant or 0)
    lines = {c: line for c in access.conditions if c.range[0] < 0 and (line := loop.as_line(c))}
    taken = [k for k in every if all(at.range[1] + slope * k >= 0 for at, slope in lines.values())]
    if len(taken) in (0, len(every)):
        return every, ()
    met = [c for c, (at, slope) in lines.items() if min(slope * k for k in taken) >= -at.range[0]]
    return range(taken[0], taken[-1] + 1), tuple(met)


def _hull(boxes: Sequence[Box]) -> Box:
    return tuple(
        range(min(each.start for each in side), max(each.stop for each in side))
        for side in zip(*boxes, strict=True)
    )


class Window:
    def __init__(self, access: Access, run: Run, far: Sequence[Loop]) -> None:
        self.buffer, self.far, self.start = access.buffer, far, access.at - run.offset
        self.reads = [self._read(access, run, [0] * len(far), 0)]
        self.low, self.high = min(run.offsets), max(run.offsets)

    def _read(self, access: Access, run: Run, steps: Sequence[int], start: int) -> Read:
        pairs = zip(steps, self.far, strict=True)
        rows = tuple(range(step, step + (loop.extent.constant or 0)) for step, loop in pairs)
        if access.steady:  # a spare row does no harm, and the compiler drops its load
            return Read(access, run, rows, start, _taken(access, run), rows, ())
        found = [_taken_rows(access, loop) for loop in self.far]
        own = tuple(all_[a.start : a.stop] for all_, (a, _) in zip(rows, found, strict=True))
        met = tuple(each for _, some in found for each in some)
        return Read(access, run, rows, start, _taken(access, run), own, met)

    @cached_property
    def _pitches(self) -> list[tuple[int, Expr]]:
        """The far loops that move the address evenly, and by how much; the largest first."""
        found = []
        for place, loop in enumerate(self.far):
            first = substitute(self.start, {loop.name: ZERO})
            pitch = substitute(self.start, {loop.name: ONE}) - first
            if pitch.terms and not pitch.varies and first + pitch * loop.counter == self.start:
                found.append((place, pitch))
        return sorted(found, key=lambda each: max(map(_size, each[1].terms)), reverse=True)

    def join(self, access: Access, run: Run) -> Read | None:
        """Add a read under the same far loops, if it meets those that are here."""
        apart, steps = access.at - run.offset - self.start, [0] * len(self.far)
        for place, pitch in self._pitches if apart.terms else ():
            monomial, coefficient = max(pitch.terms, key=_size)
            steps[place] = round(dict(apart.terms).get(monomial, 0) / coefficient)
            apart -= pitch * steps[place]
        if apart.constant is None:
            return None
        read = self._read(access, run, steps, apart.constant)
        low, high = min(read.offsets), max(read.offsets)
        if max(low - self.high, self.low - high) > self.buffer.dtype.elements_in(NEAR_BYTES):
            return None
        if any(a.start > b.stop or b.start > a.stop for a, b in zip(read.rows, self.rows)):  # noqa: B905
            return None
        self.low, self.high = min(low, self.low), max(high, self.high)
        if read not in self.reads:
            self.reads.append(read)
        return read

    @property
    def rows(self) -> Box:
        return _hull([read.taken_rows for read in self.reads])

    def layout(self, vectorized: bool) -> Layout | None:
        """The width that takes the fewest loads; None if loading each element is no worse."""
        dtype, access = self.buffer.dtype, self.reads[0].access
        width = dtype.elements_in(VECTOR_BYTES) if vectorized else 1
        widths = [1 << k for k in range(width.bit_length()) if dtype.bits << k >= 16]
        if not self.start.varies:  # every thread would take the slow path at the buffer's end
            widths = [each for each in widths if residue(self.buffer.size, each) == 0]
        aligned = [
            Layout(self, width, -skew, ZERO)
            for width in widths
            if (skew := residue(self.start, width).constant) is not None
        ]
        choices = [each for each in aligned if access.steady or each.reads_no_spare_lane]
        count = len({offset for read in self.reads for offset in read.offsets})
        width = min(width, 1 << count.bit_length() - 1)
        too_narrow = not any(each.width * 2 >= width for each in aligned)
        if access.steady and self.start.varies and too_narrow and dtype.bits * width >= 32:
            choices.append(Layout(self, width, self.low, residue(self.start + self.low, width)))
        best = min(choices, key=lambda each: each.loads, default=None)
        tiles = {(read.access.at, read.taken_rows): len(read.taken) for read in self.reads}
        alone = sum(count * prod(map(len, rows)) for (_, rows), count in tiles.items())
        return best if best and best.loads < alone else None


def _size(term: tuple[Sequence[object], int]) -> tuple[int, int]:
    return len(term[0]), abs(term[1])


class Column(NamedTuple):
    """One vector of each of some rows."""

    rows: Box
    touches: list[tuple[Read, list[int]]]  # the iterations of each read's run that lie in it


class Wanted(NamedTuple):
    """Where some read wants a column's vector."""

    conditions: list[Expr]
    in_range: list[Read]  # the reads whose elements in it are then all in range
    some: bool  # whether one of its elements is
    every: bool


class Layout:
    """A window as vectors, the first at or before `origin`; `shift` past an aligned address."""

    def __init__(self, window: Window, width: int, origin: int, shift: Expr) -> None:
        self.window, self.width, self.shift = window, width, shift
        self.origin = window.low - (window.low - origin) % width
        self.rows = window.rows
        self.span = ((window.high - self.origin) // width + 1 + (shift != 0)) * width
        # Of every `period` elements, the registers hold only the first `kept`.
        places = {(k - self.origin) // width * width for read in window.reads for k in read.offsets}
        periods = range(2 * width, min(self.span, 17 * width), width) if shift == 0 else ()
        self._period, self._kept = min(
            [(self.span, self.span), *((n, max(k % n for k in places) + width) for n in periods)],
            key=lambda pair: -(-self.span // pair[0]) * pair[1],
        )
        self.pitch = -(-self.span // self._period) * self._kept
        self.size = self.pitch * prod(map(len, self.rows))
        touches: dict[int, list[tuple[Read, list[int]]]] = {}
        for read in window.reads:
            offsets, found = read.offsets, dict[int, list[int]]()
            for k in read.taken:
                found.setdefault((offsets[k] - self.origin) // width * width, []).append(k)
            for place, iterations in found.items():
                # With a shift, which vector holds an element is known only at run time.
                for each in (place, place + width)[: 1 + (shift != 0)]:
                    touches.setdefault(each, []).append((read, iterations))
        self.columns = {
            place: Column(_hull([read.taken_rows for read, _ in some]), some)
            for place, some in sorted(touches.items())
        }
        # The reads that may give anything, and not 0, outside the tensor; `statements` adds more.
        self.inexact = [read for read in window.reads if len(read.taken) < len(read.offsets)]
        self.loads = sum(prod(map(len, column.rows)) for column in self.columns.values())

    def slot(self, offset: Expr) -> Expr:
        """Where in its row's registers the element at `offset` from the origin is."""
        if self._period == self._kept:
            return offset
        return floor_div(offset, self._period) * self._kept + mod(offset, self._period)

    def row_start(self, rows: Box, loops: Sequence[Loop]) -> Expr:
        """Where in the registers the row of each iteration of `loops` begins."""
        sides = zip(loops, rows, self.rows, strict=True)
        places = [loop.counter + own.start - whole.start for loop, own, whole in sides]
        return flatten(places, [as_expr(len(each)) for each in self.rows]) * self.pitch

    def has_row(self, rows: Box) -> Guard:
        """In which iterations of the far loops the registers hold the row."""
        sides = zip(self.window.far, rows, self.rows, strict=True)
        places = [(loop.counter + own.start - whole.start, whole) for loop, own, whole in sides]
        return guard(c for at, whole in places for c in within(at, as_expr(len(whole))))

    def shift_of(self, read: Read) -> Expr:
        first = self._first(self._at_rows(self.window.far, read.rows))
        return residue(first, self.width) if self.shift != 0 else ZERO

    def _first(self, values: Mapping[str, Expr]) -> Expr:
        """The address of a row's origin. Its shift is found anew, as the row may be a new one."""
        return substitute(self.window.start + self.origin, values)

    def _at_rows(self, loops: Sequence[Loop], rows: Box) -> dict[str, Expr]:
        """The far loops' counters, when `loops` run over `rows`."""
        sides = zip(self.window.far, loops, rows, strict=True)
        return {
            f.name: new.counter + side.start for f, new, side in sides if f != new or side.start
        }

    @property
    def reads_no_spare_lane(self) -> bool:
        """Whether the thread reads every element of each vector, up to the buffer's end."""
        pairs = zip(self.rows, self.window.far, strict=True)
        return all(len(rows) <= loop.extent.range[0] for rows, loop in pairs) and all(
            self._guard(column, self.window.far, lambda access: access, True).every
            for column in self.columns.values()
        )

    def _guard(
        self,
        column: Column,
        loops: Sequence[Loop],
        moved: Callable[[Access], Access],
        clipped: bool = False,
    ) -> Wanted:
        """With `clipped`, an element past the buffer's end counts as in range."""
        hull: dict[Expr, int] | None = None
        required: list[list[Bound | None]] = []
        for read, iterations in column.touches:
            sides = zip(column.rows, read.rows, strict=True)
            rows = tuple(range(whole.start - own.start, whole.stop) for whole, own in sides)
            open_ = tuple(each for each in read.access.conditions if each not in read.met)
            access = moved(read.access._replace(conditions=open_)).moved(self._at_rows(loops, rows))
            conditions = [each for each in access.conditions if not is_nonnegative(each)]
            bounds = [read.run.bound(each, iterations) for each in (*conditions, *access.needed)]
            own: dict[Expr, int] = {}
            for key, _, most in filter(None, bounds):
                own[key] = min(most, own.get(key, most))
            hull = own if hull is None else {k: max(hull[k], own[k]) for k in hull if k in own}
            tail = (access.buffer.size - 1 - access.at,) if clipped else ()
            pairs = zip(conditions, bounds, strict=False)
            required.append([b for c, b in pairs if not (tail and is_nonnegative(c, tail))])
        assert hull is not None
        in_range = [
            touch
            for touch, bounds in zip(column.touches, required, strict=True)
            if all(b and b.least >= min(hull.get(b.key, inf), -b.key.range[0]) for b in bounds)
        ]
        valid = {
            (row, read.start + read.run.offsets[k])
            for read, iterations in in_range
            for row in itertools.product(*read.taken_rows)
            for k in iterations
        }
        count = prod(map(len, column.rows))
        conditions = [key + most for key, most in hull.items()]
        if self.shift != 0:  # of the two vectors that it may belong to, all must be in range
            places = {(offset - self.origin) // self.width for offset in _offsets(column)}
            return Wanted(conditions, [], len(valid) == count * self.width * len(places), False)
        reads, some = [read for read, _ in in_range], len({row for row, _ in valid}) == count
        return Wanted(conditions, reads, some, len(valid) == count * self.width)

    def statements(
        self,
        target: Buffer,
        new_loop: Callable[[int], Loop],
        values: Mapping[str, Expr],
        conditions: tuple[Expr, ...] = (),
    ) -> list[Statement]:
        """Fill `target`, for these `values` of outer loops, where `conditions` hold."""
        window, source = self.window, self.window.buffer
        last_use = all(read.access.last_use for read in window.reads)

        def loops_over(rows: Box) -> list[Loop]:
            pairs = zip(window.far, map(len, rows), strict=True)
            return [far if far.extent == count else new_loop(count) for far, count in pairs]

        nests = {
            rows: loops_over(rows) for rows in dict.fromkeys(c.rows for c in self.columns.values())
        }
        guards = {
            place: self._guard(column, nests[column.rows], lambda access: access.moved(values))
            for place, column in self.columns.items()
        }

        for place, column in self.columns.items():
            self.inexact += [
                each for each, _ in column.touches if each not in guards[place].in_range
            ]

        def loads(near_end: bool, clipped: bool) -> list[Statement]:
            found: dict[Box, list[Statement]] = {rows: [] for rows in nests}
            for place, (rows, _) in self.columns.items():
                (wanted, _, some, every), at_rows = guards[place], self._at_rows(nests[rows], rows)
                first = self._first({**values, **at_rows})
                shift = residue(first, self.width) if self.shift != 0 else ZERO
                at = first - shift + place
                inside = () if some else within(at, source.size)[: 1 + near_end]
                if self.shift != 0 and not self._starts(place):
                    inside += (shift - 1,)
                to = self.row_start(rows, nests[rows]) + self.slot(as_expr(place))
                load = VectorLoad(target, to, source, at, clipped and not every, last_use)
                found[rows] += when(guard([*wanted, *conditions, *inside]), [load])
            return [each for rows, some in found.items() for each in over(nests[rows], some)]

        if all(every for *_, every in guards.values()) or residue(source.size, self.width) == 0:
            return loads(near_end=True, clipped=False)
        # The buffer ends inside a vector. One test spares nearly every tile the care of that.
        loops = nests.get(self.rows) or loops_over(self.rows)
        start = self._first({**values, **self._at_rows(loops, self.rows)})
        clear: Expr | None = source.size - self.span - start
        for loop in loops:
            clear = clear and loop.throughout(clear)
        if clear is None:
            return loads(near_end=True, clipped=True)
        return [If(Holds(guard([clear])), loads(False, False), loads(True, True))]

    def _starts(self, place: int) -> bool:
        """Whether some element lies in this vector when the shift is 0."""
        return any(
            0 <= offset - self.origin - place < self.width
            for offset in _offsets(self.columns[place])
        )


def _offsets(column: Column) -> list[int]:
    return [read.start + read.run.offsets[k] for read, some in column.touches for k in some]
