"""Functions that are spelled anew before autograd sees them, so that their gradients are too."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import torch
from torch import Tensor
from torch._decomp.decompositions import grid_sampler_2d
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from fusec.torch.decompositions.bands import resized
from fusec.torch.decompositions.windows import repeated, wide
from fusec.torch.nodes import aten, hint

_LARGEST_FACTOR = 16
_MOST_DIRECT_ROWS = 25  # PyTorch's own limit


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """By whole factors it needs no gather. PyTorch's own spelling has atomics in its gradient."""
    if not input.is_floating_point():
        return NotImplemented
    given, sizes = scale_factor if size is None else size, input.shape[2:]
    factors = [*given] if isinstance(given, list | tuple) else [given] * len(sizes)
    exact = factors if size is None and not recompute_scale_factor else [None] * len(sizes)
    if size is not None:
        factors = [_whole_factor(*pair) for pair in zip(factors, sizes, strict=True)]
    is_whole = all(type(n) in (int, float) and n in range(1, _LARGEST_FACTOR + 1) for n in factors)
    is_linear = mode.endswith("linear") and not (align_corners or antialias)
    if not (is_whole and (is_linear or mode.startswith("nearest"))):
        is_smooth = mode.endswith(("linear", "cubic")) and not (align_corners and antialias)
        if not (is_smooth and (antialias or input.requires_grad)):
            return NotImplemented
        how = mode, align_corners, recompute_scale_factor, antialias
        shape = functional.interpolate(input, size, scale_factor, *how).shape
        # Whether a factor counts that leaves the size as it is depends on the device.
        if any(
            n not in (None, 1) and a == b for n, a, b in zip(exact, sizes, shape[2:], strict=True)
        ):
            return NotImplemented
        return resized(input, shape, exact, mode == "bicubic", bool(align_corners), antialias)
    y = wide(input)
    for at, factor in zip(range(-len(sizes), 0), map(int, factors), strict=True):
        if factor > 1:
            y = _Stretch.apply(y, at, factor, is_linear)
    return y.clone()


def _whole_factor(new: Any, old: Any) -> int | None:
    if not isinstance(new, int | torch.SymInt):
        return None
    factor = hint(new) // hint(old)
    return factor if statically_known_true(new == factor * old) else None


def _mirrored(x: Tensor, at: int, width: int) -> Tensor:
    first, last = (x.narrow(at, start, width) for start in (0, x.shape[at] - width))
    ends = [each.flip(at) if width > 1 else each for each in (first, last)]
    return torch.cat([ends[0], x, ends[1]], at)


class _Stretch(torch.autograd.Function):  # type: ignore[misc]
    """Along one axis. A new element mixes the old one that it lies in with the nearer next."""

    @staticmethod
    def forward(context: Any, x: Tensor, at: int, factor: int, is_linear: bool) -> Tensor:
        context.arguments = at, factor, is_linear, x.shape[at]
        if not is_linear:
            return repeated(x, at, factor).clone()
        phases = torch.arange(factor, dtype=x.dtype, device=x.device).view(-1, *[1] * (-at - 1))
        offset, padded = (phases + 0.5) / factor - 0.5, _mirrored(x, at, 1)
        before, own, after = (padded.narrow(at, n, x.shape[at]).unsqueeze(at) for n in range(3))
        other = torch.where(offset < 0, before, after)
        return (own * (1 - offset.abs()) + other * offset.abs()).flatten(at - 1, at).clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        at, factor, is_linear, size = context.arguments
        reach = factor // 2 * is_linear
        padded, terms = _mirrored(gradient, at, reach) if reach else gradient, []
        for tap in range(factor + 2 * reach):
            part = aten.slice(padded, at, tap, tap + (size - 1) * factor + 1, factor)
            terms += [part * (1 - abs((tap - reach + 0.5) / factor - 0.5)) if is_linear else part]
        return reduce(add, terms), None, None, None


def _pad(input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    """PyTorch's circular one copies within its result, so each corner is read in many ways."""
    if mode != "circular" or not all(type(n) is int and n >= 0 for n in pad):
        return NotImplemented
    for inner in range(len(pad) // 2):
        at, (before, after) = -1 - inner, pad[2 * inner : 2 * inner + 2]
        first = input.narrow(at, input.shape[at] - before, before)
        input = torch.cat([first, input, input.narrow(at, 0, after)], at)
    return input


def _grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Any:
    if input.ndim != 4 or input.dtype != grid.dtype or torch.is_autocast_enabled(input.device.type):
        return NotImplemented
    modes = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    numbers = modes[0].index(mode), modes[1].index(padding_mode)
    return grid_sampler_2d(input, grid, *numbers, bool(align_corners))


def _embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:
    if max_norm is not None or scale_grad_by_freq or sparse or mode == "max" or input.is_nested:
        return NotImplemented
    rows, counts = wide(functional.embedding(input, weight)), torch.ones_like(input)[..., None]
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[..., None]
    if padding_idx is not None:
        is_real = input[..., None] != padding_idx % weight.shape[0]
        rows, counts = torch.where(is_real, rows, 0), counts * is_real
    if offsets is None:
        rows, counts = rows.sum(1), counts.sum(1)
    else:
        positions = torch.arange(input.shape[0], device=input.device)
        bags, count = torch.searchsorted(offsets, positions, right=True) - 1, offsets.shape[0]
        rows, counts = (
            each.new_zeros(count, each.shape[1]).index_add(0, bags, each)[
                : count - include_last_offset
            ]
            for each in (rows, counts)
        )
    return rows / counts.clamp(min=1) if mode == "mean" else rows


def _distances(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "") -> Any:
    """PyTorch gets Euclidean ones from a matrix product, if there are many."""
    are_many = max(hint(x1.shape[-2]), hint(x2.shape[-2])) > _MOST_DIRECT_ROWS
    is_product = p == 2 and are_many and not compute_mode.startswith("donot")
    if is_product or x1.itemsize < 4:
        return NotImplemented
    return torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return wide(v) * (g / torch.norm_except_dim(wide(v), 2, dim))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    torch._weight_norm: _weight_norm,
    torch.cdist: _distances,
    functional.interpolate: _interpolate,
    functional.pad: _pad,
    torch._C._nn.pad: _pad,
    functional.grid_sample: _grid_sample,
    functional.embedding_bag: _embedding_bag,
}
"""Each takes the original's arguments, and gives a result of any type, or `NotImplemented`."""
