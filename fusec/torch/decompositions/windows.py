"""Pooling over windows that are large or uneven, one axis at a time."""

from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true


def wide(x: Tensor) -> Tensor:
    return x if x.dtype is torch.float64 else x.float()


def laid_out_like(value: Tensor, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return value.to(dtype or x.dtype).contiguous(memory_format=suggest_memory_format(x))


def repeated(y: Tensor, at: int, count: Any) -> Tensor:
    shape = [*y.shape]
    shape.insert(y.ndim + at + 1, count)
    return y.unsqueeze(at).expand(shape).flatten(at - 1, at)


class Spans(NamedTuple):
    """The windows along one axis."""

    at: int  # from the end, so negative
    starts: Tensor
    stops: Tensor
    longest: Any
    are_tiles: bool = False

    def along(self, x: Tensor) -> Tensor:
        return x.view(*x.shape, *[1] * (-self.at - 1))

    def positions(self) -> Tensor:
        return self.starts[:, None] + torch.arange(self.longest, device=self.starts.device)

    def contents(self, x: Tensor) -> Tensor:
        """With an axis for the windows and one within them. A short one repeats its last."""
        if not self.are_tiles:
            x = x.index_select(self.at, self.positions().minimum(self.stops[:, None] - 1).view(-1))
        return x.unflatten(self.at, (self.starts.shape[0], self.longest))


def summed(x: Tensor, spans: Spans) -> Tensor:
    is_inside = spans.along(spans.positions() < spans.stops[:, None])
    terms = spans.contents(x)
    return (terms if spans.are_tiles else torch.where(is_inside, terms, 0)).sum(spans.at)


def largest(x: Tensor, axes: list[Spans]) -> tuple[Tensor, Tensor]:
    """Each window's maximum and its position; of equal ones, the first in row-major order."""
    best, index, inside = x, None, 1
    for spans in reversed(axes):
        best, tap = spans.contents(best).max(spans.at, keepdim=True)
        position = (spans.along(spans.starts[:, None]) + tap) * inside
        if index is not None:
            position = position + spans.contents(index).gather(spans.at, tap)
        best, index = best.squeeze(spans.at), position.squeeze(spans.at)
        inside *= x.shape[spans.at]
    return laid_out_like(best, x), laid_out_like(index, x, torch.int64)


def to_the_largest(rank: int, gradient: Tensor, x: Tensor, index: Tensor) -> Tensor:
    terms = wide(gradient).flatten(-rank)
    total = torch.zeros_like(x.flatten(-rank), dtype=terms.dtype)
    return laid_out_like(total.scatter_add(-1, index.flatten(-rank), terms).view(x.shape), x)


def _adaptive(at: int, size: Any, count: Any, like: Tensor) -> Spans:
    windows = torch.arange(count, device=like.device)
    starts, stops = windows * size // count, ((windows + 1) * size + count - 1) // count
    are_tiles = statically_known_true(size % count == 0)
    return Spans(at, starts, stops, size // count + 2 * (not are_tiles), are_tiles)


def _adaptive_axes(x: Tensor, counts: Any) -> list[Spans]:
    return [_adaptive(at, x.shape[at], n, x) for at, n in enumerate(counts, -len(counts))]


def _shared(x: Tensor, spans: Spans) -> Tensor:
    return x / (spans.longest if spans.are_tiles else spans.along(spans.stops - spans.starts))


def adaptive_average(_: int, x: Tensor, counts: list[Any]) -> Any:
    if not x.is_floating_point() or 0 in counts:
        return NotImplemented
    axes = _adaptive_axes(x, counts)
    return laid_out_like(reduce(_shared, axes, reduce(summed, axes, wide(x))), x)


def adaptive_average_backward(rank: int, gradient: Tensor, x: Tensor) -> Any:
    """The windows that cover an input are its window in pooling the other way."""
    if 0 in gradient.shape[-rank:]:
        return NotImplemented
    axes = _adaptive_axes(x, gradient.shape[-rank:])
    share = reduce(_shared, axes, wide(gradient))
    for spans in axes:
        if spans.are_tiles:
            share = repeated(share, spans.at, spans.longest)
        else:
            share = summed(share, _adaptive(spans.at, share.shape[spans.at], x.shape[spans.at], x))
    return laid_out_like(share, x)


def adaptive_largest(_: int, x: Tensor, counts: list[Any]) -> Any:
    return NotImplemented if 0 in counts else largest(x, _adaptive_axes(x, counts))
