"""Views, and the ops that copy, pad and join. Results' shapes come from PyTorch."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from fusec.errors import Refusal
from fusec.ir.builder import Range
from fusec.ir.ops import Operand
from fusec.symbolic import ONE, ZERO, Expr, as_expr, is_nonnegative
from fusec.torch.nodes import (
    arguments_of,
    aten,
    gaps_of,
    hint,
    memory_order,
    prims,
    tensors_of,
    value_of,
)
from fusec.torch.table.rows import Context, row

RESHAPES = {
    aten.view.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    prims.collapse_view.default,
    prims.split_dim.default,
    prims.squeeze.default,
}
ALIASES = {aten.alias.default, aten.detach.default, prims.view_of.default}


@row(*ALIASES, aten.clone, aten.lift_fresh_copy, prims.clone)
def _same(c: Context, x: str, *_: Any) -> str:
    return x


@row(aten.copy.default, aten.copy_.default)
def _copy(c: Context, _: Any, source: Any, *__: Any) -> str:
    if not isinstance(source, str):
        return c.builder.full(c.shape, source, c.dtype)
    if c.dtype.size == 1 and c.dtype.is_float and c.builder.fusion[source].dtype is not c.dtype:
        raise Refusal("it converts to an 8-bit float as it copies")
    return c.expand(source, c.shape)


@row(*RESHAPES)
def _reshape(c: Context, x: str, *_: Any) -> str:
    if c.node.target is aten.unsqueeze.default:
        return c.builder.unsqueeze(x, axis=c.node.args[1])
    return c.builder.reshape(x, c.shape)


def _through_memory(c: Context, x: str, source: torch.Tensor, result: torch.Tensor) -> str:
    """`x`, which lies as `source` does, read as `result`. Both must be the same dense block."""
    extents = {(hint(each.numel()), hint(each.storage_offset())) for each in (source, result)}
    if gaps_of(source) or gaps_of(result) or len(extents) > 1:
        raise Refusal("it is more than a reshape and a permutation")
    order = memory_order(result)
    stored = _permute(c, x, memory_order(source))
    stored = c.builder.reshape(stored, [c.sizes.of(result.shape[at]) for at in order])
    return _permute(c, stored, [order.index(at) for at in range(result.ndim)])


@row(aten.as_strided.default)
def _as_strided(c: Context, x: str, *_: Any) -> str:
    return _through_memory(c, x, *tensors_of(c.node.args[0]), *tensors_of(c.node))


@row(aten.as_strided_scatter.default)
def _set_strided(c: Context, _: str, source: str, *__: Any) -> str:
    (base,), where = tensors_of(c.node.args[0]), arguments_of(c.node)[2:]
    with base.fake_mode:
        part = base.as_strided(*torch.fx.map_arg(where, value_of))
    return _through_memory(c, source, part, base)


@row(aten.expand)
def _expand(c: Context, x: str, *_: Any) -> str:
    return c.expand(x, c.shape)


@row(prims.broadcast_in_dim)
def _broadcast(c: Context, x: str, shape: list[Any], kept: list[int]) -> str:
    return _expand(c, c.builder.broadcast(x, [at not in kept for at in range(len(shape))]))


@row(aten.permute, prims.transpose)
def _permute(c: Context, x: str, order: list[int]) -> str:
    return c.builder.permute(x, order) if c.rank(x) > 1 else x


@row(aten.flip, prims.rev)
def _flip(c: Context, x: str, axes: list[int]) -> str:
    return c.builder.flip(x, axis=axes) if c.rank(x) else x


def position(c: Context, given: Expr | int | None, size: Expr) -> Expr:
    """Where an index or the start of a slice falls. PyTorch guards which of these cases holds."""
    given, hint = as_expr(given or 0), c.sizes.hint
    if any(free_unbacked_symbols(c.sizes.sources[name]) for name in given.names):
        raise Refusal("its position depends on data")
    if hint(given) < 0:
        return given + size if hint(given + size) >= 0 else ZERO
    return given if hint(given) <= hint(size) else size


def part_of(c: Context, x: str, axis: int, start: Expr, count: Expr, step: Any = 1) -> str:
    """`count` elements, from `start` on."""
    if count == 0:
        return c.builder.slice(x, {axis: (ZERO, ZERO)})
    stop = start + count * step  # whole steps, if there is room, need no padding
    if count == 1 or not is_nonnegative(c.builder.shape(x)[axis] - stop):
        stop -= step - 1
    part = c.builder.slice(x, {axis: (start, stop)})
    if step == 1 or count == 1:
        return part
    return c.builder.subscript(part, [*[Range()] * axis, Range(step=step)])


@row(aten.slice.Tensor)
def _slice(c: Context, x: str, axis: int, start: Any, _: Any, step: Any) -> str:
    axis %= c.rank(x)
    return part_of(c, x, axis, position(c, start, c.builder.shape(x)[axis]), c.shape[axis], step)


@row(aten.split_with_sizes)
def _split(c: Context, x: str, _: Any, axis: int) -> list[str]:
    axis %= c.rank(x)
    parts, start = [], ZERO
    for part in tensors_of(c.node):
        count = c.sizes.of(part.shape[axis])
        parts.append(part_of(c, x, axis, start, count))
        start += count
    return parts


@row(aten.cat, prims.cat)
def _cat(c: Context, parts: list[str], axis: int) -> str:
    kept = [str(c.builder.cast(x, c.dtype)) for x in parts if ZERO not in c.builder.shape(x)]
    return c.builder.cat(kept, axis=axis)


@row(aten.constant_pad_nd)
def _pad(c: Context, x: str, widths: list[Any], value: Any) -> str:
    pairs = [widths[at : at + 2] for at in range(0, len(widths), 2)]
    return c.builder.pad(x, [[0, 0]] * (c.rank(x) - len(pairs)) + pairs[::-1], value)


@row(aten.repeat)
def _repeat(c: Context, x: str, counts: list[Any]) -> str:
    sizes = [ONE] * (len(counts) - c.rank(x)) + c.builder.shape(x)
    pairs = [pair for count, size in zip(counts, sizes, strict=True) for pair in (count, size)]
    apart = c.builder.reshape(x, [each for size in sizes for each in (ONE, size)])
    return c.builder.reshape(c.builder.expand(apart, pairs), c.shape)


@row(aten.unfold)
def _unfold(c: Context, x: str, axis: int, size: Any, step: Any) -> str:
    if not c.rank(x):
        return c.builder.reshape(x, c.shape)
    axis %= c.rank(x)
    starts = c.along(c.builder.iota(c.shape[axis], 0, step), 0, 2)
    index = c.apply("add", starts, c.builder.iota(size))
    windows = c.builder.index_select(x, index, axis=axis)
    return c.builder.permute(windows, [*range(axis + 1), *range(axis + 2, c.rank(x) + 1), axis + 1])


def _diagonal_last(rank: int, first: int, second: int) -> list[int]:
    pair = [first % rank, second % rank]
    return [at for at in range(rank) if at not in pair] + pair


@row(aten.diagonal.default)
def _diagonal(c: Context, x: str, offset: Any, first: int, second: int) -> str:
    builder = c.builder
    x = builder.permute(x, _diagonal_last(c.rank(x), first, second))
    *outer, rows, columns = builder.shape(x)
    start = as_expr(offset) if c.sizes.hint(offset) >= 0 else -columns * offset
    index = builder.iota(c.shape[-1], start, columns + 1)
    return builder.index_select(builder.reshape(x, [*outer, rows * columns]), index, axis=-1)


@row(aten.diagonal_scatter)
def _set_diagonal(c: Context, x: str, source: str, offset: Any, first: int, second: int) -> Operand:
    builder, rank = c.builder, c.rank(x)
    order = _diagonal_last(rank, first, second)
    # The diagonal counts along whichever of the two axes it starts at 0 in.
    counting, other = order[-2:] if c.sizes.hint(offset) >= 0 else order[:-3:-1]
    missing = c.shape[counting] - builder.shape(source)[-1]
    source = builder.pad(builder.cast(source, c.dtype), [[0, 0]] * (rank - 2) + [[0, missing]])
    placed = [*order[:-2], counting, other]
    source = builder.broadcast(source, [False] * (rank - 1) + [True])
    source = builder.permute(source, [placed.index(at) for at in range(rank)])
    row, column = (c.along(builder.iota(c.shape[at]), at, rank) for at in order[-2:])
    return c.apply("where", c.apply("eq", c.apply("sub", column, row), offset), source, x)
