"""Ops on order, as sorts and searches."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from fusec.torch.nodes import aten


def _kth_value(x: Tensor, k: Any, axis: int = -1, keep: bool = False) -> Any:
    if not x.ndim:
        return NotImplemented
    both = [each.narrow(axis, k - 1, 1) for each in x.topk(k, axis, largest=False)]
    return tuple((each if keep else each.squeeze(axis)).clone() for each in both)


def _median(skips_nans: bool, x: Tensor, axis: int, keep: bool = False) -> Any:
    """The lower of the middle two. NaNs are sorted last."""
    if not x.ndim:
        return NotImplemented
    numbers, size = (x == x).sum(axis, keepdim=True), x.shape[axis]
    if skips_nans:
        middle = (numbers - 1).clamp(min=0) // 2
    else:
        middle = torch.where(numbers < size, numbers, (size - 1) // 2)
    both = [each.gather(axis, middle) for each in x.sort(dim=axis, stable=True)]
    return tuple(each if keep else each.squeeze(axis) for each in both)


def _median_of_all(skips_nans: bool, x: Tensor) -> Any:
    return _median(skips_nans, x.reshape(-1), 0)[0] if x.numel() else NotImplemented


def _mode(x: Tensor, axis: int = -1, keep: bool = False) -> Any:
    """The least of the most frequent values, and its last position."""
    if not x.ndim:
        return NotImplemented
    ordered, order = x.sort(dim=axis, stable=True)
    at = torch.arange(x.shape[axis], device=x.device).view(-1, *[1] * (~axis % x.ndim))
    starts = torch.where(ordered != ordered.roll(1, axis), at, 0).cummax(axis).values
    both = [each.gather(axis, (at - starts).argmax(axis, True)) for each in (ordered, order)]
    return tuple(each if keep else each.squeeze(axis) for each in both)


def _search(
    ordered: Tensor,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """A binary search, unrolled: each step finds one bit of the count of smaller elements."""
    if not torch.is_tensor(values):
        common = torch.result_type(ordered, values)
        values = torch.full((), values, dtype=common, device=ordered.device)
    if sorter is not None:
        ordered = ordered.gather(-1, sorter)
    size, step = ordered.shape[-1], 1
    while 2 * step <= size:
        step *= 2
    count = torch.zeros(values.shape, dtype=torch.int64, device=values.device)
    while step and size > 0:
        last = (count + (step - 1)).clamp(max=size - 1)
        met = ordered.gather(-1, last if ordered.ndim > 1 else last.view(-1)).view(values.shape)
        is_beyond = met > values if right or side == "right" else met >= values
        count, step = torch.where(is_beyond, count, last + 1), step // 2
    return count.int() if out_int32 else count


def _bucketize(values: Any, boundaries: Tensor, **options: bool) -> Tensor:
    return _search(boundaries, values, **options)  # type: ignore[arg-type]


def _repeated_positions(counts: Tensor, *, output_size: Any = None) -> Any:
    if output_size is None:
        return NotImplemented
    positions = torch.arange(output_size, device=counts.device)
    return _search(counts.cumsum(0), positions, right=True).to(counts.dtype)


def _histogram(x: Tensor, bins: int = 100, low: Any = 0, high: Any = 0) -> Any:
    if not low < high:  # then the range comes from the data, which PyTorch checks
        return NotImplemented
    flat = x.reshape(-1)
    scaled = (flat - low) * bins if x.is_floating_point() else (flat.long() - int(low)) * bins
    where = scaled / (high - low) if x.is_floating_point() else scaled // (int(high) - int(low))
    is_inside = (flat >= low) & (flat <= high)
    counts = flat.new_zeros(bins, dtype=torch.int64)
    return counts.scatter_add(0, where.long().clamp(0, bins - 1), is_inside.long()).to(x.dtype)


ORDER = {
    aten.kthvalue.default: _kth_value,
    aten.median.dim: partial(_median, False),
    aten.median.default: partial(_median_of_all, False),
    aten.nanmedian.dim: partial(_median, True),
    aten.nanmedian.default: partial(_median_of_all, True),
    aten.mode.default: _mode,
    aten.searchsorted.Tensor: _search,
    aten.searchsorted.Scalar: _search,
    aten.bucketize.Tensor: _bucketize,
    aten.repeat_interleave.Tensor: _repeated_positions,
    aten.histc.default: _histogram,
}
