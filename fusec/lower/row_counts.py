"""Repeated rows of a long index, found by counting; see Note [Repeated rows]."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from fusec.analysis.in_place import detach_base
from fusec.ir.axes import ParallelType
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant, Operand, Scatter
from fusec.ir.tensor import Memory, Tensor
from fusec.lower.prepare import Tiling, tiled
from fusec.symbolic import ONE, ZERO

_COUNTING: Tiling = ((256, ParallelType.TIDx),)
# Nearly all rows are passed over, so few blocks take many each.
_ROWS: Tiling = (8, ParallelType.TIDy), (8, ParallelType.Unroll)
_COLUMNS: Tiling = (32, ParallelType.TIDx), (128, ParallelType.Serial)


class Count(NamedTuple):
    """Of one index. The first three are stored, each by a kernel."""

    zeros: str
    counts: str  # of each row that the index names; the others stay uninitialised
    again: str  # for each position, whether its row is named more than once
    rows: str  # the index, as a vector


def has_whole_rows(fusion: Fusion, op: Scatter) -> bool:
    """Whether its index varies along its own axis alone, and has no mask."""
    axes = enumerate(fusion[str(op.operands[1])].axes)
    return len(op.operands) == 3 and all(a.is_broadcast == (n != op.axis) for n, a in axes)


@contextmanager
def _building(fusion: Fusion, scatter: Tensor) -> Iterator[Builder]:
    """What it builds is recomputed, unless it needs loops."""
    builder, known = Builder(), len(fusion.tensors)
    builder.fusion, builder.location = fusion, scatter.location
    builder.begin(f"{scatter.name}.rows")
    yield builder
    for name in list(fusion.tensors)[known:]:
        kept = fusion.definitions[name].needs_loops
        memory = Memory.GLOBAL if kept else Memory.LOCAL
        fusion.put(fusion[name]._replace(memory=memory, recomputed=not kept))


def count_rows(fusion: Fusion, op: Scatter) -> Count:
    tensor = fusion[op.results[0]]
    others = [n for n in range(len(tensor.axes)) if n != op.axis]
    with _building(fusion, tensor) as builder:
        firsts = builder.slice(str(op.operands[1]), dict.fromkeys(others, (ZERO, ONE)))
        rows = builder.squeeze(firsts, others)
        blank = builder.full([tensor.shape[op.axis]], 0, DType.INT)
        zeros = builder.scatter(blank, rows, Constant(0, DType.INT), axis=0)
        counts = builder.scatter(zeros, rows, Constant(1, DType.INT), axis=0, accumulate=True)
        again = str(builder.elementwise("gt", builder.index_select(counts, rows, axis=0), 1))
    for name in (zeros, counts, again):
        stored = fusion[name]._replace(memory=Memory.GLOBAL, recomputed=False)
        fusion.put(tiled(fusion, stored, [(stored.loop, _COUNTING)]))
    for name in (zeros, counts):
        detach_base(fusion, name)
    return Count(zeros, counts, again, rows)


def split_by_count(fusion: Fusion, op: Scatter, count: Count) -> tuple[str, str]:
    """Leave to a scatter only the rows that its index repeats.

    Gives the two that take its loops: one stores the other rows, and one stages those.
    """
    tensor, axis, (base, index, source) = fusion[op.results[0]], op.axis, op.operands
    loop, again = [each.size for each in tensor.initial_loop], count.again
    with _building(fusion, tensor) as builder:

        def along(name: Operand) -> str:
            spread = builder.broadcast(str(name), [n != axis for n in range(len(loop))])
            return builder.expand(spread, loop)

        places = along(builder.elementwise("where", again, builder.iota(loop[axis]), -1))
        once = along(builder.elementwise("where", again, -1, builder.cast(count.rows, DType.INT64)))
        repeated = builder.scatter(builder.full(loop, 0, tensor.dtype), places, source, axis=axis)
        staged, mask = builder.gather(repeated, places, axis=axis), along(again)
    distinct, axes = fusion.fresh_name(f"{tensor.name}.distinct"), fusion[repeated].axes
    fusion.put(tensor._replace(name=distinct))
    fusion.define(replace(op, results=(distinct,), operands=(base, once, source)))
    fusion.put(tensor._replace(name=repeated, root=axes, logical=axes, allocation=None, strided=()))
    detach_base(fusion, repeated)
    fusion.define(replace(op, operands=(base, index, staged, mask)))
    late = tensor.unscheduled(Memory.GLOBAL)
    columns = [each for n, each in enumerate(late.loop) if n != axis]
    fusion.put(tiled(fusion, late, [(late.loop[axis : axis + 1], _ROWS), (columns, _COLUMNS)]))
    return distinct, repeated
