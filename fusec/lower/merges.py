"""Merges of sorted runs of keys, in shared memory and in kernels of their own.

Note [A merge is cut by its result]. The least n keys of two runs are the first i of one and the
first n - i of the other, and a bisection finds i. So a block can find the keys of its own tile of
the result, and a thread those of its part of that, which it then takes one by one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fusec.ir.axes import ParallelType
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply, position_in, when
from fusec.lower.exchanges import shifted
from fusec.lower.kernel_ir import Barrier, Buffer, Holds, IndexValue, Load, Store, Value
from fusec.lower.lanes import lane_condition
from fusec.lower.runs import Access
from fusec.lower.sort_passes import MergeRuns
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
)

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


class Run(NamedTuple):
    """Where sorted keys lie in an array."""

    start: Value
    end: Value


def filler(dtypes: Sequence[DType]) -> list[Constant]:
    """Greater than any element's key, and less than what marks the end of a run."""
    return [
        Constant(each.limits[1] - 1 * (k + 1 == len(dtypes)), each) for k, each in enumerate(dtypes)
    ]


def registers_for(
    code: Code, name: str, dtypes: Sequence[DType], count: Expr, depth: int = -1
) -> Keys:
    """At first they hold fillers."""
    return Keys([code.registers(name, f.dtype, count, depth, f) for f in filler(dtypes)], ZERO)


def _less(a: Key, b: Key) -> Value:
    less = apply("lt", a[0], b[0], dtype=BOOL)
    if len(a) == 1:
        return less
    return apply("where", apply("eq", a[0], b[0], dtype=BOOL), _less(a[1:], b[1:]), less)


def either(test: Value, a: Key, b: Key) -> Key:
    return [apply("where", test, *pair) for pair in zip(a, b, strict=True)]


def ordered(code: Code, a: Key, b: Key) -> tuple[Key, Key, Value]:
    """The lesser, the greater, and whether `a` is the lesser."""
    a, b = ([code.let("key", word) for word in key] for key in (a, b))
    is_less = code.let("is_less", _less(a, b))
    if len(a) == 1 and a[0].dtype.size == 4:  # each of these is one instruction
        return [apply("min", a[0], b[0])], [apply("max", a[0], b[0])], is_less
    # Given a second choice, the compiler would make a maximum of it, and compare again.
    least = [code.let("least", each) for each in either(is_less, a, b)]
    both = (apply("bitwise_xor", *pair) for pair in zip(a, b, strict=True))
    return least, [apply("bitwise_xor", *pair) for pair in zip(both, least, strict=True)], is_less


@contextmanager
def unrolled(code: Code, name: str, count: int, kind: str = "Unroll") -> Iterator[Expr]:
    loop = code.new_loop(name, as_expr(count))._replace(kind=ParallelType[kind])
    with code.loops([loop] * (count > 1)):
        yield loop.counter if count > 1 else ZERO


def as_int(index: Expr | int) -> Value:
    return Constant(index, INT) if isinstance(index, int) else IndexValue(index, INT)


def plus(a: Value, b: Value) -> Value:
    return apply("add", a, b)


def minus(a: Value, b: Value) -> Value:
    return apply("sub", a, b)


def _as_index(code: Code, name: str, value: Value, extent: Expr) -> Expr:
    return code.new_index(name, value, extent, code.depth, is_within=True)


def _variable(code: Code, name: str, value: Value) -> Load:
    buffer = code.registers(name, value.dtype, ONE)
    code.add(Store(buffer, ZERO, value))
    return Load(buffer, ZERO)


def _cut(
    code: Code, key_at: Callable[[Value], Key], a: Run, b: Run, count: Value, steps: Expr
) -> tuple[Value, Value]:
    """Where each run goes on after the least `count` keys of both.

    The shorter run has fewer than 2 ** `steps` keys, or `count` is less than that.
    """
    both = code.let("both", plus(plus(a.start, b.start), count))
    cut = _variable(code, "cut", apply("max", a.start, minus(both, b.end)))
    most = code.let("most", apply("min", a.end, plus(a.start, count)))
    if steps != 0:
        with code.loop(step := code.new_loop("step", steps), descending=True):
            further = code.let("further", plus(cut, shifted(1, step.counter)))
            last = code.let("last", minus(further, as_int(1)))  # which cannot overflow
            with code.guarded(apply("lt", last, most, dtype=BOOL)):
                is_taken = _less(key_at(last), key_at(minus(both, further)))
                code.add(Store(cut.buffer, ZERO, apply("where", is_taken, further, cut)))
    return code.let("cut", cut), code.let("cut", minus(both, cut))


class SharedKeys:
    """Shared memory for `count` keys of each of `groups`, of which a thread takes `each` in a row.

    A gap after each thread's keys puts neighbouring threads in different banks.
    """

    def __init__(
        self,
        code: Code,
        name: str,
        dtypes: Sequence[DType],
        each: int,
        count: int,
        groups: tuple[Expr, Expr] = (ZERO, ONE),
    ) -> None:
        """`groups` is the thread's own, and how many there are."""
        self.code, self.dtypes, self.each, self.count = code, dtypes, each, count
        size = self._slot(as_expr(count))
        words = [code.allocate_shared(name, dtype, groups[1] * size) for dtype in dtypes]
        self._keys = Keys(words, groups[0] * size)

    def _slot(self, index: Expr) -> Expr:
        return index + floor_div(index, self.each) if self.each > 1 else index

    def at(self, index: Expr, conditions: Facts = ()) -> Key:
        return self._keys.at(self._slot(index), conditions)

    def stores(self, index: Expr, key: Key) -> list[Store]:
        return self._keys.stores(self._slot(index), key)

    def publish(self, parts: Sequence[tuple[Expr, Keys]], takes_part: Facts = ()) -> None:
        """Replace what it holds: each part is a place, and the thread's own keys for it."""
        code = self.code
        code.add(Barrier())
        with unrolled(code, "key", self.each) as at:
            stores = [s for first, own in parts for s in self.stores(first + at, own.at(at))]
            code.add(*when(guard(takes_part), [*stores]))
        code.add(Barrier())

    def _key_at(self, place: Value) -> Key:
        key = self.at(_as_index(self.code, "place", place, as_expr(self.count)))
        return [self.code.let("key", word) for word in key]

    def merge(self, a: Run, b: Run, skipped: Value, steps: Expr, merged: Keys) -> None:
        """Give the thread the keys that follow the least `skipped` of two runs; `a` is first."""
        code = self.code
        a, b = (Run(code.let("start", start), code.let("end", end)) for start, end in (a, b))
        cuts = _cut(code, self._key_at, a, b, skipped, steps)
        # The next key of each run, and its place. Which run is which does not matter.
        held, new = (registers_for(code, name, self.dtypes, ONE) for name in ("held", "new"))
        held_at, new_at = _variable(code, "held_at", cuts[0]), _variable(code, "new_at", cuts[1])

        def fetch(key: Keys, place: Value, *runs: Run) -> None:
            first, *second = (apply("ne", place, run.end, dtype=BOOL) for run in runs)
            code.add(*key.stores(ZERO, [Constant(each.limits[1], each) for each in self.dtypes]))
            with code.guarded(apply("and", first, *second) if second else first):
                code.add(*key.stores(ZERO, self._key_at(place)))

        fetch(held, held_at, a)
        fetch(new, new_at, b)
        with unrolled(code, "key", self.each) as at:
            least, greatest, is_new = ordered(code, new.at(ZERO), held.at(ZERO))
            code.add(*merged.stores(at, least), *held.stores(ZERO, greatest))
            taken = code.let("taken", apply("where", is_new, new_at, held_at))
            code.add(Store(held_at.buffer, ZERO, apply("where", is_new, held_at, new_at)))
            code.add(Store(new_at.buffer, ZERO, plus(taken, as_int(1))))
            fetch(new, new_at, a, b)


def merge_runs(
    code: Code, stage: Stage, op: MergeRuns, sources: list[Access], targets: list[Access]
) -> None:
    """`sources` and `targets` are the start of the row, for each word."""
    source, target = (Keys([each.buffer for each in row], row[0].at) for row in (sources, targets))
    position = stage.indices[stage.tensor.logical[-1]]
    if stage.nest:
        _merge_tile(code, stage, op, source, target, position)
        return
    with code.guarded(lane_condition(code, stage.conditions)):
        _move_key(code, op, source, target, position)


def _merge_tile(
    code: Code, stage: Stage, op: MergeRuns, source: Keys, target: Keys, position: Expr
) -> None:
    """The block makes one tile of the merge of a pair; see Note [A merge is cut by its result]."""
    name, dtypes = stage.tensor.name, [word.dtype for word in source.words]
    thread, threads = code.launch.index(ParallelType.TIDx), code.launch.threads.constant or 1
    each = stage.nest[0].extent.constant or 1
    tile = each * threads
    first = floor_div(position, tile) * tile
    ends = (floor_div(first, op.kept) * 2 * op.length + k * op.length for k in range(3))
    start, middle, end = (as_int(minimum(place, op.size)) for place in ends)

    def key_at(place: Value) -> Key:
        key = source.at(_as_index(code, "place", place, op.size))
        return [code.let("key", word) for word in key]

    cuts = code.allocate_shared(f"{name}.cuts", INT, as_expr(4))
    with code.guarded(Holds((1 - thread,))):
        count, steps = as_int(mod(first, op.kept) + thread * tile), as_expr(op.length.bit_length())
        found = _cut(code, key_at, Run(start, middle), Run(middle, end), count, steps)
        code.add(*(Store(cuts, thread + 2 * k, cut) for k, cut in enumerate(found)))
    code.add(Barrier())
    a_start, a_end, b_start = (code.let("cut", Load(cuts, as_expr(k))) for k in range(3))
    from_a = code.let("from_a", minus(a_end, a_start))
    shared = SharedKeys(code, f"{name}.keys", dtypes, each, tile)
    own = registers_for(code, f"{name}.own", dtypes, as_expr(each))
    with unrolled(code, "key", each) as at:
        place = as_int(at * threads + thread)
        is_a = apply("lt", place, from_a, dtype=BOOL)
        key = key_at(plus(place, apply("where", is_a, a_start, minus(b_start, from_a))))
        code.add(*own.stores(at, key))
    with unrolled(code, "key", each) as at:
        code.add(*shared.stores(at * threads + thread, own.at(at)))
    code.add(Barrier())
    runs = Run(as_int(0), from_a), Run(from_a, as_int(tile))
    shared.merge(*runs, as_int(thread * each), as_expr(tile.bit_length() - 1), own)
    shared.publish([(thread * each, own)])
    with unrolled(code, "key", each) as at:
        code.add(*target.stores(first + at * threads + thread, shared.at(at * threads + thread)))


def _move_key(code: Code, op: MergeRuns, source: Keys, target: Keys, position: Expr) -> None:
    """The thread moves one key to its rank, found by bisecting the other runs of its group."""
    run, offset = floor_div(position, op.length), mod(position, op.length)
    first = run - mod(run, op.group)
    key = [code.let("key", word) for word in source.at(run * op.stride + offset)]
    rank = _variable(code, "rank", as_int(offset))
    others = code.new_loop("other", op.group - 1)._replace(kind=ParallelType.Unroll)
    other = first + mod(run + 1 + others.counter, op.group)
    # Only fillers are equal. Those of an earlier run go first.
    is_earlier = apply("cast", Holds((run - 1 - other,)), dtype=key[-1].dtype)
    bound = [*key[:-1], plus(key[-1], is_earlier)]
    length = maximum(minimum(op.size - other * op.stride, op.length), 0)
    theirs = source + minimum(other * op.stride, op.size - 1)  # so that no load needs a guard
    # Searches that run side by side wait for memory together.
    side_by_side = [others] if others.extent.constant else []
    with code.loops([] if side_by_side else [others]):
        below = _count_below(code, side_by_side, theirs, length, op.length, bound)
        with code.loops(side_by_side):
            code.add(Store(rank.buffer, ZERO, plus(rank, below)))
    place = _as_index(code, "rank", rank, op.group * op.length)
    code.add(*target.stores(first * op.length + place, key))


def _count_below(
    code: Code, loops: list[Loop], run: Keys, length: Expr, most: int, bound: Key
) -> Value:
    """For each iteration of `loops`, how many keys of a run are less than `bound`.

    `most` is a power of two, and no less than `length`.
    """
    size, at, steps = product(loop.extent for loop in loops), position_in(loops), most.bit_length()
    count = Load(code.registers("below", INT, size, fill=Constant(0, INT)), at)
    end = as_int(maximum(length - 1, 0))  # later keys count as this one
    # Steps of a half, a quarter, ... reach all but the last key, which one more step of 1 does.
    with unrolled(code, "step", steps) as step, code.loops(loops):
        more = code.let("more", plus(count, shifted(1, maximum(steps - 2 - step, 0))))
        last = apply("min", minus(more, as_int(1)), end)
        probe = run.at(_as_index(code, "last", last, as_expr(most)))
        is_below = _less([code.let("probe", word) for word in probe], bound)
        code.add(Store(count.buffer, at, apply("where", is_below, more, count)))
    return apply("min", count, as_int(length))
