"""Random ops, in terms of uniform and normal numbers."""

from functools import partial
from typing import Any

import torch
from torch._decomp import get_decompositions

from fusec.torch.decompositions.windows import wide
from fusec.torch.nodes import aten


def _dropout(x: torch.Tensor, p: float, is_training: bool | None) -> Any:
    """PyTorch's draws in the type of `x`, which skews the odds in 16 bits."""
    if is_training is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = torch.rand_like(x, dtype=torch.float32) >= p
    return x * kept * (0.0 if p == 1 else 1 / (1 - p)), kept


def _multinomial(odds: torch.Tensor, count: Any, replacement: bool = False, **how: Any) -> Any:
    """The winners of a race between exponential clocks."""
    if how.get("generator") is not None or (replacement and count != 1):
        return NotImplemented
    drawn = torch.rand_like(odds, dtype=torch.promote_types(odds.dtype, torch.float32))
    speeds = odds / (-torch.log1p(-drawn)).clamp(min=1e-9)
    return speeds.argmax(-1, keepdim=True) if count == 1 else speeds.topk(count).indices


def _normal(mean: Any, deviation: Any = 1, *, generator: Any = None) -> Any:
    if generator is not None:
        return NotImplemented
    like = mean + deviation
    return mean + deviation * torch.randn(like.shape, dtype=like.dtype, device=like.device)


def _permutation(count: Any, *, dtype: Any = torch.int64, device: Any = None, **_: Any) -> Any:
    """Doubles hardly ever tie, which would favour the natural order."""
    return torch.rand(count, dtype=torch.float64, device=device).argsort().to(dtype or torch.int64)


def _drawn_wide(function: Any, x: torch.Tensor, *arguments: Any, **named: Any) -> Any:
    """From uniform numbers of 16 bits, a distribution would have no tail."""
    if named.get("generator") is not None:
        return NotImplemented
    return function(wide(x), *arguments, **named).to(x.dtype)


_TRANSFORMED = aten.cauchy, aten.exponential, aten.geometric, aten.log_normal
DRAWS = {
    **{
        op: partial(_drawn_wide, function)
        for op, function in get_decompositions([each.default for each in _TRANSFORMED]).items()
    },
    aten.native_dropout.default: _dropout,
    aten.multinomial.default: _multinomial,
    aten.normal.Tensor_float: _normal,
    aten.normal.Tensor_Tensor: _normal,
    aten.normal.float_Tensor: _normal,
    aten.randperm.default: _permutation,
}
