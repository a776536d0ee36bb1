"""Kernel IR, run for a batch of lanes in lockstep.

Lockstep is one of the orders that a GPU may take. Every race is a fault, so it stands for all.
"""

from collections.abc import Mapping, Sequence
from typing import Any, assert_never

import numpy as np

from fusec.errors import Fault
from fusec.ir.ops import Constant
from fusec.lower import kernel_ir as ir
from fusec.lower.plan import Kernel
from fusec.reference.numerics import Array, apply, constant_value, convert
from fusec.reference.philox import draw
from fusec.simulator.lanes import Lanes, Mask
from fusec.simulator.memory import Memory, Registers
from fusec.symbolic import Expr, Guard, Symbol
from fusec.symbolic.expr import MEANINGS
from fusec.target import VECTOR_BYTES, WARP

_INT32 = 2**31


class Interpreter:
    def __init__(
        self,
        kernel: Kernel,
        lanes: Lanes,
        names: Mapping[str, Any],
        alignment: Mapping[str, int],
        sizes: Mapping[str, int],
    ) -> None:
        """`names` are the sizes that the kernel is passed. The caller adds scalars and buffers."""
        self.kernel, self.lanes, self.alignment, self.sizes = kernel, lanes, alignment, sizes
        self.indices: dict[str, Any] = {**names, **lanes.builtins()}
        self.variables: dict[str, Array] = {}
        self.buffers: dict[str, Memory | Registers] = {}
        self.remote_store: int | None = None  # the time of the last store to another block
        self.arrived: dict[str, Array] = {}  # for each open mailbox, the bytes in each block's

    def run(self) -> None:
        self.execute(self.kernel.body, None)
        if self.remote_store is not None and self.lanes.cluster_barrier.max() <= self.remote_store:
            raise Fault(
                "race: no cluster barrier follows a store to another block, which may end first"
            )

    def execute(self, body: Sequence[ir.Statement], mask: Mask) -> None:
        introduced: list[tuple[dict[str, Any], str]] = []

        def introduce(scope: dict[str, Any], name: str, value: Any) -> None:
            if name in scope:
                raise Fault(f"{name} is defined twice in one scope")
            scope[name] = value
            introduced.append((scope, name))

        for statement in body:
            match statement:
                case ir.Let(variable, value):
                    introduce(
                        self.variables,
                        variable.name,
                        convert(self.value(value, mask), variable.dtype),
                    )
                case ir.Store():
                    self.store(statement, mask)
                case ir.If(condition, then, otherwise):
                    holds = self.value(condition, mask).astype(bool)
                    for branch, taken in ((then, holds), (otherwise, ~holds)):
                        if branch and (inner := _narrowed(mask, taken)) is not False:
                            self.execute(branch, inner)
                case ir.For():
                    self.loop(statement, mask)
                case ir.Declare(buffer, fill):
                    start = fill and convert(constant_value(fill), buffer.dtype)
                    registers = Registers(
                        buffer.name, buffer.dtype, buffer.size.evaluate({}), start
                    )
                    introduce(self.buffers, buffer.name, registers)
                case ir.LetIndex():
                    introduce(self.indices, statement.name, self.checked_index(statement, mask))
                case ir.VectorLoad():
                    self.vector_load(statement, mask)
                case ir.VectorStore():
                    self.vector_store(statement, mask)
                case ir.VectorMove():
                    self.vector_move(statement, mask)
                case ir.Prefetch(source, at):
                    self.locate(source, self.index(at, mask), mask, "prefetches")
                case ir.Barrier(cluster, mailbox, incoming, threads):
                    self.barrier(cluster, threads, mask)
                    if mailbox:
                        self.receive(mailbox, incoming, mask)
                case _:
                    assert_never(statement)
        for scope, name in introduced:
            del scope[name]

    def checked_index(self, let: ir.LetIndex, mask: Mask) -> Any:
        index = self.value(let.value, mask).astype(np.int64)
        outside = (index < 0) | (index >= self.index(let.extent, mask))
        if let.is_within and (hit := self.lanes.first_where(outside, mask, index)):
            raise Fault(f"out of bounds: the unchecked index {let.name} is {hit[1]} in {hit[0]}")
        index = np.where(outside, -1, index)
        return index if index.ndim else int(index)

    def loop(self, loop: ir.For, mask: Mask) -> None:
        extent = self.index(loop.extent, mask)
        most = extent if isinstance(extent, int) else int(self.lanes.active(extent, mask).max())
        if loop.name in self.indices:
            raise Fault(f"{loop.name} is defined twice in one scope")
        positions = range(most)[:: -1 if loop.backward else 1]
        for position in positions:
            self.indices[loop.name] = position
            self.execute(loop.body, _narrowed(mask, position < extent))
        self.indices.pop(loop.name, None)

    def index(self, expr: Expr, mask: Mask) -> Any:
        """A Python integer if it is the same in all lanes, else an array."""
        uniform, varying = 0, None
        for monomial, coefficient in expr.terms:
            term: Any = coefficient
            for atom in monomial:
                if isinstance(atom, Symbol):
                    factor = _find(self.indices, atom.name)
                else:
                    factor = MEANINGS[atom.function](*[self.index(a, mask) for a in atom.args])  # type: ignore[attr-defined]
                term = factor if isinstance(term, int) and term == 1 else term * factor
            if isinstance(term, int):
                uniform += term
            else:
                varying = term if varying is None else varying + term
        if varying is None:
            value, low, high = uniform, uniform, uniform
        else:
            value = varying + uniform if uniform else varying
            low, high = (value.min(), value.max()) if self.kernel.index_bits == 32 else (0, 0)
        if self.kernel.index_bits == 32 and not -_INT32 <= low <= high < _INT32:  # noqa: SIM102
            if hit := self.lanes.first_where((value < -_INT32) | (value >= _INT32), mask, value):
                raise Fault(f"overflow: the 32-bit index {expr} is {hit[1]} in {hit[0]}")
        return value

    def holds(self, guard: Guard, mask: Mask) -> Any:
        """Like `&&`, it looks at a condition only where those before it hold."""
        holds: Any = True
        for condition in guard:
            met = self.index(condition, mask) >= 0
            if met is False or (inner := _narrowed(mask, met)) is False:
                return False
            if inner is not mask:
                holds, mask = met if holds is True else holds & met, inner
        return holds

    def value(self, value: ir.Value, mask: Mask) -> Array:
        match value:
            case ir.Variable():
                return _find(self.variables, value.name)  # type: ignore[no-any-return]
            case ir.Apply():
                return convert(self.applied(value, mask), value.dtype)
            case Constant():
                return constant_value(value)
            case ir.Load(buffer, at, guard):
                holds = self.holds(guard, mask)
                if holds is True:
                    return self.read(buffer, self.index(at, mask), mask)
                zero = convert(0, buffer.dtype)
                if holds is False:
                    return zero
                mask = holds if mask is None else mask & holds
                return np.where(holds, self.read(buffer, self.index(at, mask), mask), zero)
            case ir.IndexValue(expr, dtype):
                return convert(self.index(expr, mask), dtype)
            case ir.Holds(guard):
                return np.asarray(self.holds(guard, mask))
            case ir.Shuffle():
                return self.shuffle(value, mask)
            case _:
                assert_never(value)

    def applied(self, call: ir.Apply, mask: Mask) -> Array:
        function, operands = call.function, [self.value(call.operands[0], mask)]
        for place, operand in enumerate(call.operands[1:]):
            inner: Any = mask
            if function in ("where", "and", "or") and not isinstance(
                operand, ir.Variable | Constant
            ):
                # C++ evaluates only the operands that it needs.
                chosen = operands[0].astype(bool)
                inner = _narrowed(mask, ~chosen if place or function == "or" else chosen)
            operands.append(
                convert(0, operand.dtype) if inner is False else self.value(operand, inner)
            )
        if function.startswith("random_"):
            seed, offset, position = operands
            return draw(function.removeprefix("random_"), seed, offset, position, call.dtype)
        return apply(function, operands, call.dtype)

    def locate(self, buffer: ir.Buffer, at: Any, mask: Mask, verb: str) -> Memory | Registers:
        """The buffer's storage, once it is known to hold `at`."""
        storage: Memory | Registers = _find(self.buffers, buffer.name)
        low, high = (at, at) if isinstance(at, int) else (at.min(), at.max())
        if not 0 <= low <= high < storage.length and (
            hit := self.lanes.first_where((at < 0) | (at >= storage.length), mask, at)
        ):
            raise Fault(
                f"out of bounds: {hit[0]} {verb} {buffer.name}[{hit[1]}], "
                f"which has {storage.length} elements"
            )
        return storage

    def read(self, buffer: ir.Buffer, at: Any, mask: Mask) -> Array:
        storage = self.locate(buffer, at, mask, "reads")
        if buffer.space is ir.Space.SHARED:
            at = at + self.lanes.rows * storage.length
        return storage.read(at, mask, self.lanes)

    def write(
        self, buffer: ir.Buffer, at: Any, value: Array, mask: Mask, how: ir.Store | None = None
    ) -> None:
        storage, value = self.locate(buffer, at, mask, "writes"), convert(value, buffer.dtype)
        if isinstance(storage, Registers):
            return storage.write(at, value, mask, self.lanes)
        if buffer.space is ir.Space.SHARED:
            rows = self.lanes.rows
            if how and how.rank is not None:
                rows = self.remote_rows(how.rank, mask)
                if how.mailbox:
                    arrived = _find(self.arrived, how.mailbox.name)
                    np.add.at(arrived, self.lanes.active(rows, mask), buffer.dtype.size)
            at = at + rows * storage.length
        elif buffer.name not in self.kernel.written:
            raise Fault(f"it writes {buffer.name}, which its launch plan says it only reads")
        return storage.write(
            at, value, mask, self.lanes, how and how.combine, bool(how and how.scattered)
        )

    def store(self, store: ir.Store, mask: Mask) -> None:
        self.write(
            store.buffer, self.index(store.at, mask), self.value(store.value, mask), mask, store
        )

    def remote_rows(self, rank_index: Expr, mask: Mask) -> Array:
        lanes, rank = self.lanes, self.index(rank_index, mask)
        if hit := lanes.first_where((rank < 0) | (rank >= lanes.cluster_blocks), mask, rank):
            raise Fault(
                f"out of bounds: {hit[0]} writes to block {hit[1]} "
                f"of a cluster of {lanes.cluster_blocks}"
            )
        rows: Array = lanes.rows - lanes.rows % lanes.cluster_blocks + rank
        if hit := lanes.first_where(
            (rows != lanes.rows) & (lanes.cluster_barrier[:, None] == 0), mask
        ):
            raise Fault(
                f"race: {hit[0]} writes to another block before any cluster barrier, "
                "so that block may not have started"
            )
        if lanes.cluster_blocks > 1:
            self.remote_store = lanes.clock
        return rows

    def vector_start(self, buffer: ir.Buffer, start: Expr, width: int, mask: Mask) -> Any:
        """The index of a vector's first element, once it is known to be aligned."""
        at, size = self.index(start, mask), width * buffer.dtype.bits // 8
        if buffer.space is not ir.Space.REGISTER and (
            not 0 < size <= VECTOR_BYTES or size & (size - 1)
        ):
            raise Fault(f"misaligned: no access moves {size} bytes of {buffer.name} at once")
        if (
            buffer.space is ir.Space.GLOBAL
            and self.alignment.get(buffer.name, buffer.dtype.size) % size
        ):
            raise Fault(
                f"misaligned: the launch plan does not require {buffer.name} "
                f"to be aligned to {size} bytes"
            )
        if hit := self.lanes.first_where(at % width != 0, mask, at):
            raise Fault(
                f"misaligned: {hit[0]} accesses {width} elements from {buffer.name}[{hit[1]}]"
            )
        return at

    def vector_load(self, load: ir.VectorLoad, mask: Mask) -> None:
        width = load.target.packed
        source = self.vector_start(load.source, load.source_at, width, mask)
        target = self.vector_start(load.target, load.target_at, width, mask)
        zero = convert(0, load.source.dtype)
        for k in range(width):
            inside = not load.clipped or source + k < load.source.size.evaluate(self.sizes)
            inner = _narrowed(mask, inside)
            value = zero if inner is False else self.read(load.source, source + k, inner)
            self.write(
                load.target,
                target + k,
                value if inner is mask else np.where(inside, value, zero),
                mask,
            )

    def vector_store(self, store: ir.VectorStore, mask: Mask) -> None:
        target = self.vector_start(store.target, store.target_at, store.width, mask)
        source = self.index(store.source_at, mask)
        element = ir.Load(store.source, store.source_at)
        how = ir.Store(store.target, store.target_at, element, store.combine, store.scattered)
        for k in range(store.width):
            value = self.read(store.source, source + k, mask)
            if store.saturates:
                value = apply("saturate", [value], store.target.dtype)
            self.write(store.target, target + k, value, mask, how)

    def vector_move(self, move: ir.VectorMove, mask: Mask) -> None:
        """Elements that were never written may be moved, but are still not to be read."""
        width, shift = move.target.packed, self.index(move.shift, mask)
        source = self.vector_start(move.source, move.source_at, width, mask)
        target = self.vector_start(move.target, move.target_at, width, mask)
        if hit := self.lanes.first_where((shift < 0) | (shift >= width), mask, shift):
            raise Fault(f"out of bounds: {hit[0]} shifts a vector of {width} elements by {hit[1]}")
        origin = self.locate(
            move.source, source + width * (1 + (move.shift != 0)) - 1, mask, "reads"
        )
        self.locate(move.source, source, mask, "reads")
        assert isinstance(origin, Registers)
        moved = [origin.peek(source + shift + k, mask, self.lanes) for k in range(width)]
        for k, (value, defined) in enumerate(moved):
            registers = self.locate(move.target, target + k, mask, "writes")
            assert isinstance(registers, Registers)
            registers.write(target + k, value, mask, self.lanes, defined)

    def together(self, mask: Mask, count: int, what: str) -> None:
        """Each run of `count` threads must be active as a whole, or not at all."""
        lanes = self.lanes
        if mask is None and (what != "shuffle" or lanes.threads % WARP == 0):
            return
        present = np.broadcast_to(True if mask is None else mask, lanes.shape)
        if what == "shuffle":  # the threads that a block's last warp lacks never arrive
            present = np.pad(present, ((0, 0), (0, -lanes.threads % WARP)))
        groups = present.reshape(-1, count)
        torn = (groups & ~groups.all(1, keepdims=True)).reshape(lanes.blocks, -1)
        if hit := lanes.first_where(torn[:, : lanes.threads], None):
            raise Fault(
                f"divergence: {hit[0]} reaches a {what} without all {count} threads that must"
            )

    def barrier(self, cluster: bool, threads: int | None, mask: Mask) -> None:
        lanes = self.lanes
        if threads is None:
            self.together(mask, lanes.threads * (lanes.cluster_blocks if cluster else 1), "barrier")
        else:
            present = np.broadcast_to(True if mask is None else mask, lanes.shape)
            wrong = (present != (np.arange(lanes.threads) < threads)).any(1, keepdims=True)
            if hit := lanes.first_where(wrong, mask):
                problem = f"a barrier of the first {threads} threads with others than those"
                raise Fault(f"divergence: {hit[0]} reaches {problem}")
        lanes.pass_barrier(
            ... if mask is None else np.broadcast_to(mask, lanes.shape)[:, 0], cluster, threads
        )

    def receive(self, mailbox: ir.Buffer, incoming: Expr | None, mask: Mask) -> None:
        if incoming is not None:
            arrived, awaited = _find(self.arrived, mailbox.name), self.index(incoming, mask)
            waiting = np.broadcast_to(True if mask is None else mask, self.lanes.shape).any(1)
            if (wrong := arrived[waiting & (arrived != awaited)]).size:
                raise Fault(f"deadlock: a block waits for {awaited} bytes, but gets {wrong[0]}")
        self.arrived[mailbox.name] = np.zeros(self.lanes.blocks, np.int64)

    def shuffle(self, shuffle: ir.Shuffle, mask: Mask) -> Array:
        self.together(mask, WARP, "shuffle")
        value, threads = self.value(shuffle.value, mask), np.arange(self.lanes.threads)
        if not value.ndim or value.shape[1] == 1:
            return value
        sources = threads ^ int(self.value(shuffle.amount, mask)) % WARP
        return value.take(sources, axis=1, mode="clip")


def _find(scope: Mapping[str, Any], name: str) -> Any:
    if name not in scope:
        raise Fault(f"{name} is used where it is not defined")
    return scope[name]


def _narrowed(mask: Mask, condition: Any) -> Any:
    """The active lanes in which `condition` holds: `mask` itself if all, False if none."""
    if isinstance(condition, bool) or not condition.ndim:
        return mask if condition else False
    if condition.all():
        return mask
    inner = condition if mask is None else mask & condition
    return inner if inner.any() else False
