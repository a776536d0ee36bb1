"""A kernel's accesses to global and shared memory: its loads, and its stores as vectors."""

from __future__ import annotations

from typing import NamedTuple

from fusec.ir.dtypes import DType
from fusec.lower.atomics import added_in_runs, moving_pick
from fusec.lower.code import Code, apply, converted, over, position_in, when
from fusec.lower.kernel_ir import (
    Apply,
    Buffer,
    Holds,
    If,
    Load,
    Space,
    Statement,
    Store,
    Value,
    VectorStore,
)
from fusec.lower.loads import Loads
from fusec.lower.runs import Access, Run, growing_runs
from fusec.lower.stages import Loop
from fusec.symbolic import Expr, as_expr, guard, product, residue
from fusec.target import VECTOR_BYTES

_ADDED_AS_VECTORS = (DType.FLOAT, DType.HALF, DType.BFLOAT16)


class _Vectors(NamedTuple):
    """A run of stores that covers consecutive elements, each once."""

    run: Run
    start: Expr  # its first element
    width: int


class Accesses:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.alignment: dict[str, int] = {}  # complete once the code is finished
        self.load = Loads(code, self._require_alignment).load

    def _require_alignment(self, buffer: Buffer, width: int) -> None:
        wanted = width * buffer.dtype.bits // 8
        self.alignment[buffer.name] = max(wanted, self.alignment.get(buffer.name, 0))

    def store(
        self, access: Access, value: Value, scattered: bool = False, combine: str | None = None
    ) -> None:
        """With `combine`, atomically."""
        code, target = self.code, access.buffer
        value, tile = converted(value, target.dtype), self._tile(access)
        plain = combine is None or (combine == "add" and target.dtype in _ADDED_AS_VECTORS)
        vectors = self._vectors(access, tile) if code.vectorized and plain else None
        if vectors is None:
            store = Store(target, access.at, value, combine, scattered)
            code.add(*when(guard(access.conditions), [store]))
            return
        run, start, width = vectors
        self._require_alignment(target, width)
        narrowing = "cast" if target.dtype.is_float else "saturate"
        if isinstance(value, Apply) and value.function == narrowing:
            wide = value.operands[0]
            value = wide if wide.dtype is DType.FLOAT and target.dtype.size < 4 else value
        # Loops inside the run that move the address far, as in a transpose, each fill a row.
        tile = tile[tile.index(run.loops[0]) :]
        far, count = [loop for loop in tile if loop not in run.loops], len(run.offsets)
        size, row = product(loop.extent for loop in tile), position_in(far) * count
        lanes = code.registers(f"{target.name}.lanes", value.dtype, size, depth=-1 - len(tile))
        slot = row + access.at - start
        code.add(Store(lanes, slot, value))

        # A grid that walks the rows keeps its partial results and weights in L2 for longer.
        walking = code.rereading or any(frame.prefetched for frame in code.frames)
        last_use = walking and target.space is Space.GLOBAL and not combine

        def whole_run(at: Expr, source: Buffer) -> list[Statement]:
            return [
                VectorStore(target, at + k, source, row + k, width, scattered, last_use, combine)
                for k in map(as_expr, range(0, count, width))
            ]

        stores = whole_run(start, lanes)
        uniform, partial, whole = [], [], [-residue(start, width)]
        for condition in guard(access.conditions):
            bound = run.bound(condition, range(count))
            assert bound
            if bound.least == bound.most:
                uniform.append(bound.key + bound.least)
            else:
                partial.append(condition)
                whole.append(bound.key + bound.least)
        is_sum = combine and lanes.dtype is DType.FLOAT and not far
        if guard(whole):
            element: Value = Load(lanes, slot)
            if lanes.dtype is not target.dtype:
                element = apply(narrowing, element, dtype=target.dtype)
            one = Store(target, access.at, element, combine, scattered)
            stores = [If(Holds(guard(whole)), stores, over(run.loops, when(guard(partial), [one])))]
        elif is_sum and (pick := moving_pick(code, start, code.depth - len(tile))):
            stores, uniform = added_in_runs(code, pick, start, guard(uniform), lanes, whole_run), []
        code.frames[-len(tile)].after += over(far, when(guard(uniform), stores))

    def _tile(self, access: Access) -> list[Loop]:
        """The innermost unrolled loops, as far out as each moves the address."""
        code, tile = self.code, []
        for depth in range(code.depth, code.tile_depth, -1):
            loop = code.frames[depth].loop
            if not loop or loop.name not in access.at.names or code.picks(access.names, depth):
                break
            tile.append(loop)
        return tile[::-1]

    def _vectors(self, access: Access, tile: list[Loop]) -> _Vectors | None:
        """The shortest run with the widest vectors; best, those that are known to be aligned."""
        dtype, aligned, shifting = access.buffer.dtype, [], []
        for run in growing_runs(access.at, tile, gap=1):
            count, start = len(run.offsets), access.at - run.offset + min(run.offsets)
            if len(set(run.offsets)) < count or not all(map(run.split, guard(access.conditions))):
                break
            widest = width = min(count & -count, dtype.elements_in(VECTOR_BYTES))
            while residue(start, width) != 0:
                width //= 2
            if width > 1:
                aligned.append(_Vectors(run, start, width))
            elif widest > 1 and residue(start, widest).range[0] == 0:
                shifting.append(_Vectors(run, start, widest))
        return max(aligned or shifting[:1], key=lambda each: each.width, default=None)
