"""Pooling as shifted slices. PyTorch has no such decompositions, or ones that need atomics."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from math import inf, prod
from operator import add
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._meta_registrations import pooling_output_shape
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn.functional import pad

from fusec.torch.decompositions.windows import (
    Spans,
    adaptive_average,
    adaptive_average_backward,
    adaptive_largest,
    laid_out_like,
    largest,
    repeated,
    summed,
    to_the_largest,
    wide,
)
from fusec.torch.nodes import aten

_NARROW = torch.uint8, torch.int16
_MOST_TAPS = 64  # each is an op of its own; larger windows are reduced one axis at a time


class _Axis(NamedTuple):
    """Window `w` covers the inputs at w * stride - padding + tap * dilation."""

    at: int  # from the end, so negative
    size: Any
    windows: Any
    taps: int
    stride: int
    padding: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def counting(self, count: Any, like: Tensor) -> Tensor:
        counted = torch.arange(count, dtype=torch.int32, device=like.device)
        return counted.view(-1, *[1] * (-self.at - 1))

    def starts(self, like: Tensor) -> Tensor:
        return self.counting(self.windows, like) * self.stride - self.padding

    @property
    def overlap(self) -> int:
        """How many windows may cover one input."""
        return -(-self.reach // self.stride)

    def spans(self, like: Tensor) -> "Spans":
        starts = self.starts(like).view(-1)
        stops = (starts + self.taps).clamp(max=self.size)
        return Spans(self.at, starts.clamp(min=0), stops, self.taps)


def _axes(rank: int, x: Tensor, ceil_mode: bool, *lists: Sequence[Any]) -> list[_Axis] | None:
    """`lists` are the op's kernel size, stride, padding and dilation. None if it is not for us."""
    columns = [
        [*each] * (rank // len(each)) for each in (lists[0], lists[1] or lists[0], *lists[2:])
    ]
    if not x.is_floating_point() or not all(type(n) is int for each in columns for n in each):
        return None
    return [
        _Axis(at, x.shape[at], pooling_output_shape(x.shape[at], k, p, s, d, ceil_mode), k, s, p, d)
        for at, k, s, p, d in zip(range(-rank, 0), *columns, strict=True)
    ]


def _has_many_taps(axes: list[_Axis]) -> bool:
    return prod(axis.taps for axis in axes) > _MOST_TAPS


def _taps(x: Tensor, axes: list[_Axis], fill: float) -> list[Tensor]:
    """For each position in a window, in row-major order, what every window holds there."""
    widths = []
    for axis in reversed(axes):
        needed = axis.windows * axis.stride + axis.reach - 1
        widths += [axis.padding, needed - axis.size - axis.padding]
    parts = [pad(x, widths, value=fill)]
    for axis in axes:
        starts, length = range(0, axis.reach, axis.dilation), axis.windows * axis.stride
        parts = [
            aten.slice(x, axis.at, at, at + length, axis.stride) for x in parts for at in starts
        ]
    return parts


def _covering(y: Tensor, axes: list[_Axis], fill: int) -> Iterator[tuple[Tensor, tuple[int, ...]]]:
    """At each input's position, the value of the last window that starts at or before it, of the
    window before that, and so on; each with how many windows it lies back."""
    for axis in axes:
        y = repeated(y, axis.at, axis.stride)
    for backs in product(*(range(axis.overlap) for axis in axes)):
        widths = []
        for axis, back in zip(reversed(axes), reversed(backs), strict=True):
            shift = back * axis.stride - axis.padding
            widths += [shift, axis.size - axis.windows * axis.stride - shift]
        yield pad(y, widths, value=fill), backs


def _max_pool(
    rank: int,
    x: Tensor,
    taps: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil_mode: bool = False,
) -> Any:
    if (axes := _axes(rank, x, ceil_mode, taps, stride, padding, dilation)) is None:
        return NotImplemented
    if _has_many_taps(axes):
        is_dilated = any(axis.dilation > 1 for axis in axes)
        return NotImplemented if is_dilated else largest(x, [axis.spans(x) for axis in axes])
    # A window of nothing but -inf chooses its first element that is no padding.
    corner: Any = 0
    chosen: Any = 0
    offsets: list[Any] = [0]
    for axis in axes:
        skipped = (axis.dilation - 1 - axis.starts(x)).clamp(min=0) // axis.dilation
        corner = corner * axis.size + axis.starts(x)
        chosen = chosen * axis.size + skipped * axis.dilation
        offsets = [
            n * axis.size + at for n in offsets for at in range(0, axis.reach, axis.dilation)
        ]
    fitting = (
        each for each in _NARROW if statically_known_true(offsets[-1] <= torch.iinfo(each).max)
    )
    chosen, best = chosen.to(next(fitting, torch.int32)), x.new_full((), -inf)
    # The partitioner recomputes no `copy`, so it saves what is smallest after it: the offsets.
    for offset, value in zip(offsets, _taps(aten.copy(x, x), axes, -inf), strict=True):
        chosen = torch.where((value > best) | value.isnan(), offset, chosen)
        best = torch.maximum(best, value)
    return laid_out_like(best, x), laid_out_like(corner + chosen, x, torch.int64)


def _max_pool_backward(rank: int, gradient: Tensor, x: Tensor, *arguments: Any) -> Any:
    *lists, ceil_mode, index = arguments
    if (axes := _axes(rank, x, ceil_mode, *lists)) is None:
        return NotImplemented
    if _has_many_taps(axes):
        return to_the_largest(rank, gradient, x, index)
    position: Any = 0
    for axis in axes:
        position = position * axis.size + axis.counting(axis.size, x)
    pairs = zip(_covering(wide(gradient), axes, 0), _covering(index.int(), axes, -1), strict=True)
    parts = [torch.where(chosen == position, value, 0) for (value, _), (chosen, _) in pairs]
    return laid_out_like(reduce(add, parts), x)


def _divisor(x: Tensor, axes: list[_Axis], counts_padding: bool, given: int | None) -> Any:
    if given:
        return given
    count: Any = 1
    for axis in axes:
        start, beyond = axis.starts(x), axis.padding * counts_padding
        stop = (start + axis.taps).clamp(max=axis.size + beyond)
        count = count * (stop - start.clamp(min=-beyond))
    return count


def _average_pool(
    rank: int,
    x: Tensor,
    taps: Any,
    stride: Any = (),
    padding: Any = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Any:
    if (axes := _axes(rank, x, ceil_mode, taps, stride, padding, (1,))) is None:
        return NotImplemented
    if counts_padding and not ceil_mode:
        divisor = divisor or prod(axis.taps for axis in axes)
    if _has_many_taps(axes):
        total = reduce(summed, [axis.spans(x) for axis in axes], wide(x))
    else:
        total = reduce(add, _taps(wide(x), axes, 0))
    return laid_out_like(total / _divisor(x, axes, counts_padding, divisor), x)


def _average_pool_backward(rank: int, gradient: Tensor, x: Tensor, *arguments: Any) -> Any:
    *lists, ceil_mode, counts_padding, divisor = arguments
    axes = _axes(rank, x, ceil_mode, *lists, (1,))
    if axes is None or prod(axis.overlap for axis in axes) > _MOST_TAPS:
        return NotImplemented
    if counts_padding and not ceil_mode:
        divisor = divisor or prod(axis.taps for axis in axes)
    share, parts = wide(gradient) / _divisor(x, axes, counts_padding, divisor), []
    for part, backs in _covering(share, axes, 0):
        for axis, back in zip(axes, backs, strict=True):
            if (room := axis.taps - back * axis.stride) < axis.stride:
                offset = (axis.counting(axis.size, x) + axis.padding).fmod(axis.stride)
                part = torch.where(offset < room, part, 0)
        parts.append(part)
    return laid_out_like(reduce(add, parts), x)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "_adaptive_avg_pool{}d": adaptive_average,
    "_adaptive_avg_pool{}d_backward": adaptive_average_backward,
    "adaptive_max_pool{}d": adaptive_largest,
    "adaptive_max_pool{}d_backward": to_the_largest,
    "avg_pool{}d": _average_pool,
    "avg_pool{}d_backward": _average_pool_backward,
}
POOLING = {
    getattr(aten, name.format(rank)).default: partial(function, rank)
    for rank in (2, 3)
    for name, function in _FUNCTIONS.items()
}
