"""Which ops AOTAutograd spells in simpler ones, before it parts forward from backward."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from fusec.torch.decompositions.complex_numbers import COMPLEX
from fusec.torch.decompositions.indexing import INDEXING
from fusec.torch.decompositions.order import ORDER
from fusec.torch.decompositions.pooling import POOLING
from fusec.torch.nodes import aten
from fusec.torch.table.rows import ROWS

_BEYOND_THE_CORE = """_addmm_activation _batch_norm_no_update _batch_norm_with_update
_batch_norm_with_update_functional _log_softmax _native_batch_norm_legit
_native_batch_norm_legit_functional _native_batch_norm_legit_no_training _softmax addmv
batch_norm_backward cauchy copysign dist elu exponential gelu geometric grid_sampler_2d hardtanh
lcm ldexp leaky_relu linalg_vector_norm log_normal narrow_copy native_batch_norm native_group_norm
native_layer_norm permute_copy tril_indices triu_indices unbind_copy upsample_bicubic2d
upsample_bilinear2d upsample_trilinear3d view_copy"""
_FOREACH = """abs add addcdiv addcmul clamp_max clamp_min copy div exp lerp log maximum minimum mul
neg norm pow reciprocal rsqrt sigmoid sign sqrt sub tanh zero"""
_ON_ONE = {
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "copy": aten.copy.default,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "zero": torch.zeros_like,
}
_KEPT_WHOLE = (
    aten._scaled_dot_product_flash_attention_for_cpu,
    aten.baddbmm,
    aten._embedding_bag,
    aten.max_unpool2d,  # its decomposition, and so its fake, loses the memory order
    aten.max_unpool3d,
)


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    theirs = _core_aten_decompositions_post_autograd()
    theirs |= get_decompositions([getattr(aten, name) for name in _BEYOND_THE_CORE.split()])
    kept = {*ROWS, *_KEPT_WHOLE}
    chosen = {op: f for op, f in theirs.items() if kept.isdisjoint((op, op.overloadpacket))}
    return {
        **chosen,
        **COMPLEX,
        **INDEXING,
        **ORDER,
        **POOLING,
        **dict(_foreach_ops()),
        aten.native_dropout.default: _dropout,
        aten.multinomial.default: _multinomial,
        aten.frexp.Tensor: _mantissa_and_exponent,
        aten.convolution.default: _convolution,
        aten.convolution_backward.default: _convolution_backward,
    }


def _foreach_ops() -> Iterator[tuple[Any, Callable[..., Any]]]:
    """Optimizers are written in them."""
    for name in _FOREACH.split():
        packet = getattr(aten, f"_foreach_{name}")
        for overload in packet.overloads():
            is_a_list_in_a_tensor = overload == "Tensor" and name.startswith("addc")
            if "out" not in overload and not is_a_list_in_a_tensor:
                yield getattr(packet, overload), partial(_for_each, _ON_ONE.get(name, name))


def _for_each(function: Any, *arguments: Any, **options: Any) -> list[torch.Tensor]:
    function = getattr(torch, function) if isinstance(function, str) else function
    count = next(len(each) for each in arguments if isinstance(each, list | tuple))
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in arguments]
    return [function(*row, **options) for row in zip(*columns, strict=True)]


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


def _mantissa_and_exponent(x: torch.Tensor) -> Any:
    """As a double, every narrower number is normal."""
    if x.dtype is torch.float64:
        return NotImplemented
    bits, is_plain = x.double().view(torch.int64), x.isfinite() & (x != 0)
    exponent = torch.where(is_plain, (bits >> 52 & 2047) - 1022, 0)
    return (bits - (exponent << 52)).view(torch.float64).to(x.dtype), exponent.int()


def _convolution(x: torch.Tensor, weight: torch.Tensor, bias: Any, *rest: Any) -> Any:
    """The library adds a bias in a pass of its own, which can be fused."""
    if bias is None:
        return NotImplemented
    y = aten.convolution.default(x, weight, None, *rest)
    return y + bias.view(-1, *[1] * (y.ndim - 2))


def _convolution_backward(gradient: torch.Tensor, *arguments: Any) -> Any:
    *rest, (of_input, of_weight, of_bias) = arguments
    if not of_bias:
        return NotImplemented
    both = aten.convolution_backward.default(gradient, *rest, [of_input, of_weight, False])
    return *both[:2], gradient.sum([0, *range(2, gradient.ndim)])
