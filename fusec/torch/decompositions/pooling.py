"""Pooling as shifted slices. PyTorch has no such decompositions, or ones that need atomics."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from math import inf, prod
from operator import add, and_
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

    def starts(self, like: Tensor) -> Tensor:
        windows = torch.arange(self.windows, dtype=torch.int32, device=like.device)
        return windows.view(-1, *[1] * (-self.at - 1)) * self.stride - self.padding

    @property
    def runs(self) -> Any:
        return (self.size + self.stride - 1) // self.stride

    @property
    def shifts(self) -> range:
        """From a run's number to those of the windows that reach into it."""
        return range(
            (self.padding - self.reach) // self.stride + 1, (self.padding - 1) // self.stride + 2
        )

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


def _covering(y: Tensor, axes: list[_Axis]) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """The inputs are seen as runs of one stride. For each window that may cover a part of a run:
    its value in `y`, and along each axis how far each input of the run lies from its start."""
    for shifts in product(*(axis.shifts for axis in axes)):
        widths: list[Any] = []
        distances = []
        for axis, shift in zip(axes, shifts, strict=True):
            widths = [-shift, axis.runs - axis.windows + shift, *widths]
            phases = torch.arange(axis.stride, dtype=torch.int32, device=y.device)
            distance = phases + (axis.padding - shift * axis.stride)
            distances.append(distance.view(-1, *[1] * (-2 * axis.at - 2)))
        part = pad(y, widths)
        for axis in reversed(axes):
            part = part.unsqueeze(2 * axis.at + 1)
        yield part, distances


def _as_inputs(parts: list[Tensor], x: Tensor, axes: list[_Axis]) -> Tensor:
    total = reduce(add, parts)
    for axis in reversed(axes):
        total = total.flatten(axis.at - 1, axis.at).narrow(axis.at, 0, axis.size)
    return laid_out_like(total, x)


def _flat(positions: Sequence[Any], axes: list[_Axis]) -> Any:
    flat = positions[0]
    for position, axis in zip(positions[1:], axes[1:], strict=True):
        flat = flat * axis.size + position
    return flat


def _offset_type(axes: list[_Axis]) -> torch.dtype:
    """The narrowest for the distance from a window's corner to any of its elements."""
    most = _flat([axis.reach - 1 for axis in axes], axes)
    fitting = (each for each in _NARROW if statically_known_true(most <= torch.iinfo(each).max))
    return next(fitting, torch.int32)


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
    firsts = [
        (each.dilation - 1 - each.starts(x)).clamp(min=0) // each.dilation * each.dilation
        for each in axes
    ]
    chosen, best = _flat(firsts, axes).to(_offset_type(axes)), wide(x.new_full((), -inf))
    places = product(*(range(0, axis.reach, axis.dilation) for axis in axes))
    # The partitioner recomputes no `copy`, so it saves what is smallest after it: the offsets.
    for place, value in zip(places, map(wide, _taps(aten.copy(x, x), axes, -inf)), strict=True):
        chosen = torch.where((value > best) | value.isnan(), _flat(place, axes), chosen)
        best = torch.maximum(best, value)
    index = _flat([axis.starts(x) for axis in axes], axes) + chosen
    return laid_out_like(best, x), laid_out_like(index, x, torch.int64)


def _max_pool_backward(rank: int, gradient: Tensor, x: Tensor, *arguments: Any) -> Any:
    *lists, ceil_mode, index = arguments
    if (axes := _axes(rank, x, ceil_mode, *lists)) is None:
        return NotImplemented
    if _has_many_taps(axes):
        return to_the_largest(rank, gradient, x, index)
    chosen = (index.int() - _flat([axis.starts(x) for axis in axes], axes)).to(_offset_type(axes))
    pairs = zip(_covering(wide(gradient), axes), _covering(chosen, axes), strict=True)
    parts = [torch.where(at == _flat(place, axes), value, 0) for (value, place), (at, _) in pairs]
    return _as_inputs(parts, x, axes)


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
    if axes is None or prod(len(axis.shifts) for axis in axes) > _MOST_TAPS:
        return NotImplemented
    if counts_padding and not ceil_mode:
        divisor = divisor or prod(axis.taps for axis in axes)
    share, parts = wide(gradient) / _divisor(x, axes, counts_padding, divisor), []
    for part, distances in _covering(share, axes):
        pairs = zip(distances, axes, strict=True)
        is_inside = reduce(and_, [(each >= 0) & (each < axis.taps) for each, axis in pairs])
        parts.append(torch.where(is_inside, part, 0))
    return _as_inputs(parts, x, axes)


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
