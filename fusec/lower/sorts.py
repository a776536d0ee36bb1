"""The statements that sort a tile; see Note [A sort is scheduled like a reduction].

Each thread sorts its own keys by a bitonic network: two sorted runs become one when each key meets
its mirror image, and then the key at half, a quarter, ... of a run's distance. The threads' runs
are then merged in pairs, in shared memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply, converted, position_in
from fusec.lower.exchanges import Digit, number, shifted
from fusec.lower.kernel_ir import IndexValue, Value
from fusec.lower.lanes import lane_condition
from fusec.lower.launch import THREAD_TYPES
from fusec.lower.merges import (
    Key,
    Keys,
    Run,
    SharedKeys,
    as_int,
    either,
    filler,
    minus,
    ordered,
    plus,
    registers_for,
    unrolled,
)
from fusec.lower.sort_passes import SortRuns
from fusec.lower.stages import Loop, Stage
from fusec.symbolic import ZERO, Expr, Facts, as_expr, mod, product
from fusec.target import VECTOR_BYTES, power_of_two_above

UINT32, UINT64 = DType.UINT32, DType.UINT64
_HALF, _LOW = 16, 0xFFFF  # the bits of each half of a short key, and the mask of the lower
_FEW_SPANS = 4  # more threads than this write a run sooner if they take its keys in turn


def _log2(count: int) -> int:
    return count.bit_length() - 1


class _ShortKeys(NamedTuple):
    """Keys of 16-bit elements that hold, for their position in a long row, their number within
    their run. They then take 32 bits and not 64, and are sorted twice as fast.
    """

    step: int  # of a key's low half, from one position to the next: a float's sign lies between
    number: Expr  # of the element that the loops are at
    first: Expr  # the run's first position
    gaps: list[tuple[int, int]]  # after every so many numbers, so many positions are passed over

    @classmethod
    def of(cls, stage: Stage, op: SortRuns) -> _ShortKeys | None:
        assert op.form
        if op.form.bits != _HALF or op.form.words != [UINT64]:
            return None
        first = stage.indices[stage.tensor.root[op.axis]]
        counters = [stage.indices[axis] for axis in stage.carried]
        strides = {each: dict(first.terms).get(tuple(each.atoms), 0) for each in counters}
        own, count, span, gaps = ZERO, 1, 1, []
        for counter in sorted(counters, key=strides.__getitem__):
            stride, extent = strides[counter], counter.range[1] + 1
            first -= counter * stride
            if not span <= stride <= 2**31 / extent or counter.names & first.names:
                return None
            gaps += [(count, stride - span)] * (stride > span)
            own += counter * count
            count, span = count * int(extent), stride * int(extent)
        fits = op.form.low_bits(count) <= _HALF
        return cls(1 + op.form.dtype.is_float, own, first, gaps) if fits else None

    def shortened(self, word: Value) -> Value:
        order = converted(apply("rshift", word, Constant(32, UINT64)), UINT32)
        sign = apply("bitwise_and", converted(word, UINT32), Constant(self.step - 1, UINT32))
        return plus(apply("bitwise_or", order, sign), IndexValue(self.number * self.step, UINT32))

    def lengthened(self, word: Value) -> Value:
        own = apply("bitwise_and", word, Constant(_LOW, UINT32))
        low = plus(own, converted(IndexValue(self.first * self.step), UINT32))
        for every, gap in self.gaps:
            passed = apply("div", own, Constant(every * self.step, UINT32))
            low = plus(low, apply("mul", passed, Constant(gap * self.step, UINT32)))
        order = apply("lshift", converted(minus(word, own), UINT64), Constant(32, UINT64))
        is_element = apply("lt", word, *filler([UINT32]), dtype=DType.BOOL)
        whole = apply("bitwise_or", order, converted(low, UINT64))
        return apply("where", is_element, whole, *filler([UINT64]))


class Sorter:
    """Sorts the tiles of one stage, and keeps the run of their least keys."""

    def __init__(self, code: Code, stage: Stage, op: SortRuns) -> None:
        self.code, self.stage, tensor = code, stage, stage.tensor
        self.short = _ShortKeys.of(stage, op)
        self.types = [UINT32] if self.short else [stage.fusion[name].dtype for name in op.results]
        self.tile = [stage.loops[tensor.loop[place]] for place in op.registers]
        self.held = power_of_two_above(product(loop.extent for loop in self.tile).constant or 1)
        self.length = tensor.logical[-1].extent.constant or 1
        self.each = min(self.length, self.held)  # the keys of a run that one thread holds
        self.spans = self.length // self.each  # the threads that hold a run
        self.is_alone = self.held == self.each and stage.prefix >= stage.tile_start
        axis = None if op.threads is None else tensor.loop[op.threads]
        self.kind = tensor.parallel_type(axis) if axis else None
        self.thread = code.launch.index(self.kind) if self.kind else ZERO
        self.threads = (axis.extent.constant or 1) if axis else 1
        self.takes_part = (self.threads - 1 - self.thread,)
        self.best: Keys | None = None

    @cached_property
    def shared(self) -> SharedKeys:
        """For the keys of all threads; twice, if a tile is merged with the best so far."""
        launch, name = self.code.launch, f"{self.stage.tensor.name}.passed"
        others = [kind for kind in reversed(THREAD_TYPES) if kind is not self.kind]
        groups = number([Digit(launch.index(k), launch.extent(k), k) for k in others])
        count = self.each * self.threads * (1 if self.is_alone or self.spans == 1 else 2)
        return SharedKeys(self.code, name, self.types, self.each, count, groups)

    def _allocate(self, role: str, count: int, loops: Sequence[Loop], depth: int = -1) -> Keys:
        size, name = product(loop.extent for loop in loops) * count, self.stage.tensor.name
        keys = registers_for(self.code, f"{name}.{role}", self.types, size, depth)
        return keys + position_in(loops) * count

    def add_tile(self, element: Callable[[], Key]) -> None:
        """At the stage's `tile_start`."""
        code, stage = self.code, self.stage
        inner = stage.nest[stage.tile_start :]
        kept = [loop for loop in inner if loop in stage.kept_nest]
        keys = self._allocate("tile", self.held, kept)
        with code.loops(inner):
            key = element()
            if self.short:
                key = [self.short.shortened(code.let("key", key[0]))]
            if (valid := lane_condition(code, stage.conditions)) is not None:
                key = either(valid, key, filler(self.types))
            code.add(*keys.stores(position_in(self.tile), key))
        depth = min(stage.prefix, stage.tile_start)
        outer = [loop for loop in stage.nest[depth:] if loop in stage.kept_nest]
        self.best = keys if self.is_alone else self._allocate("best", self.each, outer, depth)
        with code.loops(kept), unrolled(code, "run", self.held // self.each) as run:
            self._sort_own(keys + run * self.each)
            self._merge_threads(keys + run * self.each, 1, self.spans)
            if not self.is_alone:
                self._keep_least(self.best, keys + run * self.each)

    def finish(self, write: Callable[[Key, Expr, Facts], None]) -> None:
        """Within the kept loops: merge the threads' runs, and write each key with its rank."""
        code, best, holders = self.code, self.best, (self.spans - 1 - self.thread,)
        assert best
        self._merge_threads(best, self.spans, self.threads)
        if self.spans > _FEW_SPANS:
            self.shared.publish([(self.thread * self.each, best)], holders)
            with unrolled(code, "key", self.each) as at:
                rank = at * self.spans + self.thread
                write(self._whole(self.shared.at(rank, holders)), rank, holders)
            return
        lanes = min(self.each, VECTOR_BYTES // self.types[0].size)
        with (
            unrolled(code, "vector", self.each // lanes) as vector,
            unrolled(code, "lane", lanes, "Vectorize") as lane,
        ):
            at = vector * lanes + lane
            write(self._whole(best.at(at)), self.thread * self.each + at, holders)

    def _whole(self, key: Key) -> Key:
        return [self.short.lengthened(self.code.let("key", key[0]))] if self.short else key

    def _merge_threads(self, keys: Keys, threads: int, in_all: int) -> None:
        """From a run for each so many `threads`, make one for each `in_all`, held by the first."""
        if threads == in_all:
            return
        code, own = self.code, self.thread * self.each
        is_cut = threads == self.spans  # to the least keys
        with code.loop(level := code.new_loop("level", as_expr(_log2(in_all // threads)))):
            self.shared.publish([(own, keys)], self.takes_part)
            apart = code.let("apart", shifted(threads * self.each, level.counter))
            mask = minus(plus(apart, apart), as_int(1))
            skipped = code.let("skipped", apply("bitwise_and", as_int(own), mask))
            length, start = as_int(self.length) if is_cut else apart, minus(as_int(own), skipped)
            a, b = (Run(each, plus(each, length)) for each in (start, plus(start, apart)))
            steps = self._steps if is_cut else level.counter + self.each.bit_length()
            is_kept = apply("lt", skipped, length, dtype=DType.BOOL) if is_cut else None
            with code.guarded(lane_condition(code, self.takes_part)), code.guarded(is_kept):
                self.shared.merge(a, b, skipped, steps, keys)

    @property
    def _steps(self) -> Expr:
        """Of a bisection among the least keys."""
        return as_expr((self.length - self.each).bit_length())

    def _keep_least(self, best: Keys, run: Keys) -> None:
        """Make `best` the lesser half of itself and `run`."""
        code, own = self.code, self.thread * self.each
        if self.spans == 1:
            with unrolled(code, "key", self.each) as at:
                code.add(
                    *best.stores(at, ordered(code, best.at(at), run.at(self.each - 1 - at))[0])
                )
            self._settle(best, self.each)
            return
        second, skipped = self.threads * self.each, mod(own, self.length)
        self.shared.publish([(own, best), (own + second, run)], self.takes_part)
        starts = own - skipped, own - skipped + second
        a, b = (Run(as_int(start), as_int(start + self.length)) for start in starts)
        with code.guarded(lane_condition(code, self.takes_part)):
            self.shared.merge(a, b, as_int(skipped), self._steps, best)

    def _sort_own(self, keys: Keys) -> None:
        for level in range(1, _log2(self.each) + 1):
            self._compare(keys, 1 << level, mirrored=True)
            self._settle(keys, 1 << level - 1)

    def _settle(self, keys: Keys, size: int) -> None:
        """Sort each `size` of the thread's keys, which rise and then fall."""
        for level in range(_log2(size), 0, -1):
            self._compare(keys, 1 << level, mirrored=False)

    def _compare(self, keys: Keys, size: int, mirrored: bool) -> None:
        """Order each key in the first half of every `size` with one in the second."""
        code = self.code
        with (
            unrolled(code, "group", self.each // size) as group,
            unrolled(code, "key", size // 2) as at,
        ):
            low = group * size + at
            high = group * size + (size - 1 - at if mirrored else at + size // 2)
            least, greatest, _ = ordered(code, keys.at(low), keys.at(high))
            code.add(*keys.stores(low, least), *keys.stores(high, greatest))
