"""Loads: where each is made, which share a window, and how each read finds its element."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from fusec.ir.axes import ParallelType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, Frame, Placed, apply, over, position_in
from fusec.lower.kernel_ir import (
    Buffer,
    Declare,
    Holds,
    If,
    Let,
    Load,
    Space,
    Statement,
    Store,
    Variable,
    VectorMove,
)
from fusec.lower.lanes import Pieces, in_pieces, split_by_lane
from fusec.lower.runs import Access, Run, near_run
from fusec.lower.stages import Loop
from fusec.lower.windows import Layout, Read, Window
from fusec.symbolic import ZERO, Expr, as_expr, exact_quotient, guard, product, residue, within

_UNPACKED_TILE = 32  # up to this many elements of a tile may stay in registers as floats
_KEPT_TILE = 16  # elements of a cached tensor
_WINDOWS_TRIED = 16  # the latest, so that many reads of one buffer take linear time


class _Reader(NamedTuple):
    read: Read
    tile: list[Loop]
    value: Variable  # stands for its element until the window is laid out
    frame: Frame  # the innermost loop that it is in
    before: list[Statement]  # the place just before its run
    position: int  # of that place: of two in one frame, the lesser comes first


class _Ahead(NamedTuple):
    """Where a window is read one iteration of `loop` before it is used."""

    loop: Loop
    before_loop: list[Statement]
    head: list[Statement]
    descending: bool


class _Fetch(NamedTuple):
    window: Window
    readers: list[_Reader]
    picks: frozenset[str]  # the indices from memory that are known where it is loaded
    place: list[Statement]
    ahead: _Ahead | None


_Fill = Callable[[Buffer, Mapping[str, Expr], tuple[Expr, ...]], list[Statement]]


class Loads:
    def __init__(self, code: Code, require_alignment: Callable[[Buffer, int], None]) -> None:
        self.code, self.require_alignment = code, require_alignment
        self._fetches: dict[Hashable, list[_Fetch]] = {}
        self._in_order: list[_Fetch] = []
        code.finishers.append(self._finish)

    def load(self, access: Access, floor: int, repeated: bool) -> Placed:
        """The element. Memory is read no further out than the depth `floor`."""
        code, lane = self.code, self.code.lane
        in_global = access.buffer.space is Space.GLOBAL
        if access.steady and not access.at.names.isdisjoint(code.same_picks):
            access = access.moved(code.same_picks)
        access = access._replace(last_use=in_global and not repeated and code.rereading)
        if any(each.range[1] < 0 for each in code.needed) and in_global:
            return Placed(Constant(0, access.buffer.dtype), 0)
        if lane and access.steady and not code.picks(access.at.names, code.depth):
            pieces = None if near_run(access, [lane]).loops else in_pieces(access.at, lane)
            if pieces and lane.name not in pieces.first.names:
                return self._load_ends(access, lane, pieces, floor)
            if pieces and repeated:
                return self._load_across_rows(access, lane, pieces)
        names = access.at.names.union(*(each.names for each in guard(access.conditions)))
        tile, depth = self._tile(names, floor)
        stays_in_loop = code.tile_depth > depth
        # Shared memory is filled by this very kernel, so it cannot be read ahead.
        prefetched = in_global and code.frames[depth].prefetched and not code.picks(names, depth)
        if not in_global or (repeated and not (stays_in_loop or prefetched)):
            # It comes from the cache, so loading early would only cost registers.
            kept = in_global and tile and self._is_kept(tile, depth)
            while tile and not (kept or self._is_short_run(access, tile)):
                tile = tile[1:]
            depth = max(floor, code.depth_of_names(names - {loop.name for loop in tile}))
        # What is needed may not hold up the load, nor keep it from leaving its loops.
        inner = {loop.name for loop in tile}
        needed = [
            each
            for each in (code.needed if in_global else ())
            if code.depth_of_names(each.names - inner) <= depth
            and not (prefetched and code.picks(each.names, depth))
        ]
        access = access._replace(needed=tuple(needed))
        if not tile and not prefetched:
            return self._load_one(access, depth)
        own_depth = max(floor, code.depth_of_names(names))
        return Placed(self._read(access, tile, depth, prefetched), own_depth)

    def _is_short_run(self, access: Access, tile: list[Loop]) -> bool:
        """Whether vectors can hold the tile, and would be used up soon."""
        code = self.code
        inside = [frame.loop for frame in code.frames[code.index_depths[tile[0].name] :]]
        count = product(loop.extent for loop in inside if loop).range[1]
        is_short = len(tile) == len(inside) == 1 or count <= _UNPACKED_TILE
        return code.vectorized and is_short and list(near_run(access, tile).loops) == tile

    def _is_kept(self, tile: list[Loop], depth: int) -> bool:
        """Whether the tile is small, and a loop around it repeats it. The compiler would not
        merge the copies of a load that has a guard.
        """
        is_repeated = self.code.index_depths[tile[0].name] > max(depth, self.code.tile_depth) + 1
        is_small = product(loop.extent for loop in tile).range[1] <= _KEPT_TILE
        return self.code.vectorized and is_repeated and is_small

    def _load_one(self, access: Access, depth: int) -> Placed:
        """A row's own values are read first, so that they arrive while the row is reduced."""
        code, frame = self.code, self.code.frames[depth]
        load = Load(access.buffer, access.at, guard(access.conditions + access.needed))
        in_tile = frame.loop and frame.loop.kind is not ParallelType.Serial
        names = load.at.names.union(*(each.names for each in load.guard))
        if in_tile or not access.steady or code.picks(names, depth):
            return Placed(load, depth, 1)
        if load not in frame.values:
            variable = Variable(code.name(f"{load.buffer.name}.value"), load.dtype)
            frame.head.append(Let(variable, load))
            frame.values[load] = Placed(variable, depth)
        return frame.values[load]

    def _load_ends(self, access: Access, lane: Loop, pieces: Pieces, floor: int) -> Placed:
        """Lanes that read one of two elements, as a channel's weight is read near its end."""
        uniform, _ = split_by_lane(access.conditions, lane)
        ends = []
        for at in (pieces.first, pieces.last):
            one = access._replace(at=at, conditions=uniform + within(at, access.buffer.size))
            placed = self.load(one, floor, repeated=True)
            ends.append(self.code.let(f"{access.buffer.name}.end", placed.value, placed.depth))
        before = self.code.usually(Holds((pieces.before,)), (pieces.before,))
        return Placed(apply("where", before, *ends), self.code.depth, 1)

    def _load_across_rows(self, access: Access, lane: Loop, pieces: Pieces) -> Placed:
        """Lanes that cross rows may still be consecutive in pairs or fours."""
        code, lanes, source = self.code, lane.extent.constant or 1, access.buffer
        for size in (each for each in (4, 2) if each < lanes and each * source.dtype.bits >= 16):
            outer = code.new_loop("group", as_expr(lanes // size))
            inner = code.new_loop("lane", as_expr(size))
            grouped = access.moved({lane.name: outer.counter * size + inner.counter})
            start = grouped.at - inner.counter
            if inner.name in start.names or residue(start, size) != 0:
                continue
            first = exact_quotient(start, as_expr(size))
            if first is not None and (parts := in_pieces(first, outer)):
                grouped = grouped._replace(at=parts.joined * size + inner.counter)
            width = min(size, source.dtype.elements_in(16))
            layout = Layout(Window(grouped, Run((inner,), inner.counter), [outer]), width, 0, ZERO)
            held = self._registers(source, "groups", lane.extent, width)
            loads = layout.statements(held, self._row_loop, {})
            code.add(Declare(held, Constant(0, held.dtype)), *loads, depth=-2)
            self.require_alignment(source, width)
            return Placed(Load(held, lane.counter), code.depth)
        uniform, partial = split_by_lane(access.conditions, lane)
        inside = within(pieces.joined, source.size) if partial else ()
        return Placed(Load(source, pieces.joined, uniform + inside), code.depth, 1)

    def _tile(self, names: frozenset[str], floor: int) -> tuple[list[Loop], int]:
        """The unrolled loops that a load can leave, as far as it needs them, and its depth then."""
        tile, depth = [], self.code.depth
        while depth > floor and not self.code.picks(names, depth):
            loop = self.code.frames[depth].loop
            assert loop
            if loop.name in names:
                if loop.kind is ParallelType.Serial:
                    break
                tile.append(loop)
            depth -= 1
        return tile[::-1], depth

    def _read(self, access: Access, tile: list[Loop], depth: int, prefetched: bool) -> Variable:
        """Add a read to a window at `depth`; see Note [Windows]."""
        code, run = self.code, near_run(access, tile)
        far = [loop for loop in tile if loop not in run.loops]
        start = access.at - run.offset
        moving = tuple(term for term in start.terms if any(atom.varies for atom in term[0]))
        # An index from memory that is out of range must give 0, so only equal ones may share.
        exact = frozenset(each for each in access.conditions if code.picked(each.names))
        key = code.frames[depth], access.buffer, moving, exact, *far
        fetches = self._fetches.setdefault(key, [])
        for fetch in fetches[-_WINDOWS_TRIED:]:
            known = [each for each in access.needed if code.picked(each.names) <= fetch.picks]
            if read := fetch.window.join(access._replace(needed=tuple(known)), run):
                break
        else:
            fetch = self._new_fetch(Window(access, run, far), depth, prefetched)
            fetches.append(fetch)
            self._in_order.append(fetch)
            read = fetch.window.reads[0]
        # A run is moved into place only when it is needed, after all the loads that it waits for.
        outside = max([depth, *(code.index_depths[loop.name] for loop in far)])
        inside = any(code.index_depths[loop.name] > outside for loop in run.loops)
        before = code.place(
            code.frames[outside + 1].before if inside else code.frames[outside].body
        )
        value, position = Variable(code.name("<read>"), access.buffer.dtype), 2 * outside + inside
        fetch.readers.append(_Reader(read, tile, value, code.frames[-1], before, position))
        return value

    def _new_fetch(self, window: Window, depth: int, prefetched: bool) -> _Fetch:
        code, frame, access = self.code, self.code.frames[depth], window.reads[0].access
        names = access.names.union(*(each.names for each in access.needed))
        ahead = None
        frame.streams |= access.buffer.space is Space.GLOBAL
        if prefetched and frame.loop:
            ahead = _Ahead(
                frame.loop,
                code.place(code.frames[depth - 1].body),
                code.place(frame.head),
                frame.descending,
            )
        # Loads that follow each other share a place, and so one test for the end of a buffer.
        together = access.buffer.space is Space.GLOBAL and depth < code.depth
        if frame.loads is None or not together or not access.steady or code.picks(names, depth):
            place = code.place(frame.body)
            frame.loads = place if together else None
        else:
            place = frame.loads
        return _Fetch(window, [], code.picked(names), place, ahead)

    def _registers(self, source: Buffer, role: str, size: Expr, width: int = 0) -> Buffer:
        name = self.code.name(f"{source.name}.{role}")
        return Buffer(name, source.dtype, size, Space.REGISTER, width)

    def _row_loop(self, count: int) -> Loop:
        return self.code.new_loop("row", as_expr(count))

    def _finish(self) -> None:
        for fetch in self._in_order:
            if layout := fetch.window.layout(self.code.vectorized):
                self._fetch_vectors(fetch, layout)
            else:
                self._fetch_elements(fetch)

    def _fetch_elements(self, fetch: _Fetch) -> None:
        tiles: dict[Hashable, list[_Reader]] = {}
        for reader in fetch.readers:
            access = reader.read.access
            tiles.setdefault((access.at, guard(access.conditions), *reader.tile), []).append(reader)
        for readers in tiles.values():
            access, tile = readers[0].read.access, readers[0].tile
            needed = [c for c in access.needed if all(c in r.read.access.needed for r in readers)]
            self._fetch_tile(fetch, access._replace(needed=tuple(needed)), tile, readers)

    def _fetch_tile(
        self, fetch: _Fetch, access: Access, tile: list[Loop], readers: list[_Reader]
    ) -> None:
        def fill(
            target: Buffer, values: Mapping[str, Expr], conditions: tuple[Expr, ...]
        ) -> list[Statement]:
            each = access.moved(values)
            load = Load(each.buffer, each.at, guard(each.conditions + conditions + each.needed))
            return over(tile, [Store(target, position_in(tile), load)])

        size = product(loop.extent for loop in tile)
        held = self._registers(access.buffer, "tile" if tile else "value", size)
        self._fill(fetch, fetch.ahead, held, fill)
        for reader in readers:
            self.code.resolved[reader.value] = Load(held, position_in(tile))
            self.code.zeroed.add(reader.value)

    def _fetch_vectors(self, fetch: _Fetch, layout: Layout) -> None:
        window, width = fetch.window, layout.width
        role = "tile" if layout.size > width else "vector"
        held = self._registers(window.buffer, role, as_expr(layout.size), width)
        self.require_alignment(window.buffer, width)

        def fill(
            target: Buffer, values: Mapping[str, Expr], conditions: tuple[Expr, ...]
        ) -> list[Statement]:
            return layout.statements(target, self._row_loop, values, conditions)

        ahead = fetch.ahead
        self._fill(
            fetch, None if ahead and ahead.loop.name in layout.shift.names else ahead, held, fill
        )
        moved: dict[Hashable, tuple[Buffer, int]] = {}
        # Values that the last pass keeps take over the registers of the unpacked tile.
        last = fetch.readers[-1].frame
        stays_packed = held.dtype.size < 4 and layout.size > max(_UNPACKED_TILE, last.kept)
        if held.dtype.size < 4 and not stays_packed and layout.size > _UNPACKED_TILE:
            last.kept -= layout.size
        for read, _, value, frame, before, position in fetch.readers:
            row, at = layout.row_start(read.rows, window.far), read.start - layout.origin
            opaque = stays_packed and frame is not fetch.readers[0].frame
            has_row = layout.has_row(read.rows) if read.taken_rows != read.rows else ()
            if read not in layout.inexact and not fetch.ahead:  # or it may be the last tile's
                self.code.zeroed.add(value)
            if layout.shift == 0 and (has_row or not opaque):
                slot = row + layout.slot(read.run.offset + at)
                self.code.resolved[value] = Load(held, slot, has_row)
                continue
            places = sorted({(at + each) // width * width for each in read.run.offsets})
            if (key := (frame, row, *places)) not in moved or position < moved[key][1]:
                size, shift = as_expr(places[-1] + width - places[0]), layout.shift_of(read)
                lanes = self._registers(window.buffer, "lanes", size, width)
                moved[key] = lanes, position
                before.append(Declare(lanes))
                before += [
                    VectorMove(lanes, k - places[0], held, row + layout.slot(k), shift, opaque)
                    for k in map(as_expr, places)
                ]
            self.code.resolved[value] = Load(moved[key][0], read.run.offset + at - places[0])

    def _fill(self, fetch: _Fetch, ahead: _Ahead | None, held: Buffer, fill: _Fill) -> None:
        zero = Constant(0, held.dtype)
        if ahead is None:
            _add_loads(
                fetch.place, Declare(held, zero if held.packed else None), fill(held, {}, ())
            )
            return
        loop, early = (
            ahead.loop,
            self._registers(fetch.window.buffer, "next", held.size, held.packed),
        )
        first, after = (loop.extent - 1, -1) if ahead.descending else (ZERO, 1)
        ahead.before_loop.extend([Declare(early, zero), *fill(early, {loop.name: first}, ())])
        step = held.packed or 1
        each = self.code.new_loop("part", as_expr((held.size.constant or 1) // step))
        loops = [each] if each.extent != 1 else []
        at = position_in(loops) * step
        copy = (
            VectorMove(held, at, early, at, ZERO)
            if held.packed
            else Store(held, at, Load(early, at))
        )
        # Past the loop's end lie elements that other threads may write.
        more = (loop.counter - 1 if ahead.descending else loop.extent - 2 - loop.counter,)
        is_harmless = fetch.window.reads[0].access.steady and not ahead.descending
        following = fill(early, {loop.name: loop.counter + after}, () if is_harmless else more)
        ahead.head.extend([Declare(held), *over(loops, [copy]), *following])


def _add_loads(place: list[Statement], declare: Declare, loads: list[Statement]) -> None:
    """Those that branch for the end of their buffer share one branch, since each branch keeps
    the loads behind it from being issued with those before it.
    """
    earlier = [k for k, each in enumerate(place) if isinstance(each, If) and each.otherwise]
    if not (earlier and loads and isinstance(second := loads[0], If) and second.otherwise):
        place += [declare, *loads]
        return
    first = place[earlier[0]]
    assert isinstance(first, If) and isinstance(first.condition, Holds)
    assert isinstance(second.condition, Holds)
    both = Holds(guard(first.condition.guard + second.condition.guard))
    branch = If(both, first.body + second.body, [*first.otherwise, *second.otherwise])
    place[earlier[0] : earlier[0] + 1] = [declare, branch]
