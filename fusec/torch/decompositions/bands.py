"""Resizing and folding: along each axis, a result is a weighted sum of a few near elements.

So is a gradient, which then needs no atomics.
"""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fusec.torch.decompositions.windows import wide

_MOST_SPELLED_TAPS = 6  # more are a reduction


class Band(NamedTuple):
    at: int  # the axis, from the end
    index: Tensor  # [results, taps]
    weights: Tensor
    has_spares: bool = True  # taps of weight 0, from which no NaN may spread


def _applied(x: Tensor, band: Band) -> Tensor:
    def terms(index: Tensor, weights: Tensor) -> Tensor:
        taken = x.index_select(band.at, index.flatten()).unflatten(band.at, index.shape)
        weights = weights.view(*index.shape, *[1] * ~band.at)
        return torch.where(weights != 0, taken * weights, 0) if band.has_spares else taken * weights

    taps = band.index.shape[1]
    if isinstance(taps, int) and taps <= _MOST_SPELLED_TAPS:
        return reduce(add, map(terms, band.index.unbind(1), band.weights.unbind(1)))
    return terms(band.index, band.weights).sum(band.at)


def _transposed(band: Band, size: Any) -> Band:
    """Of a resizing, whose indices rise evenly."""
    count, taps = band.index.shape
    reach = min(count, taps * (count + 1) // max(size - 1, 1) + 1)
    own = torch.arange(size, device=band.index.device)[:, None]
    readers = (band.index[:, -1] < own).sum(1, True) + torch.arange(reach, device=own.device)
    rows = readers.clamp(max=count - 1)
    reads = (band.index[rows] == own[..., None]) & (readers < count)[..., None]
    return Band(band.at, rows, (band.weights[rows] * reads).sum(-1))


class _Resize(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Tensor, make_bands: Any) -> Tensor:
        context.make_bands, context.shape = make_bands, x.shape
        return reduce(_applied, make_bands(), x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        bands = [_transposed(each, context.shape[each.at]) for each in context.make_bands()]
        return reduce(_applied, bands, gradient), None


def _cubic(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return torch.where(distance < 1, near, torch.where(distance < 2, far, 0))


def resized(
    x: Tensor, shape: Any, factors: list[Any], is_cubic: bool, aligns: bool, antialias: bool
) -> Tensor:
    """As `interpolate`. A factor is None where it follows from the sizes."""
    y, radius = wide(x), 1 + is_cubic
    kind = {"dtype": y.dtype, "device": y.device}

    def band(at: int) -> Band:
        size, count = x.shape[at], shape[at]
        if factors[at] is None or aligns:
            step = torch.full((), size - aligns, **kind) / max(count - aligns, 1)
        else:
            step = torch.full((), 1 / factors[at], **kind)
        places = torch.arange(count, **kind)[:, None]
        centre = places * step if aligns else (places + 0.5) * step - 0.5
        blurs = antialias and size > count
        width, taps = (step, 2 * radius * size // count + 1) if blurs else (1, 2 * radius)
        index = (centre - radius * width).floor() + torch.arange(1, taps + 1, **kind)
        distance, inside = (index - centre).abs() / width, index.clamp(0, size - 1)
        a = -0.5 if antialias else -0.75
        weights = _cubic(distance, a) if is_cubic else (1 - distance).clamp(min=0)
        if antialias:  # what lies outside is dropped, where otherwise the edge stands for it
            weights = weights * (index == inside)
            weights = weights / weights.sum(1, True)
        return Band(at, inside.int(), weights, antialias)

    return _Resize.apply(y, lambda: [*map(band, range(2 - x.ndim, 0))])


def _folded(
    x: Tensor, at: int, size: Any, taps: Any, dilation: Any, pad: Any, stride: Any
) -> Tensor:
    """The axis holds each tap of all windows, one tap after another."""
    windows, reach = x.shape[at] // taps, (taps - 1) * dilation + 1
    places = torch.arange(pad, pad + size, device=x.device)[:, None]
    window = places // stride - torch.arange((reach + stride - 1) // stride, device=x.device)
    offset = places - window * stride
    covers = (window >= 0) & (window < windows) & (offset < reach) & (offset % dilation == 0)
    index = torch.where(covers, offset // dilation * windows + window, 0)
    return _applied(x, Band(at, index, covers))


def fold(x: Tensor, sizes: Any, taps: Any, dilation: Any, pad: Any, stride: Any) -> Tensor:
    across = (sizes[1] + 2 * pad[1] - (taps[1] - 1) * dilation[1] - 1) // stride[1] + 1
    y = wide(x).unflatten(-1, (-1, across)).unflatten(-3, (-1, *taps))
    y = y.transpose(-3, -2).flatten(-2).flatten(-3, -2)
    for at in (-2, -1):
        y = _folded(y, at, sizes[at], taps[at], dilation[at], pad[at], stride[at])
    return y.to(x.dtype).contiguous()


def unfold(x: Tensor, taps: Any, dilation: Any, pad: Any, stride: Any) -> Tensor:
    y = torch.nn.functional.pad(x, [pad[1], pad[1], pad[0], pad[0]])
    for at in (-2, -1):
        y = y.unfold(-2, (taps[at] - 1) * dilation[at] + 1, stride[at])[..., :: dilation[at]]
    return (
        y.movedim((-2, -1), (-4, -3))
        .flatten(-2)
        .flatten(-4, -2)
        .clone(memory_format=torch.contiguous_format)
    )
