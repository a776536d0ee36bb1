"""One pass over a kernel's statements: what an average warp executes, waits for and holds.

It counts what the CUDA compiler leaves: a value is computed once for the loops that it does not
depend on, equal values are computed once, and a product joins the sum that reads it.
"""

from collections.abc import Collection, Hashable, Sequence
from itertools import accumulate
from typing import NamedTuple, assert_never

from fusec.cost.footprint import Derived
from fusec.cost.instructions import COPIES, Instructions, cast_cost, function_cost, total_of
from fusec.cost.model import CACHED_TRIP, SECTOR_BYTES
from fusec.cost.requests import Request, bank_passes, global_request
from fusec.cost.sample import THREADS, WARPS, Masks, Sample
from fusec.ir.ops import Constant
from fusec.lower import kernel_ir as ir
from fusec.symbolic import ZERO, Call, Expr, Guard, symbol

_PLAIN, _LOGIC = Instructions(plain=1), Instructions(logic=1)
_START = Instructions(plain=8, logic=2)  # reading the thread's indices and the parameters
_LOOP = Instructions(plain=1, logic=2)
_ADDRESS = Instructions(plain=1.5, logic=0.5)
_DIVISION = Instructions(plain=2, logic=2)  # by a multiplication
_L1_TRIP = 0.05
_SMALL_FOR_L2 = 4 << 20  # such a buffer is mostly found there
_WORKING_REGISTERS = 18  # for addresses and temporaries
_RARE = 0.3  # a branch that fewer warps take delays none
_IN_THREAD = 1  # the bit for thread indices, beside those of loops


class Loop(NamedTuple):
    name: str
    extent: int
    is_unrolled: bool
    is_backward: bool
    bit: int  # its own, in sets of loops


class Access(NamedTuple):
    """A load or store of global memory."""

    buffer: ir.Buffer
    at: Expr
    width: int
    kind: str  # "load", "store" or "atomic"
    loops: tuple[Loop, ...]
    requests: float  # in the life of an average warp
    total: Request  # of them all
    is_guarded: bool  # so the sample of warps gives those only roughly


class _Value(NamedTuple):
    number: int  # the same for equal values
    loops: int = 0  # that it depends on
    ready: float = 0  # round trips since the kernel began
    origin: tuple[Expr, bool] | None = None  # an index that it came from, and whether by a load
    is_product: bool = False


class _Work(NamedTuple):
    """What was paid for a value."""

    cost: Instructions
    times: float
    function: str
    loops: int
    operands: list[int]


_FROM_SHARED = symbol("shared"), True  # the origin of a value that other threads made


class Tally:
    def __init__(self, sample: Sample, cached: Collection[str]) -> None:
        """`cached` names the buffers that earlier kernels have left in L2."""
        self.sample, self.sizes, self.cached = sample, sample.sizes, cached
        self.accesses: list[Access] = []
        self.derived: dict[str, Derived] = {}
        self.by_function: dict[str, float] = {}  # instructions
        self.conflicts: dict[str, float] = {}  # needless passes over each shared buffer
        self.l1_cycles = self.shuffles = self.barriers = self.cluster_barriers = 0.0
        self.round_trips = self.prefetched_trips = 0.0

        self._paid: dict[Instructions, float] = {_START: 1}
        self._times: dict[Hashable, float] = {}  # how often each value has been paid for
        self._work: dict[int, _Work] = {}
        self._numbers: dict[Hashable, int] = {}
        self._named: dict[str, _Value] = {}  # variables, derived indices and register buffers
        self._loops: tuple[Loop, ...] = ()
        self._next_bit = _IN_THREAD << 1
        self._masks: Masks = sample.launched
        self._active = 1.0  # the part of the warps that run the current statement
        self._fence = self._pending = 0.0  # no load starts before; the last one ends
        self._tick = 0
        self._lives: list[list[int]] = []  # of register buffers: first tick, last tick, words
        self._life_of: dict[str, list[int]] = {}

    @property
    def instructions(self) -> Instructions:
        return total_of(self._paid.items())

    @property
    def registers(self) -> int:
        changes = [(a, n) for a, _, n in self._lives] + [(b + 1, -n) for _, b, n in self._lives]
        return _WORKING_REGISTERS + max(accumulate(n for _, n in sorted(changes)), default=0)

    def run(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            self._tick += 1
            self._statement(statement)

    def _statement(self, s: ir.Statement) -> None:
        if isinstance(s, ir.Let):
            self._named[s.variable.name] = self._value(s.value)
        elif isinstance(s, ir.Store):
            self._store(s)
        elif isinstance(s, ir.For):
            self._loop(s)
        elif isinstance(s, ir.If):
            self._branch(s)
        elif isinstance(s, ir.Declare):
            self._declare(s)
        elif isinstance(s, ir.VectorLoad):
            loaded = self._load(s.source, s.source_at, s.target.packed, ())
            self._hold(s.target, s.target_at, loaded)
        elif isinstance(s, ir.VectorStore):
            self._vector_store(s)
        elif isinstance(s, ir.VectorMove):
            words = s.target.packed * s.target.dtype.bits / 32
            each = 3 if s.shift.constant is None else 1 if s.opaque or s.shift != ZERO else 0
            self._pay(_LOGIC, each * words * self._weight(-1), "indices")
            self._hold(s.target, s.target_at, self._held(s.source, s.source_at))
        elif isinstance(s, ir.Prefetch):
            self._pay(_PLAIN, self._weight(-1), "memory")
            self._index(s.at, _ADDRESS)
        elif isinstance(s, ir.LetIndex):
            value = self._named[s.name] = self._value(s.value)
            is_known = value.origin not in (None, _FROM_SHARED)
            origin, is_data = (is_known and value.origin) or (self._place(value.loops), True)
            self.derived[s.name] = Derived(origin, s.extent.evaluate(self.sizes), is_data)
            self.sample.derive(s.name, *self.derived[s.name])
            self._pay(_LOGIC, 3 * (not s.is_within) * self._weight(value.loops), "indices")
            self._wait(value)
        elif isinstance(s, ir.Barrier):
            self._fence, times = self.round_trips, self._weight(-1)
            self._pay(_PLAIN, times * (10 if s.cluster else 1), "barriers")
            self.cluster_barriers += times * s.cluster
            self.barriers += times * (not s.cluster)
        else:
            assert_never(s)

    # Counting

    def _weight(self, loops: int) -> float:
        """How often a value is computed that depends on these loops."""
        times, inside = self._active, False
        for loop in reversed(self._loops):
            if loops & loop.bit or (inside and not loop.is_unrolled):
                times *= loop.extent
                inside = inside or not loop.is_unrolled
        return times

    def _once(self, key: Hashable, loops: int) -> float:
        """The times that a value is computed here, less those that it has been already."""
        key = key, *[loop.bit for loop in self._loops if loops & loop.bit and not loop.is_unrolled]
        times, before = self._weight(loops), self._times.get(key, 0)
        if times <= before:
            return 0
        self._times[key] = times
        return times - before

    def _pay(self, cost: Instructions, times: float, function: str) -> None:
        if times:
            self._paid[cost] = self._paid.get(cost, 0) + times
            self.by_function[function] = self.by_function.get(function, 0) + times * sum(cost)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers) + 1)

    def _wait(self, value: _Value) -> None:
        if value.ready > self.round_trips and self._active > _RARE:
            self.round_trips = value.ready

    # Control

    def _loop(self, loop: ir.For) -> None:
        for name in loop.extent.names & self.derived.keys():
            # A length that was loaded is taken to be the greatest, a count of repeats to be 1.
            if self.derived[name].is_data:
                is_count = self._named[name].origin == _FROM_SHARED
                self.sample.fix(name, 1 if is_count else self.derived[name].extent - 1)
        extent = self.sample.mean_extent(loop.extent)
        if extent <= 0:
            return
        outer, first_tick = self._loops, self._tick
        is_unrolled = loop.unroll or extent == 1
        self._loops = (*outer, Loop(loop.name, extent, is_unrolled, loop.backward, self._next_bit))
        self._next_bit <<= 1
        self.sample.count_to(loop.name, extent)
        if is_unrolled:
            self.run(loop.body)
        else:
            start = self._fence = self.round_trips = max(self.round_trips, self._pending)
            prefetched = self.prefetched_trips
            self._pay(_LOOP, self._weight(-1), "loops")
            self.run(loop.body)
            ahead = self.prefetched_trips - prefetched + max(0, self._pending - self.round_trips)
            self.prefetched_trips = prefetched + ahead * extent
            self.round_trips = start + (self.round_trips - start) * extent
            self._fence = self._pending = self.round_trips
            for life in self._life_of.values():
                if life[0] < first_tick < life[1]:
                    life[1] = self._tick
        self._loops = outer

    def _branch(self, branch: ir.If) -> None:
        """A test of data is taken to hold: lowering puts the usual path first."""
        masks, active = self._masks, self._active
        self._wait(self._value(branch.condition))
        guard = branch.condition.guard if isinstance(branch.condition, ir.Holds) else ()
        taken = self.sample.holds(guard, masks)
        self._run_in(taken, branch.body)
        if branch.otherwise:
            self._run_in([a & ~b for a, b in zip(masks, taken, strict=True)], branch.otherwise)
        self._masks, self._active = masks, active

    def _run_in(self, masks: Masks, body: Sequence[ir.Statement]) -> None:
        self._masks, self._active = masks, 1 - masks.count(0) / WARPS
        if self._active:
            self.run(body)

    # Indices

    def _loops_of(self, names: Collection[str]) -> int:
        loops = 0
        for loop in self._loops:
            if loop.name in names:
                loops |= loop.bit
        for name in names:
            if name in self.derived:
                loops |= self._named[name].loops
            elif name in THREADS:
                loops |= _IN_THREAD
        return loops

    def _place(self, loops: int) -> Expr:
        """An index that differs wherever a value that depends on these loops may."""
        names = ["blockIdx.x", *[each.name for each in self._loops if each.bit & loops]]
        names += THREADS * (loops & _IN_THREAD)
        limit = symbol("any")
        return sum((symbol(n, limit=limit) * (1 << 10 * k) for k, n in enumerate(names)), ZERO)

    def _index(self, expr: Expr, cost: Instructions) -> None:
        """Pay for an index. The terms that unrolling makes constant join its offset."""
        unrolled = {loop.name for loop in self._loops if loop.is_unrolled}
        terms = [term for term in expr.terms if any(not a.names <= unrolled for a in term[0])]
        loops = 0
        for monomial, _ in terms:
            for atom in monomial:
                own = self._loops_of(atom.names)
                loops |= own
                if isinstance(atom, Call) and (times := self._once(atom, own)):
                    divisor = atom.args[-1].constant or 3
                    divides = atom.function in ("div", "mod") and divisor & (divisor - 1)
                    self._pay(_DIVISION if divides else _LOGIC, times, "indices")
                    for each in atom.args:
                        self._index(each, _LOGIC)
        if terms and (times := self._once((cost, *terms), loops)):
            self._pay(cost, times, "indices")
            self._pay(_PLAIN, times * min(1, len(terms) - 1), "indices")

    def _test(self, guard: Guard) -> int:
        loops = 0
        for condition in guard:
            own = self._loops_of(condition.names)
            loops |= own
            if times := self._once(condition, own):
                self._index(condition, Instructions())
                self._pay(_LOGIC, times * self._undecided(condition), "guards")
        return loops

    def _undecided(self, condition: Expr) -> float:
        """The part of the unrolled iterations in which the compiler cannot drop a test."""
        unrolled = {loop.name for loop in self._loops if loop.is_unrolled}
        fixed = Expr(tuple(t for t in condition.terms if all(a.names <= unrolled for a in t[0])))
        if fixed.constant is not None:
            return 1
        low, high = (condition - fixed).range
        return sum(low < -each <= high for each in self.sample.evaluate(fixed).shared) / WARPS

    # Values

    def _value(self, value: ir.Value) -> _Value:
        if isinstance(value, ir.Apply):
            return self._apply(value)
        if isinstance(value, ir.Variable):
            return self._named.get(value.name) or _Value(self._number(value.name))
        if isinstance(value, ir.Load):
            if value.buffer.space is ir.Space.REGISTER:
                return self._held(value.buffer, value.at)
            return self._load(value.buffer, value.at, 1, value.guard)
        if isinstance(value, Constant):
            return _Value(-self._number(value.value))
        if isinstance(value, ir.IndexValue):
            self._index(value.expr, _LOGIC)
            loops = self._loops_of(value.expr.names)
            return _Value(self._number(value.expr), loops, origin=(value.expr, False))
        if isinstance(value, ir.Holds):
            return _Value(self._number(value.guard), self._test(value.guard))
        if isinstance(value, ir.Shuffle):
            given, times = self._value(value.value), self._weight(-1)
            self._wait(given)
            self._fence = max(self._fence, given.ready)
            self._pay(_PLAIN, times * max(1, value.dtype.size // 4), "shuffles")
            self.shuffles += times
            self.l1_cycles += times
            return given._replace(number=self._number(self._tick), loops=self._here | _IN_THREAD)
        assert_never(value)

    @property
    def _here(self) -> int:
        return sum(loop.bit for loop in self._loops)

    def _apply(self, apply: ir.Apply) -> _Value:
        function, operands = apply.function, [*map(self._value, apply.operands)]
        if function in COPIES:
            return operands[0]
        loops, ready, origin = 0, 0.0, None
        for each in operands:
            loops, ready = loops | each.loops, max(ready, each.ready)
            if each.origin and not (origin and origin[1]):
                origin = each.origin
        number = self._number((function, apply.dtype.size, *[each.number for each in operands]))
        if times := self._once(number, loops):
            dtype, cost = apply.operands[function == "where"].dtype, Instructions()
            if function == "cast":
                cost = cast_cost(dtype, apply.dtype)
            elif function == "where" and (share := self._decided(apply.operands[0])) is not None:
                self._fold(operands[1], operands[2], share)
            elif function not in ("add", "sub") or not any(each.is_product for each in operands):
                dtype = apply.dtype if function.startswith("random") else dtype
                cost = function_cost(function, dtype, apply.approximate, operands[-1].number < 0)
            self._pay(cost, times, function)
            self._work[number] = _Work(cost, times, function, loops, [a.number for a in operands])
        result = _Value(number, loops, ready, origin, function == "mul")
        self._wait(result)
        return result

    def _decided(self, test: ir.Value) -> float | None:
        """The part of the iterations in which a test holds, if unrolling decides it."""
        if not isinstance(test, ir.Holds):
            return None
        unrolled = {loop.name for loop in self._loops if loop.is_unrolled}
        if not all(each.names <= unrolled for each in test.guard):
            return None
        return 1 - self.sample.holds(test.guard, self.sample.launched).count(0) / WARPS

    def _fold(self, first: _Value, second: _Value, share: float) -> None:
        """What only one side of a decided select reads is computed only where that is taken."""
        one, other = self._upstream(first.number), self._upstream(second.number)
        for own, taken in ((one - other, share), (other - one, 1 - share)):
            for number in own:
                work = self._work[number]
                self._pay(work.cost, work.times * (taken - 1), work.function)
                self._work[number] = work._replace(times=work.times * taken)

    def _upstream(self, number: int) -> set[int]:
        """The values of the innermost loop that one is made from."""
        found, pending, bit = set[int](), [number], self._loops[-1].bit if self._loops else 0
        for each in pending:
            if each not in found and (work := self._work.get(each)) and work.loops & bit:
                found.add(each)
                pending += work.operands
        return found

    # Registers

    def _declare(self, declare: ir.Declare) -> None:
        buffer = declare.buffer
        each = buffer.dtype.bits if buffer.packed else max(32, buffer.dtype.bits)
        words = -(-buffer.size.evaluate(self.sizes) * each // 32)
        self._life_of[buffer.name] = life = [self._tick, self._tick, words]
        self._lives.append(life)
        self._named[buffer.name] = _Value(self._number(self._tick), self._here)
        if declare.fill is not None:
            self._pay(_PLAIN, words / 2 * self._weight(-1), "moves")

    def _held(self, buffer: ir.Buffer, at: Expr) -> _Value:
        held = self._named[buffer.name]
        self._life_of[buffer.name][1] = self._tick
        if at.constant is not None and buffer.size.constant == 1:
            return held
        loops = held.loops | self._loops_of(at.names)
        return _Value(self._number((held.number, at)), loops, held.ready, held.origin)

    def _hold(self, buffer: ir.Buffer, at: Expr, value: _Value) -> None:
        held = self._named[buffer.name]
        self._life_of[buffer.name][1] = self._tick
        loops = held.loops | value.loops | self._here
        number = self._number((buffer.name, self._tick))
        self._named[buffer.name] = _Value(number, loops, max(value.ready, held.ready), value.origin)

    # Memory

    def _store(self, store: ir.Store) -> None:
        value = self._value(store.value)
        if store.buffer.space is ir.Space.REGISTER:
            self._hold(store.buffer, store.at, value)
        else:
            self._wait(value)
            kind = "atomic" if store.combine else "store"
            self._access(store.buffer, store.at, 1, kind, self._weight(-1), self._masks)

    def _vector_store(self, store: ir.VectorStore) -> None:
        source, target, times = store.source, store.target, self._weight(-1)
        self._wait(self._held(source, store.source_at))
        if store.saturates or (source.dtype is target.dtype and not source.packed):
            self._pay(_LOGIC, (target.dtype.size < 4) * store.width / 2 * times, "cast")  # packing
        else:
            self._pay(cast_cost(source.dtype, target.dtype), store.width * times, "cast")
        kind = "atomic" if store.combine else "store"
        self._access(target, store.target_at, store.width, kind, times, self._masks)

    def _load(self, buffer: ir.Buffer, at: Expr, width: int, guard: Guard) -> _Value:
        loops = self._loops_of(at.names) | self._test(guard)
        is_global = buffer.space is ir.Space.GLOBAL
        version = 0 if is_global else self.barriers + self.cluster_barriers
        number = self._number((buffer.name, at, guard, width, version))
        # The compiler does not hoist a load out of a loop that it has not unrolled.
        loops |= sum(loop.bit for loop in self._loops if not loop.is_unrolled)
        if times := self._once((number, *self._masks), loops):
            masks = self.sample.holds(guard, self._masks)
            self._access(buffer, at, width, "load", times, masks)
        if not is_global:
            return _Value(number, loops, self._fence, _FROM_SHARED)
        waits = [self._named[name].ready for name in at.names if name in self.derived]
        ready = max([self._fence, *waits]) + self._trip(buffer, at) * (self._active > _RARE)
        self._pending = max(self._pending, ready)
        return _Value(number, loops, ready, (at, True))

    def _trip(self, buffer: ir.Buffer, at: Expr) -> float:
        """How long a load takes, in trips to device memory."""
        size = buffer.size.evaluate(self.sizes) * buffer.dtype.bits / 8
        trip = CACHED_TRIP if size <= _SMALL_FOR_L2 or buffer.name in self.cached else 1.0
        serial = next((loop for loop in reversed(self._loops) if not loop.is_unrolled), None)
        if serial is None:
            return trip
        if serial.name not in at.names and self.derived.keys().isdisjoint(at.names):
            return _L1_TRIP
        strides = [
            n for atoms, n in at.terms if len(atoms) == 1 and atoms[0].names == {serial.name}
        ]
        if len(strides) == 1:  # a short stride finds its sector in L1
            trip *= min(1, abs(strides[0]) * buffer.dtype.bits / 8 / SECTOR_BYTES)
        return max(_L1_TRIP, trip)

    def _access(
        self, buffer: ir.Buffer, at: Expr, width: int, kind: str, times: float, masks: Masks
    ) -> None:
        self._pay(_PLAIN, times, "memory")
        self._index(at, _ADDRESS if buffer.space is ir.Space.GLOBAL else _PLAIN)
        if not any(masks):
            return
        indices, repeats = self.sample.evaluate(at), times / self._active
        if buffer.space is ir.Space.SHARED:
            passes, fewest = bank_passes(indices, masks, buffer.dtype.bits / 8, width)
            self.l1_cycles += passes * repeats
            needless = (passes - fewest) * repeats
            self.conflicts[buffer.name] = self.conflicts.get(buffer.name, 0) + needless
            return
        each = global_request(indices, masks, buffer.dtype.bits / 8, width)
        total = Request(*[count * repeats for count in each])
        self.l1_cycles += total.l1_cycles
        requests, is_guarded = repeats * (1 - masks.count(0) / WARPS), masks != self.sample.launched
        self.accesses.append(
            Access(buffer, at, width, kind, self._loops, requests, total, is_guarded)
        )
