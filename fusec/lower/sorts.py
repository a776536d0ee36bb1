"""The statements of a sort's passes; see Note [A sort is scheduled like a reduction].

A tile is sorted by a bitonic network. Each thread holds consecutive keys of a run, so most
comparisons are between its own registers. Two sorted runs become one when each key meets its
mirror image, and then the key at half, a quarter, ... of a run's distance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fusec.ir.axes import ParallelType
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply, position_in, shuffled, when
from fusec.lower.exchanges import Digit, digits, has_bit, number, shifted
from fusec.lower.kernel_ir import (
    Barrier,
    Buffer,
    Holds,
    IndexValue,
    LetIndex,
    Load,
    Store,
    Value,
)
from fusec.lower.lanes import lane_condition
from fusec.lower.launch import THREAD_TYPES
from fusec.lower.runs import Access
from fusec.lower.sort_passes import KEYS_PER_BARRIER, MergeRuns, SortRuns
from fusec.lower.stages import Loop, Stage
from fusec.symbolic import (
    ONE,
    ZERO,
    Expr,
    Facts,
    as_expr,
    floor_div,
    guard,
    maximum,
    minimum,
    mod,
    product,
    symbol,
)
from fusec.target import VECTOR_BYTES, power_of_two_above

BOOL, INT = DType.BOOL, DType.INT
Key = Sequence[Value]  # its words, the highest first


class Keys(NamedTuple):
    """An array of keys."""

    words: list[Buffer]
    start: Expr

    def __add__(self, offset: Expr) -> Keys:  # type: ignore[override]
        return self._replace(start=self.start + offset)

    def at(self, index: Expr, conditions: Facts = ()) -> Key:
        return [Load(word, self.start + index, guard(conditions)) for word in self.words]

    def stores(self, index: Expr, key: Key) -> list[Store]:
        return [
            Store(w, self.start + index, value) for w, value in zip(self.words, key, strict=True)
        ]


def _filler(dtypes: Sequence[DType]) -> list[Constant]:
    """Greater than any element's key, and such that adding 1 does not wrap."""
    return [
        Constant(each.limits[1] - 1 * (k + 1 == len(dtypes)), each) for k, each in enumerate(dtypes)
    ]


def _less(a: Key, b: Key) -> Value:
    less = apply("lt", a[0], b[0], dtype=BOOL)
    if len(a) == 1:
        return less
    return apply("where", apply("eq", a[0], b[0], dtype=BOOL), _less(a[1:], b[1:]), less)


def _either(test: Value, a: Key, b: Key) -> Key:
    return [apply("where", test, *pair) for pair in zip(a, b, strict=True)]


def _ordered(code: Code, a: Key, b: Key) -> tuple[Key, Key]:
    a, b = ([code.let("key", word) for word in key] for key in (a, b))
    if len(a) == 1 and a[0].dtype.size == 4:  # each of these is one instruction
        return [apply("min", a[0], b[0])], [apply("max", a[0], b[0])]
    # Given a second choice, the compiler would make a maximum of it, and compare again.
    least = [code.let("least", each) for each in _either(code.let("is_less", _less(a, b)), a, b)]
    both = (apply("bitwise_xor", *pair) for pair in zip(a, b, strict=True))
    return least, [apply("bitwise_xor", *pair) for pair in zip(both, least, strict=True)]


@contextmanager
def _unrolled(code: Code, name: str, count: int, kind: str = "Unroll") -> Iterator[Expr]:
    loop = code.new_loop(name, as_expr(count))._replace(kind=ParallelType[kind])
    with code.loops([loop] * (count > 1)):
        yield loop.counter if count > 1 else ZERO


def _log2(count: int) -> int:
    return count.bit_length() - 1


class Sorter:
    """Sorts the tiles of one stage, and keeps the run of their least keys."""

    def __init__(self, code: Code, stage: Stage, op: SortRuns) -> None:
        self.code, self.stage, tensor = code, stage, stage.tensor
        self.types = [stage.fusion[name].dtype for name in op.results]
        self.tile = [stage.loops[tensor.loop[place]] for place in op.registers]
        self.held = power_of_two_above(product(loop.extent for loop in self.tile).constant or 1)
        length = tensor.logical[-1].extent.constant or 1
        self.each = min(length, self.held)  # the keys of a run that one thread holds
        self.spans = length // self.each  # the threads that hold a run
        self.thread, self.threads, self.near = ZERO, 1, Digit(ZERO, ONE, ParallelType.TIDx)
        self.kind: ParallelType | None = None
        if op.threads is not None:
            axis = tensor.loop[op.threads]
            self.kind = tensor.parallel_type(axis)
            self.thread, self.threads = code.launch.index(self.kind), axis.extent.constant or 1
            self.near = next((d for d in digits(code.launch, self.kind) if d.stride), self.near)
        self.scratch: Keys | None = None
        self.best: Keys | None = None

    def _allocate(self, role: str, count: int, loops: Sequence[Loop], depth: int = -1) -> Keys:
        size, name = product(loop.extent for loop in loops) * count, self.stage.tensor.name
        made = [
            self.code.allocate(f"{name}.{role}", fill.dtype, size, depth, fill)
            for fill in _filler(self.types)
        ]
        return Keys([buffer for buffer, _ in made], ZERO) + position_in(loops) * count

    def add_tile(self, element: Callable[[], Key]) -> None:
        """At the stage's `tile_start`."""
        code, stage = self.code, self.stage
        inner = stage.nest[stage.tile_start :]
        kept = [loop for loop in inner if loop in stage.kept_nest]
        keys = self._allocate("tile", self.held, kept)
        with code.loops(inner):
            key = element()
            if (valid := lane_condition(code, stage.conditions)) is not None:
                key = _either(valid, key, _filler(self.types))
            code.add(*keys.stores(position_in(self.tile), key))
        is_alone = self.held == self.each and stage.prefix >= stage.tile_start
        depth = min(stage.prefix, stage.tile_start)
        outer = [loop for loop in stage.nest[depth:] if loop in stage.kept_nest]
        self.best = keys if is_alone else self._allocate("best", self.each, outer, depth)
        with code.loops(kept), _unrolled(code, "run", self.held // self.each) as run:
            self._sort(keys + run * self.each)
            if not is_alone:
                self._keep_least(
                    self.best, keys + run * self.each, as_expr(_log2(self.spans)), False
                )

    def finish(self, write: Callable[[Key, Expr, Facts], None]) -> None:
        """Within the kept loops: merge the threads' runs, and write each key with its rank."""
        code, best = self.code, self.best
        assert best
        for bit, is_far in self._bits(_log2(self.spans), _log2(self.threads)):
            self._keep_least(best, best, bit, is_far, beyond=True)
        lanes = min(self.each, VECTOR_BYTES // self.types[0].size)
        with (
            _unrolled(code, "vector", self.each // lanes) as vector,
            _unrolled(code, "lane", lanes, "Vectorize") as lane,
        ):
            at = vector * lanes + lane
            write(best.at(at), self.thread * self.each + at, (self.spans - 1 - self.thread,))

    def _bits(self, low: int, high: int) -> Iterator[tuple[Expr, bool]]:
        """Loop over bits of the thread's index, with whether each lies beyond a shuffle's reach."""
        reach = min(max(low, _log2(self.near.width)), high)
        for first, end, is_far in ((low, reach, False), (reach, high, True)):
            if first < end:
                loop = self.code.new_loop("level", as_expr(end - first))
                with self.code.loops([loop] * (end - first > 1)):
                    yield first + (loop.counter if end - first > 1 else ZERO), is_far

    def _sort(self, keys: Keys) -> None:
        for level in range(1, _log2(self.each) + 1):
            self._compare_own(keys, 1 << level, mirrored=True)
            self._settle_own(keys, 1 << level - 1)
        for bit, is_far in self._bits(0, _log2(self.spans)):
            mask = apply("sub", shifted(2, bit), Constant(1, INT))
            self._compare(keys, self._partners(keys, mask, is_far, mirrored=True), bit)
            self._settle(keys, bit)

    def _keep_least(
        self, best: Keys, run: Keys, bit: Expr, is_far: bool, beyond: bool = False
    ) -> None:
        """Make `best` the lesser half of itself and `run`, which may be that `beyond` a bit."""
        mask: Value = Constant(self.spans - 1, INT)
        mask = apply("add", shifted(1, bit), mask) if beyond else mask
        if beyond or self.spans > 1:
            is_far |= self.spans > self.near.width
            run = self._partners(run, mask, is_far, mirrored=False)
        with _unrolled(self.code, "key", self.each) as at:
            least, _ = _ordered(self.code, best.at(at), run.at(self.each - 1 - at))
            self.code.add(*best.stores(at, least))
        self._settle(best, as_expr(_log2(self.spans)))

    def _settle(self, keys: Keys, bits: Expr) -> None:
        """Sort keys that rise and then fall, across the threads that differ in the lowest bits."""
        reach = _log2(self.near.width)
        for first, count, is_far in (
            (reach, maximum(bits - reach, 0), True),
            (0, minimum(bits, reach), False),
        ):
            if count.range[1] > 0:
                loop = self.code.new_loop("step", count)
                with self.code.loop(loop, descending=True):
                    bit = first + loop.counter
                    self._compare(keys, self._partners(keys, shifted(1, bit), is_far, False), bit)
        self._settle_own(keys, self.each)

    def _settle_own(self, keys: Keys, size: int) -> None:
        for level in range(_log2(size), 0, -1):
            self._compare_own(keys, 1 << level, mirrored=False)

    def _compare_own(self, keys: Keys, size: int, mirrored: bool) -> None:
        """Order each key in the first half of every `size` with one in the second."""
        code = self.code
        with (
            _unrolled(code, "group", self.each // size) as group,
            _unrolled(code, "key", size // 2) as at,
        ):
            places = [
                group * size + each for each in (at, size - 1 - at if mirrored else at + size // 2)
            ]
            for place, key in zip(places, _ordered(code, *map(keys.at, places)), strict=True):
                code.add(*keys.stores(place, key))

    def _compare(self, keys: Keys, theirs: Keys, bit: Expr) -> None:
        """Of each pair, the thread that has `bit` keeps the greater."""
        code = self.code
        is_upper = code.let("is_upper", has_bit(self.thread, bit))
        with _unrolled(code, "key", self.each) as at:
            own, other = keys.at(at), theirs.at(at)
            stays = code.let("stays", apply("ne", _less(own, other), is_upper, dtype=BOOL))
            code.add(*keys.stores(at, _either(stays, own, other)))

    def _partners(self, keys: Keys, mask: Value, is_far: bool, mirrored: bool) -> Keys:
        """The keys of the thread whose index differs by `mask`."""
        code, theirs = self.code, self._allocate("theirs", self.each, [])

        def keep(at: Expr, key: Key) -> None:
            code.add(*theirs.stores(self.each - 1 - at if mirrored else at, key))

        if not is_far:
            lanes = code.let("lanes", apply("mul", mask, Constant(self.near.stride, INT)))
            with _unrolled(code, "key", self.each) as at:
                keep(at, [shuffled(word, lanes) for word in keys.at(at)])
            return theirs
        count, takes_part = min(self.each, KEYS_PER_BARRIER), (self.threads - 1 - self.thread,)
        other = apply("bitwise_xor", IndexValue(self.thread, INT), mask)
        partner = _as_index(code, "partner", other, as_expr(self.threads))
        scratch, step = self._scratch(count)
        with _unrolled(code, "part", self.each // count) as part:
            code.add(Barrier())
            with _unrolled(code, "key", count) as at:
                stores = scratch.stores(at * step + self.thread, keys.at(part * count + at))
                code.add(*when(guard(takes_part), [*stores]))
            code.add(Barrier())
            with _unrolled(code, "key", count) as at:
                keep(part * count + at, scratch.at(at * step + partner, takes_part))
        return theirs

    def _scratch(self, count: int) -> tuple[Keys, Expr]:
        """Shared memory for `count` keys of each thread, and the distance between those."""
        launch = self.code.launch
        others = [kind for kind in reversed(THREAD_TYPES) if kind is not self.kind]
        group, groups = number([Digit(launch.index(k), launch.extent(k), k) for k in others])
        if self.scratch is None:
            name, size = f"{self.stage.tensor.name}.passed", groups * self.threads * count
            words = [self.code.allocate_shared(name, dtype, size) for dtype in self.types]
            self.scratch = Keys(words, group * self.threads)
        return self.scratch, groups * self.threads


def _as_index(code: Code, name: str, value: Value, extent: Expr) -> Expr:
    """`value`, which is known to lie below `extent`."""
    name = code.name(name)
    code.add(LetIndex(name, value, extent))
    code.index_depths[name] = code.depth
    return symbol(name, limit=extent)


def merge_runs(
    code: Code, stage: Stage, op: MergeRuns, sources: list[Access], targets: list[Access]
) -> None:
    """Each thread moves one key to its rank, found by bisecting the other runs of its group.

    `sources` and `targets` are the start of the row, for each word.
    """
    source, target = (Keys([each.buffer for each in row], row[0].at) for row in (sources, targets))
    position = stage.indices[stage.tensor.logical[-1]]
    run, offset = floor_div(position, op.length), mod(position, op.length)
    first = run - mod(run, op.group)
    with code.guarded(lane_condition(code, stage.conditions)):
        key = [code.let("key", word) for word in source.at(run * op.stride + offset)]
        rank, _ = code.allocate("rank", INT, ONE, -1)
        code.add(Store(rank, ZERO, IndexValue(offset, INT)))
        others = code.new_loop("other", op.group - 1)._replace(kind=ParallelType.Unroll)
        other = first + mod(run + 1 + others.counter, op.group)
        # Only fillers are equal. Those of an earlier run go first.
        is_earlier = apply("cast", Holds((run - 1 - other,)), dtype=key[-1].dtype)
        bound = [*key[:-1], apply("add", key[-1], is_earlier)]
        length = maximum(minimum(op.size - other * op.stride, op.length), 0)
        theirs = source + minimum(other * op.stride, op.size - 1)  # so that no load needs a guard
        # Searches that run side by side wait for memory together.
        side_by_side = [others] if others.extent.constant else []
        with code.loops([] if side_by_side else [others]):
            below = _count_below(code, side_by_side, theirs, length, op.length, bound)
            with code.loops(side_by_side):
                code.add(Store(rank, ZERO, apply("add", Load(rank, ZERO), below)))
        place = _as_index(code, "rank", Load(rank, ZERO), op.group * op.length)
        code.add(*target.stores(first * op.length + place, key))


def _count_below(
    code: Code, loops: list[Loop], run: Keys, length: Expr, most: int, bound: Key
) -> Value:
    """For each iteration of `loops`, how many keys of a run are less than `bound`.

    `most` is a power of two, and no less than `length`.
    """
    size, at = product(loop.extent for loop in loops), position_in(loops)
    count = Load(code.allocate("below", INT, size, -1, Constant(0, INT))[0], at)
    end = IndexValue(maximum(length - 1, 0), INT)  # later keys count as this one
    # Steps of a half, a quarter, ... reach all but the last key, which one more step of 1 does.
    with _unrolled(code, "step", _log2(most) + 1) as step, code.loops(loops):
        more = code.let("more", apply("add", count, shifted(1, maximum(_log2(most) - 1 - step, 0))))
        last = apply("min", apply("sub", more, Constant(1, INT)), end)
        last = apply("bitwise_and", last, Constant(most - 1, INT))  # shows that it needs no check
        probe = run.at(_as_index(code, "last", last, as_expr(most)))
        is_below = _less([code.let("probe", word) for word in probe], bound)
        code.add(Store(count.buffer, at, apply("where", is_below, more, count)))
    return apply("min", count, IndexValue(length, INT))
