"""Loads and stores: as vectors under a Vectorize loop, and ahead of their Unroll loops."""

from __future__ import annotations

from fusec.ir.axes import ParallelType
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, Placed, apply, converted, over, position_in, when
from fusec.lower.kernel_ir import (
    Apply,
    Buffer,
    Declare,
    Holds,
    If,
    Let,
    Load,
    Space,
    Statement,
    Store,
    Value,
    Variable,
    VectorMove,
    VectorStore,
)
from fusec.lower.lanes import Pieces, in_pieces, split_by_lane
from fusec.lower.runs import Access, Run, as_loadable_run, as_run, vector_loads
from fusec.lower.stages import Loop
from fusec.symbolic import (
    ZERO,
    as_expr,
    exact_quotient,
    guard,
    product,
    within,
)

_UNPACKED_TILE = 32  # up to this many elements of a tile may stay in registers as floats


class Accesses:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.alignment: dict[str, int] = {}
        self._unpacked_in: dict[Buffer, object] = {}

    def _require_alignment(self, buffer: Buffer, width: int) -> None:
        wanted = width * buffer.dtype.size
        self.alignment[buffer.name] = max(wanted, self.alignment.get(buffer.name, 0))

    def load(self, access: Access, floor: int, repeated: bool) -> tuple[Placed, int]:
        """The element, and the depth at which memory is read, which is at least `floor`."""
        code, lane = self.code, self.code.lane
        in_global = access.buffer.space is Space.GLOBAL
        access = access._replace(last_use=in_global and not repeated and code.rereading)
        if lane and self._picks(access.at.names, code.depth):
            lane = None  # each lane has looked up its own position
        run = as_loadable_run(access, lane)
        if lane and access.steady and not run and (pieces := in_pieces(access.at, lane)):
            if lane.name not in pieces.first.names:
                return self._load_ends(access, lane, pieces, floor)
            if repeated and (grouped := self._load_groups(access, lane)):
                return grouped, code.depth
            if repeated:
                uniform, partial = split_by_lane(access.conditions, lane)
                inside = within(pieces.joined, access.buffer.size) if partial else ()
                value = Load(access.buffer, pieces.joined, uniform + inside)
                return Placed(value, code.depth, 1), code.depth
        names = access.at.names.union(*(each.names for each in guard(access.conditions)))
        own_depth = max([floor, *(code.index_depths.get(name, 0) for name in names)])
        tile, depth = self._tile(names, floor, in_global)
        stays_in_loop = any(
            frame.loop and frame.loop.kind is ParallelType.Serial
            for frame in code.frames[depth + 1 :]
        )
        # Shared memory is filled by this very kernel, so it cannot be read ahead.
        prefetched = in_global and code.frames[depth].prefetched and not self._picks(names, depth)
        if repeated and not (stays_in_loop or prefetched):
            # It comes from the cache, so loading early would only cost registers.
            tile = [lane] if run and lane else []
            depth = max([floor, *(code.index_depths.get(n, 0) for n in names - _names(tile))])
        if lane not in tile:
            run = None
        if not tile and not prefetched:
            return self._load_one(access, depth), depth

        key = access.buffer, access.at, guard(access.conditions), tuple(tile)
        held = code.frames[depth].buffers
        if key not in held:
            held[key] = self._fetch(access, tile, run is not None, depth, prefetched)
        if run and lane:
            return Placed(self._lane_of(held[key], tile, run, lane), code.depth), depth
        return Placed(Load(held[key], position_in(tile)), own_depth), depth

    def _load_one(self, access: Access, depth: int) -> Placed:
        """A row's own values are read first, so that they arrive while the row is reduced."""
        load, frame = (
            Load(access.buffer, access.at, guard(access.conditions)),
            self.code.frames[depth],
        )
        in_tile = frame.loop and frame.loop.kind is not ParallelType.Serial
        names = load.at.names.union(*(each.names for each in load.guard))
        if in_tile or not access.steady or self._picks(names, depth):
            return Placed(load, depth, 1)
        if load not in frame.values:
            variable = Variable(self.code.name(f"{load.buffer.name}.value"), load.dtype)
            frame.head.append(Let(variable, load))
            frame.values[load] = Placed(variable, depth)
        return frame.values[load]

    def _load_ends(
        self, access: Access, lane: Loop, pieces: Pieces, floor: int
    ) -> tuple[Placed, int]:
        """Lanes that read one of two elements, as a channel's weight is read near its end."""
        uniform, _ = split_by_lane(access.conditions, lane)
        ends = []
        for at in (pieces.first, pieces.last):
            one = access._replace(at=at, conditions=uniform + within(at, access.buffer.size))
            placed, _ = self.load(one, floor, repeated=True)
            ends.append(self.code.let(f"{access.buffer.name}.end", placed.value, placed.depth))
        before = self.code.usually(Holds((pieces.before,)), (pieces.before,))
        return Placed(apply("where", before, *ends), self.code.depth, 1), floor

    def _load_groups(self, access: Access, lane: Loop) -> Placed | None:
        """Lanes that cross rows may still be consecutive in pairs or fours."""
        code, lanes = self.code, lane.extent.constant or 1
        for size in (4, 2):
            outer = code.new_loop("group", as_expr(max(1, lanes // size)))
            inner = code.new_loop("lane", as_expr(size))
            grouped = access.moved(lane, outer.counter * size + inner.counter)
            run = as_loadable_run(grouped, inner)
            if (
                size < lanes
                and run
                and run.shift == 0
                and not self._picks(access.at.names, code.depth)
            ):
                first = exact_quotient(run.start, as_expr(size))
                if first is not None and (pieces := in_pieces(first, outer)):
                    grouped = grouped._replace(at=pieces.joined * size + inner.counter)
                held = self._fetch(grouped, [outer, inner], True, code.depth - 1, False)
                return Placed(Load(held, lane.counter), code.depth)
        return None

    def _picks(self, names: frozenset[str], depth: int) -> bool:
        """Whether an index that was read from memory is defined at `depth`."""
        loop = self.code.frames[depth].loop
        own = names - {loop.name} if loop else names
        return any(self.code.index_depths.get(name, -1) == depth for name in own)

    def _tile(self, names: frozenset[str], floor: int, early: bool) -> tuple[list[Loop], int]:
        """The unrolled loops that a load can leave, as far as it needs them, and its depth then."""
        frames, tile = self.code.frames, []
        depth = self.code.depth
        while depth > floor and not self._picks(names, depth):
            loop = frames[depth].loop
            assert loop
            if loop.name in names:
                if loop.kind is ParallelType.Serial or not (early or loop is self.code.lane):
                    break
                tile.append(loop)
            depth -= 1
        return tile[::-1], depth

    def _fetch(
        self, access: Access, tile: list[Loop], as_vectors: bool, depth: int, prefetched: bool
    ) -> Buffer:
        """Read a tile into registers; if `prefetched`, one iteration before it is used."""
        code, source = self.code, access.buffer
        run = as_loadable_run(access, tile[-1]) if as_vectors else None
        loops = tile[:-1] if run else tile
        count, width = (run.fetched, run.width) if run else (1, 0)
        size = product(loop.extent for loop in loops) * count
        start, zero = position_in(loops) * count, Constant(0, source.dtype)
        if run:
            self._require_alignment(source, run.width)

        def registers(role: str) -> Buffer:
            name = code.name(f"{source.name}.{role}")
            return Buffer(name, source.dtype, size, Space.REGISTER, width)

        def read(target: Buffer, each: Access) -> list[Statement]:
            if not run:
                value = Load(source, each.at, guard(each.conditions))
                return over(loops, [Store(target, start, value)])
            return vector_loads(each, tile, run, target)

        held = registers("tile" if loops else "vector" if run else "value")
        frame = code.frames[depth]
        if not prefetched or frame.loop is None or (run and frame.loop.name in run.shift.names):
            independent = not self._picks(access.at.names, depth)
            code.add_loads(
                Declare(held, zero if run else None), read(held, access), depth, independent
            )
            return held
        ahead = registers("next")
        first, following = (access.moved(frame.loop, at) for at in (ZERO, frame.loop.counter + 1))
        if not access.steady:  # past the loop's end lie elements that other threads write
            more = frame.loop.extent - 2 - frame.loop.counter
            following = following._replace(conditions=(*following.conditions, more))
        code.add(Declare(ahead, zero), *read(ahead, first), depth=depth - 1)
        copies: list[Statement] = [
            VectorMove(held, start + at, ahead, start + at, ZERO)
            if run
            else Store(held, start, Load(ahead, start))
            for at in range(0, count, width or 1)
        ]
        frame.head += [Declare(held), *over(loops, copies), *read(ahead, following)]
        return held

    def _lane_of(self, held: Buffer, tile: list[Loop], run: Run, lane: Loop) -> Value:
        """One lane of a fetched run, which is shifted into place only now that it is needed."""
        code = self.code
        start = position_in(tile[:-1]) * run.fetched
        again = self._unpacked_in.setdefault(held, code.frames[-1]) is not code.frames[-1]
        opaque = again and held.dtype.size < 4 and (held.size.constant or 0) > _UNPACKED_TILE
        if run.shift == 0 and not opaque:
            return Load(held, start + lane.counter)
        moved = code.frames[-1].buffers
        if held not in moved:
            name = code.name(held.name.rpartition(".")[0] + ".lanes")
            moved[held] = Buffer(name, held.dtype, as_expr(run.lanes), Space.REGISTER, run.width)
            code.frames[-1].before.append(Declare(moved[held]))
            for at in map(as_expr, range(0, run.lanes, run.width)):
                move = VectorMove(moved[held], at, held, start + at, run.shift, opaque)
                code.frames[-1].before.append(move)
        return Load(moved[held], lane.counter)

    def store(self, access: Access, value: Value, scattered: bool = False) -> None:
        code, lane, target = self.code, self.code.lane, access.buffer
        names = access.at.names.union(*(each.names for each in access.conditions))
        run = None if self._picks(names, code.depth) else as_run(access, lane)
        ends = [lane.throughout(each) for each in run.partial] if run and lane else []
        every_lane = [each for each in ends if each is not None]
        if not run or not lane or run.shift.range[0] > 0 or len(every_lane) < len(ends):
            store = Store(target, access.at, converted(value, target.dtype), None, scattered)
            code.add(*when(guard(access.conditions), [store]))
            return
        self._require_alignment(target, run.width)
        value = converted(value, target.dtype)
        narrowing = "cast" if target.dtype.is_float else "saturate"
        if isinstance(value, Apply) and value.function == narrowing:
            wide = value.operands[0]
            value = wide if wide.dtype is DType.FLOAT and target.dtype.size < 4 else value
        lanes, _ = code.allocate(f"{target.name}.lanes", value.dtype, lane.extent, depth=-2)
        code.add(Store(lanes, lane.counter, value))
        # A grid that walks the rows keeps its partial results and weights in L2 for longer.
        walking = code.rereading or any(frame.prefetched for frame in code.frames)
        last_use = walking and target.space is Space.GLOBAL
        stores: list[Statement] = [
            VectorStore(target, run.start + at, lanes, as_expr(at), run.width, scattered, last_use)
            for at in range(0, run.lanes, run.width)
        ]
        if whole := guard([*every_lane, -run.shift]):
            element: Value = Load(lanes, lane.counter)
            if lanes.dtype is not target.dtype:
                element = apply(narrowing, element, dtype=target.dtype)
            one = Store(target, access.at, element, None, scattered)
            stores = [If(Holds(whole), stores, over([lane], when(run.partial, [one])))]
        code.frames[-1].after += when(run.uniform, stores)


def _names(loops: list[Loop]) -> set[str]:
    return {loop.name for loop in loops}
