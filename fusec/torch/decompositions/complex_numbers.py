"""Sums and products of complex tensors, as in a rotary embedding, on their real pairs."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from fusec.torch.nodes import aten


def _is_complex(*operands: Any) -> bool:
    return any(torch.is_tensor(each) and each.is_complex() for each in operands)


def _parts(x: Any) -> Any:
    if not _is_complex(x):
        return (x.real, x.imag) if isinstance(x, complex) else (x, 0)
    real, imaginary = torch.view_as_real(x.conj() if x.is_conj() else x).unbind(-1)
    return real, -imaginary if x.is_conj() else imaginary


def _joined(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def _product(x: Any, y: Any) -> Any:
    if not _is_complex(x, y):
        return NotImplemented
    (a, b), (c, d) = _parts(x), _parts(y)
    return _joined(a * c - b * d, a * d + b * c)


def _sum(function: Any, x: Any, y: Any, alpha: Any = 1) -> Any:
    if not (_is_complex(x) and _is_complex(y)) or isinstance(alpha, complex):
        return NotImplemented
    return _joined(*map(partial(function, alpha=alpha), _parts(x), _parts(y)))


def _copy(x: Tensor, memory_format: Any = None) -> Any:
    is_plain = memory_format in (None, torch.preserve_format, torch.contiguous_format)
    return _joined(*_parts(x)) if _is_complex(x) and is_plain else NotImplemented


COMPLEX = {
    aten.mul.Tensor: _product,
    aten.add.Tensor: partial(_sum, torch.add),
    aten.sub.Tensor: partial(_sum, torch.sub),
    aten.clone.default: _copy,
    aten.complex.default: _joined,
    aten.polar.default: lambda size, angle: _joined(size * angle.cos(), size * angle.sin()),
}
