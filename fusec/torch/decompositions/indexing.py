"""Scatters that reduce, and the gradients of ops that look elements up."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp.decompositions import embedding_dense_backward, index_add, index_copy
from torch.nn.functional import pad

from fusec.torch.nodes import aten, hint


def _without_wrapping(
    function: Any, x: Tensor, axis: int, index: Tensor, *rest: Any, **named: Any
) -> Any:
    """PyTorch spells these ops with a subscript, to which a negative index would be in range."""
    size = x.shape[axis] if x.ndim else 1
    return function(x, axis, torch.where(index < 0, size, index), *rest, **named)


def _index_fill(x: Tensor, axis: int, index: Tensor, value: Any) -> Any:
    """Unlike `index_copy`, with which PyTorch spells it, it takes negative indices."""
    value = value.to(x.device, x.dtype) if torch.is_tensor(value) else x.new_full((), value)
    if not x.ndim:
        return aten.index_put(x.view(1), [index.reshape(-1)], value).view(()).clone()
    return aten.index_put(x, [None] * (axis % x.ndim) + [index.reshape(-1)], value)


def _embedding_backward(
    gradient: Tensor, ids: Tensor, rows: Any, padding: Any, by_frequency: bool
) -> Tensor:
    """The sums need 32 bits. If most rows get nothing, only those that get something have them."""
    count = ids.numel()
    ids = torch.where((ids >= 0) & (ids < rows) & (ids != padding), ids, rows)
    if gradient.itemsize > 2 or not 0 < 2 * hint(count) <= hint(rows):
        return embedding_dense_backward(gradient, ids, rows, -1, by_frequency)
    ids = ids.reshape(-1).long()
    # Of the positions that name one row, any will do as the place of its sum.
    positions = torch.arange(count, device=ids.device)
    places = ids.new_full((rows + 1,), -1).scatter(0, ids, positions)
    flat = gradient.reshape(count, gradient.shape[-1])
    sums = embedding_dense_backward(flat, places.gather(0, ids), count, -1, by_frequency)
    return torch.where(places[:-1, None] >= 0, sums.index_select(0, places[:-1].clamp(min=0)), 0)


def _scatter_reduce(
    x: Tensor, axis: int, index: Tensor, source: Tensor, how: str, *, include_self: bool = True
) -> Any:
    """In terms of those that take what is there as one more term, and keep no count."""
    if (include_self and how != "mean") or x.dtype is torch.bool:
        return NotImplemented
    limits = None if x.is_floating_point() else torch.iinfo(x.dtype)
    ends = (limits.min, limits.max) if limits else (-torch.inf, torch.inf)
    identity = {"prod": 1, "amax": ends[0], "amin": ends[1]}.get(how, 0)
    start = x if include_self else x.scatter(axis, index, identity)
    total = start.scatter_reduce(axis, index, source, "sum" if how == "mean" else how)
    if how != "mean":
        return total
    ones = torch.ones_like(index, dtype=torch.int32)
    counts = torch.full_like(x, include_self, dtype=torch.int32).scatter_add(axis, index, ones)
    return total.div(counts.clamp(min=1), rounding_mode="floor" if limits else None)


def _index_reduce(
    x: Tensor, axis: int, index: Tensor, source: Tensor, *how: Any, **more: Any
) -> Any:
    if not x.ndim or not source.ndim:
        return NotImplemented
    spread = index.long().view(-1, *[1] * (x.ndim - 1 - axis % x.ndim)).expand(source.shape)
    return x.scatter_reduce(axis, spread, source, *how, **more)


def _masked_scatter_backward(gradient: Tensor, mask: Tensor, shape: list[Any]) -> Tensor:
    flat, mask = gradient.reshape(-1), mask.expand(gradient.shape).reshape(-1)
    size = torch.Size(shape).numel()
    places = torch.where(mask, mask.cumsum(0) - 1, size)  # one more place takes all the rest
    return flat.new_zeros(size + 1).scatter(0, places, flat)[:-1].view(shape)


def _first_nonzeros(x: Tensor, *, size: Any, fill_value: int = -1) -> Any:
    if not x.ndim or 0 in x.shape:
        return NotImplemented
    mask = x.reshape(-1) != 0
    places = torch.where(mask, mask.cumsum(0) - 1, size).clamp(max=size)
    flat = places.new_full((size + 1,), -1)
    flat = flat.scatter(0, places, torch.arange(x.numel(), device=x.device))[:-1]
    columns = [flat // x.shape[at + 1 :].numel() % x.shape[at] for at in range(x.ndim)]
    return torch.where(flat[:, None] < 0, fill_value, torch.stack(columns, 1))


def _replication_backward(gradient: Tensor, x: Tensor, widths: list[Any]) -> Any:
    if any(width < 0 for width in widths):
        return NotImplemented
    for inner in range(len(widths) // 2):
        at, (before, after) = -1 - inner, widths[2 * inner : 2 * inner + 2]
        size, others = x.shape[at], [0, 0] * inner
        first, own, last = gradient.split([before, size, after], at)
        gradient = (
            own
            + pad(first.sum(at, keepdim=True), [*others, 0, size - 1])
            + pad(last.sum(at, keepdim=True), [*others, size - 1, 0])
        )
    return gradient


def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    flat = x.reshape(-1).index_put([index.reshape(-1)], source.reshape(-1), accumulate)
    return flat.view(x.shape)


INDEXING = {
    aten.index_add.default: partial(_without_wrapping, index_add),
    aten.index_copy.default: partial(_without_wrapping, index_copy),
    aten.index_fill.int_Scalar: _index_fill,
    aten.index_fill.int_Tensor: _index_fill,
    aten.embedding_dense_backward.default: _embedding_backward,
    aten.scatter_reduce.two: _scatter_reduce,
    aten.index_reduce.default: _index_reduce,
    aten.masked_scatter_backward.default: _masked_scatter_backward,
    aten.replication_pad1d_backward.default: _replication_backward,
    aten.replication_pad2d_backward.default: _replication_backward,
    aten.replication_pad3d_backward.default: _replication_backward,
    aten.nonzero_static.default: _first_nonzeros,
    aten.put.default: _put,
}
