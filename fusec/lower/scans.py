"""Scans whose axis is cut into loops, threads and the blocks of a cluster.

Note [A scan is a loop with the right start]. A thread runs through its own elements in order, from
the state of all that come before them. Where other threads hold some of those, it first totals
its own, and the threads turn their totals into starts. That is done for a whole tile of unrolled
loops at once. A serial loop carries the state from one tile to the next; one that lies within a
cut among threads or blocks therefore runs twice. The order of merges depends only on the launch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from fusec.errors import Refusal
from fusec.ir.axes import Axis, find_path, flatten
from fusec.ir.ops import Constant, Reduce, Scan, identity
from fusec.lower.code import Code, apply, position_in
from fusec.lower.exchanges import (
    BOARD_BYTES,
    Board,
    Digit,
    Regrouping,
    digits,
    doubling,
    from_partner,
    has_bit,
    narrowed,
    number,
)
from fusec.lower.grid_scans import PieceScan, ScanStarts
from fusec.lower.kernel_ir import Value
from fusec.lower.lanes import lane_condition
from fusec.lower.reducers import Formulas, State
from fusec.lower.stages import Loop, Stage
from fusec.symbolic import ZERO, as_expr, ceil_div, floor_div, mod, product

_SHORT_BOARDS = 4, 5, 6, 7, 3  # their lengths, the best first
OpenLoops = Callable[[Sequence[Loop]], AbstractContextManager[None]]
Level = Loop | list[Digit]  # a loop, threads that a shuffle reaches, or those of one board


class Scanner:
    """Emits the statements of one scan; see Note [A scan is a loop with the right start]."""

    def __init__(
        self,
        code: Code,
        stage: Stage,
        op: Scan | Reduce,
        open_loops: OpenLoops,
        operands: Callable[[], list[Value]],
    ) -> None:
        """`operands` emits those of the element that the open loops are at."""
        self.code, self.stage, self.op = code, stage, op
        self.open_loops, self.operands = open_loops, operands
        self.identity = identity(op.reducer, [stage.tensor.dtype.math] * len(op.row.parts))
        self.running: State | None = None  # the state before the open loops' iteration
        self.reverse = op.direction < 0
        if isinstance(op, Scan):
            _require_order(stage, stage.tensor.logical[op.axis])

    def start_tile(self, number: int) -> None:
        """At the depth of one of the stage's `tiles`: find the state before each thread's part."""
        self.running = self._starts(number, self._carry())

    def results(self) -> Sequence[Value]:
        """Within all loops: add the element, and give what is to be stored for it."""
        code, op = self.code, self.op
        running = self.running or self._states("carry", self._kept(self.stage.prefix), True)
        given = self.operands()
        before = running.saved(code) if isinstance(op, ScanStarts) else []
        running.absorb(code, self._element(given))
        state: Sequence[Value] = running.values
        if isinstance(op, PieceScan):
            assert op.row.combine
            state = op.row.combine(Formulas(code), given[op.starts[0] :], state)
        return before or [op.row.finish(Formulas(code), state)]

    def _element(self, operands: list[Value]) -> list[Value]:
        """As a state. An idle iteration gives the identity."""
        op, dtype = self.op, self.identity[0].dtype
        given = operands[: op.starts[0]] if isinstance(op, PieceScan) else operands
        if len(given) < len(op.row.parts):
            given = [*given, *(Constant(each, dtype) for each in op.row.element or ())]
        if (valid := lane_condition(self.code, self.stage.conditions)) is not None:
            given = [
                apply("where", valid, *each) for each in zip(given, self.identity, strict=True)
            ]
        return [self.code.let("element", each) for each in given] if given[1:] else given

    def total(self, state: State) -> None:
        """At the stage's `tile_start`: add all elements within to `state`."""
        self._add_up(0, self.stage.tile_start, state)

    def _carry(self) -> State | None:
        stage = self.stage
        if self.running is None and stage.prefix < stage.tile_start:
            return self._states("carry", self._kept(stage.prefix), True)
        return self.running

    def _kept(self, depth: int) -> list[Loop]:
        return [loop for loop in self.stage.nest[depth:] if not self.stage.direction(loop)]

    def _states(self, role: str, loops: Sequence[Loop], outermost: bool = False) -> State:
        """One for each iteration of `loops`, each at first the identity."""
        code, size = self.code, product(loop.extent for loop in loops)
        name, depth = f"{self.stage.tensor.name}.{role}", self.stage.prefix if outermost else -1
        made = (code.allocate(name, each.dtype, size, depth, each) for each in self.identity)
        slots = [(buffer, at + position_in(loops)) for buffer, at in made]
        return State(self.op.row, slots)

    def _add_up(self, number: int, depth: int, state: State) -> None:
        """Add to `state` all that lies within `depth`, where the tile `number` comes next."""
        tiles, nest = self.stage.tiles, self.stage.nest
        if number < len(tiles):
            with self.open_loops(nest[depth : tiles[number].depth]):
                self._starts(number, state, wanted=False)
        else:
            with self.open_loops(nest[depth:]):
                state.absorb(self.code, self._element(self.operands()))

    def _starts(self, number: int, carry: State | None, wanted: bool = True) -> State:
        """Total a tile, give the states before its parts, and move `carry` past it."""
        code, tile = self.code, self.stage.tiles[number]
        levels, kept = self._levels(tile.axes), self._kept(tile.depth)
        loops = every = [*kept, *(level for level in levels if isinstance(level, Loop))]
        totals = self._states("totals", loops)
        self._add_up(number + 1, tile.depth, totals)
        regrouping, levels = _regrouped(code, totals, loops, levels)
        befores: list[State] = []
        alike: list[Digit] = []
        for place, level in reversed(list(enumerate(levels))):
            is_needed = carry is not None or place > 0
            if isinstance(level, Loop):
                befores.append(totals)
                totals, loops = self._along_loop(totals, loops), loops[:-1]
                continue
            before = self._states("before", loops) if wanted else None
            befores += [before] if before else []
            if level[0].stride:
                with code.loops(loops):
                    _within_warp(code, level[0], totals, before, self.reverse)
            else:
                outer = [d for each in levels[:place] if isinstance(each, list) for d in each]
                board = Board(code, [totals], loops, level, alike, outer)
                _across_board(board, before, is_needed, self.reverse)
            alike[:0] = level
        if wanted:
            with code.loops(every):
                for earlier in [*befores[1:], *([carry] if carry else [])]:
                    befores[0].follow(code, earlier.values)
            if regrouping:
                regrouping.backward(befores[0])
        if carry:
            with code.loops(kept):
                carry.absorb(code, totals.values)
        return befores[0] if wanted else totals

    def _levels(self, axes: Sequence[Axis]) -> list[Level]:
        stage = self.stage
        levels: list[Level] = []
        for axis in axes:
            if axis in stage.loops:
                levels.append(stage.loops[axis])
                continue
            for digit in digits(stage.launch, stage.tensor.parallel_type(axis)):
                last = levels[-1] if levels and isinstance(levels[-1], list) else []
                if last and all(each.kind.is_thread and not each.stride for each in (*last, digit)):
                    last.append(digit)
                else:
                    levels.append([digit])
        return [*levels[:-1], *_in_two(levels[-1])]

    def _along_loop(self, parts: State, loops: list[Loop]) -> State:
        """Turn each of `parts` into the state before it in the last loop, and give their totals."""
        code, totals = self.code, self._states("totals", loops[:-1])
        with code.loops(loops[:-1]), code.loop(loops[-1], descending=self.reverse):
            part = parts.saved(code)
            parts.assign(code, totals.values)
            totals.absorb(code, part)
        return totals


def _regrouped(
    code: Code, totals: State, loops: list[Loop], levels: list[Level]
) -> tuple[Regrouping | None, list[Level]]:
    """A loop around the warps of a block would exchange in each iteration, so move it inside."""
    place = max((k for k, level in enumerate(levels) if isinstance(level, Loop)), default=-1)
    threads = [digit for level in levels[place + 1 :] if isinstance(level, list) for digit in level]
    are_warps = threads[-1].stride and not threads[0].stride
    if place < 0 or not are_warps or any(digit.kind.is_block for digit in threads):
        return None, levels
    size = code.launch.threads * product(loop.extent for loop in loops)
    if size.range[1] * sum(part.dtype.size for part, _ in totals.slots) > BOARD_BYTES:
        return None, levels
    regrouping = Regrouping(code, totals, loops, threads)
    regrouping.forward(totals)
    return regrouping, [*levels[:place], *levels[place + 1 :], levels[place]]


def _in_two(level: Level) -> list[Level]:
    """Where no shuffle shares the reading of a long board, two short ones are read sooner."""
    if isinstance(level, Loop) or level[-1].stride or level[-1].kind.is_block:
        return [level]
    *higher, digit = level
    low = next((length for length in _SHORT_BOARDS if digit.width % length == 0), 0)
    if not low or (number(level)[1].constant or 0) < 4 * low:
        return [level]
    high = Digit(floor_div(digit.at, low), floor_div(digit.extent, low), digit.kind)
    return [[*higher, high], [Digit(mod(digit.at, low), as_expr(low), digit.kind)]]


def _within_warp(
    code: Code, digit: Digit, total: State, before: State | None, reverse: bool = False
) -> None:
    """Make `total` that of all threads along a digit, and add the earlier ones' to `before`."""
    with doubling(code, digit) as bit:
        other = [code.let("other", from_partner(each, digit, bit)) for each in total.values]
        is_later = has_bit(digit.at, bit)
        is_later = apply("not", is_later) if reverse else is_later
        if before:
            with code.guarded(is_later):
                before.follow(code, other)
        if total.row.commutes:
            total.absorb(code, other)
            return
        pairs = list(zip(total.saved(code), other, strict=True))
        total.assign(code, [apply("where", is_later, theirs, own) for own, theirs in pairs])
        total.absorb(code, [code.let("later", apply("where", is_later, *pair)) for pair in pairs])


def _across_board(board: Board, before: State | None, needs_total: bool, reverse: bool) -> None:
    """The same for the threads or blocks of a board. Neighbours in a warp share the reading."""
    code, (total,) = board.code, board.states
    board.publish()
    near = narrowed([digit for digit in board.alike if digit.stride], board.parts)
    reader, readers = number(near)
    each = code.new_loop("part", ceil_div(board.parts, readers))
    turn = reader * each.extent + each.counter
    part = board.parts - 1 - turn if reverse else turn
    is_earlier = (part - board.part if reverse else board.part - part) - 1
    sums = [*([before] if before else []), *([total] if needs_total else [])]
    with code.loops(board.loops):
        total.assign(code, total.identity)
        with code.loop(each), code.guarded(lane_condition(code, (board.parts - 1 - turn,))):
            values = [code.let("part", value) for _, some in board.read(part) for value in some]
            for state in sums:
                with code.guarded(lane_condition(code, (is_earlier,) if state is before else ())):
                    state.absorb(code, values)
        for digit in reversed(near):
            for state in sums:
                _within_warp(code, digit, state, None)


def _require_order(stage: Stage, scanned: Axis) -> None:
    """Refuse loops that do not count up the logical axis `scanned`."""
    tensor, name = stage.tensor, stage.tensor.name
    # Not through `follow`, whose shortcuts drop the loops that only add idle iterations.
    found = {each: stage.indices[each] for each in tensor.loop}
    for transform, forward in find_path(tensor.transforms, found, [scanned]):
        sources, targets = transform.ends(forward)
        given = [found.get(each, ZERO) for each in sources]
        found.update(zip(targets, transform.cross(forward, given, ()), strict=True))
    pieces = [tensor.loop[stage.op.places[0]]] if isinstance(stage.op, PieceScan) else []
    along = [*pieces, *stage.carried]
    position = flatten([found[axis] for axis in along], [axis.extent for axis in along])
    indices = (stage.indices[scanned], found.get(scanned, ZERO))
    counters = {each.name for axis in along for each in found[axis].symbols if each.varies}
    nested = [stage.nest.index(stage.loops[a]) for a in stage.carried if a in stage.loops]
    on_grid = any(
        tensor.parallel_type(a).is_block and a is not tensor.cluster for a in stage.carried
    )
    counts_up = any(counters.isdisjoint((index - position).names) for index in indices)
    if counts_up and nested == sorted(nested) and not on_grid:
        return
    raise Refusal(
        f"the loops over the scanned axis of {name} must run in order: cut it by splits alone, "
        "keep an outer part outside an inner one, and give only the outermost to blocks that "
        "are no cluster",
        stage.fusion.blame(name),
    )
