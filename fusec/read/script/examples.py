"""The tensors of a script's `inputs`. Only their shapes, strides and types are followed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from fusec.errors import Refusal
from fusec.ir.dtypes import DTYPE_NAMES, DType

TORCH_TYPES = DTYPE_NAMES | {"long": DType.INT64, "short": DType.INT16}
_SPREAD = ("randn", "rand", "zeros", "ones", "empty", "make_tensor")
_SAME_LAYOUT = ("cuda", "cpu", "detach", "clone", "abs", "exp", "clamp", "sqrt", "neg", "softmax")
_IN_PLACE = ("requires_grad_", "uniform_", "normal_", "fill_", "zero_", "random_", "bernoulli_")


@dataclass(frozen=True)
class Example:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType

    def axes(self, order: Sequence[int]) -> "Example":
        shape, strides = (tuple(each[at] for at in order) for each in (self.shape, self.strides))
        return Example(shape, strides, self.dtype)

    def attribute(self, name: str) -> Any:
        """None, unless it is no method."""
        rank = len(self.shape)
        known = {"shape": self.shape, "ndim": rank, "dtype": self.dtype, "device": "cuda"}
        return self.axes(range(rank)[::-1]) if name == "T" else known.get(name)

    def call(self, method: str, args: list[Any], options: dict[str, Any]) -> Any:
        rank, order = len(self.shape), list(range(len(self.shape)))
        match method, args:
            case (("size" | "stride"), [] | [int()]):
                values = self.shape if method == "size" else self.strides
                return values[args[0]] if args else values
            case (("dim" | "numel"), []):
                return rank if method == "dim" else prod(self.shape)
            case "as_strided", _:
                given = dict(zip(("size", "stride"), args, strict=False)) | options
                shape, strides = _sizes([given["size"]]), _sizes([given["stride"]])
                if len(shape) != len(strides):
                    raise Refusal("as_strided needs a stride for each size")
                return Example(shape, strides, self.dtype)
            case "t", []:
                return self.axes(order[::-1])
            case "transpose", [int(one), int(other)]:
                order[one], order[other] = order[other], order[one]
                return self.axes(order)
            case "permute", _:
                return self.axes(_integers(args))
            case (("view" | "reshape"), _):
                wanted = _integers(args)
                rest = prod(self.shape) // max(1, -prod(wanted))
                return dense([rest if n == -1 else n for n in wanted], self.dtype)
            case "unsqueeze", [int(at)]:
                at %= rank + 1
                return self.subscript([*[slice(None)] * at, None])
            case "expand", _:
                wanted = _integers(args)
                own = self.subscript([None] * (len(wanted) - rank))
                axes = list(zip(wanted, own.shape, own.strides, strict=True))
                shape = tuple(size if n == -1 else n for n, size, _ in axes)
                strides = tuple(stride * (n in (-1, size)) for n, size, stride in axes)
                return Example(shape, strides, self.dtype)
            case (("to" | "contiguous" | "type"), _):
                types = [each for each in (*args, *options.values()) if isinstance(each, DType)]
                dtype = types[0] if types else self.dtype
                if "channels_last" in str(options.get("memory_format")):
                    inner = dense(self.axes([0, *order[2:], 1]).shape, dtype)
                    return inner.axes([0, rank - 1, *order[1:-1]])
                return (
                    dense(self.shape, dtype)
                    if method == "contiguous"
                    else replace(self, dtype=dtype)
                )
        if method in TORCH_TYPES:
            return replace(self, dtype=TORCH_TYPES[method])
        if method in _SAME_LAYOUT or method in _IN_PLACE:
            return self
        raise Refusal(f"a tensor's {method} is Python that needs running")

    def subscript(self, items: list[Any]) -> "Example":
        axes = list(zip(self.shape, self.strides, strict=True))
        kept: list[tuple[int, int]] = []
        for position, item in enumerate(items):
            if item is ...:
                count = len(axes) - sum(each is not None for each in items[position + 1 :])
                kept, axes = kept + axes[:count], axes[count:]
            elif item is None:
                kept.append((1, 1))
            elif isinstance(item, slice):
                size, stride = axes.pop(0)
                kept.append((len(range(size)[item]), stride * (item.step or 1)))
            elif isinstance(item, int):
                axes.pop(0)
            else:
                raise Refusal("this subscript of a tensor is Python that needs running")
        kept += axes
        return Example(tuple(n for n, _ in kept), tuple(s for _, s in kept), self.dtype)


def dense(shape: Sequence[int], dtype: DType) -> Example:
    strides = (prod(max(n, 1) for n in shape[at + 1 :]) for at in range(len(shape)))
    return Example(_sizes([shape]), tuple(strides), dtype)


def _integers(args: Sequence[Any]) -> tuple[int, ...]:
    """Those of `f(2, 3)` or `f((2, 3))`."""
    values = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
    if len(values) > 64 or not all(isinstance(each, int) for each in values):
        raise Refusal("a tensor's sizes must be a few integers")
    return tuple(values)


def _sizes(args: Sequence[Any]) -> tuple[int, ...]:
    if not all(0 <= each < 1 << 63 for each in _integers(args)):
        raise Refusal("a tensor's sizes and strides must be from 0 to 2**63 - 1")
    return _integers(args)


def _type_of(value: Any) -> DType:
    return {bool: DType.BOOL, int: DType.INT64}.get(type(value), DType.FLOAT)


def make_example(function: str, args: list[Any], options: dict[str, Any]) -> Example:
    """What `torch.FUNCTION(...)` would give."""
    dtype, named = DType.FLOAT, [options[key] for key in ("size", "shape") if key in options]
    match function, args:
        case _ if function in _SPREAD:
            shape = _sizes(named or args)
        case "randint", _:
            shape, dtype = _sizes(named or args[-1:]), DType.INT64
        case "full", _:
            shape, dtype = _sizes(named or args[:1]), _type_of(options.get("fill_value", args[-1]))
        case (("arange" | "randperm"), [int(), *_]):
            shape, dtype = (len(range(*args)),), DType.INT64
        case "tensor", [value]:
            shape = ()
            while isinstance(value, list | tuple):
                shape, value = (*shape, len(value)), value[0] if value else 0.0
            dtype = _type_of(value)
        case _, [Example() as like, *_] if function.endswith("_like"):
            shape, dtype = like.shape, like.dtype
        case _:
            raise Refusal(f"torch.{function} is Python that needs running")
    return dense(shape, given if isinstance(given := options.get("dtype"), DType) else dtype)
