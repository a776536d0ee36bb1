"""Which ops AOTAutograd spells in simpler ones, before it parts forward from backward."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from fusec.torch.decompositions.bands import fold, unfold
from fusec.torch.decompositions.complex_numbers import COMPLEX
from fusec.torch.decompositions.draws import DRAWS
from fusec.torch.decompositions.indexing import INDEXING
from fusec.torch.decompositions.order import ORDER
from fusec.torch.decompositions.pooling import POOLING
from fusec.torch.decompositions.windows import wide
from fusec.torch.nodes import aten
from fusec.torch.table.rows import ROWS

_BEYOND_THE_CORE = """_addmm_activation _batch_norm_no_update _batch_norm_with_update
_batch_norm_with_update_functional _log_softmax _native_batch_norm_legit
_native_batch_norm_legit_functional _native_batch_norm_legit_no_training _softmax addmv
batch_norm_backward copysign dist elu gelu grid_sampler_2d hardtanh lcm ldexp leaky_relu
linalg_vector_norm narrow_copy native_batch_norm native_group_norm native_layer_norm permute_copy
tril_indices triu_indices unbind_copy upsample_bicubic2d upsample_bilinear2d upsample_trilinear3d
view_copy"""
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
        **DRAWS,
        **INDEXING,
        **ORDER,
        **POOLING,
        **dict(_foreach_ops()),
        aten.fake_quantize_per_tensor_affine_cachemask.default: _fake_quantize,
        aten.fake_quantize_per_channel_affine_cachemask.default: _fake_quantize_channels,
        aten.col2im.default: fold,
        aten.im2col.default: unfold,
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


def _mantissa_and_exponent(x: torch.Tensor) -> Any:
    """As a double, every narrower number is normal."""
    if x.dtype is torch.float64:
        return NotImplemented
    bits, is_plain = x.double().view(torch.int64), x.isfinite() & (x != 0)
    exponent = torch.where(is_plain, (bits >> 52 & 2047) - 1022, 0)
    return (bits - (exponent << 52)).view(torch.float64).to(x.dtype), exponent.int()


def _fake_quantize(x: torch.Tensor, scale: Any, zero: Any, least: int, most: int) -> Any:
    """The value, and where it was not clamped. PyTorch multiplies by a float's reciprocal."""
    scale = scale if torch.is_tensor(scale) else x.new_full((), scale, dtype=torch.float32)
    code = (wide(x) * scale.reciprocal()).round() + zero
    return ((code.clamp(least, most) - zero) * scale).to(x.dtype), (code >= least) & (code <= most)


def _fake_quantize_channels(x: torch.Tensor, scale: Any, zero: Any, axis: int, *ends: int) -> Any:
    if zero.is_floating_point():  # it is then added before the rounding
        return NotImplemented
    shape = -1, *[1] * (~axis % x.ndim)
    return _fake_quantize(x, scale.view(shape), zero.view(shape), *ends)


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
