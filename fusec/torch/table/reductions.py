"""Reductions, scans, sorting and matrix products."""

from functools import partial
from typing import Any

from fusec.errors import Refusal
from fusec.ir.build_shapes import element_count
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand
from fusec.torch.nodes import aten, prims
from fusec.torch.table.rows import Context, row

Axes = int | list[int] | None
PRODUCTS = {aten.mm.default, aten.bmm.default, aten.addmm.default}


def _axes(c: Context, x: str, axes: Axes) -> list[int] | None:
    """None for all. To PyTorch no axes are all axes, and a 0-d tensor has the axis 0."""
    listed = [axes] if isinstance(axes, int) else axes
    return listed if listed and c.rank(x) else None


def _reduce(method: str, c: Context, x: Any, axes: Axes, keep: bool, **more: Any) -> Any:
    return getattr(c.builder, method)(x, axis=_axes(c, x, axes), keepdims=keep, **more)


def _accumulate(method: str, c: Context, x: str, axes: Axes, keep: bool, _: Any = None) -> Any:
    return _reduce(method, c, c.builder.cast(x, c.dtype), axes, keep)


def _over_all(method: str, c: Context, x: str, *_: Any) -> Any:
    return _accumulate(method, c, x, None, False)


def _with_position(method: str, c: Context, x: str, axis: int, keep: bool) -> tuple[Any, Any]:
    return _reduce(method, c, x, axis, keep), _reduce(f"arg{method}", c, x, axis, keep)


for _name, _some, _all in [
    ("sum", aten.sum.dim_IntList, aten.sum.default),
    ("prod", aten.prod.dim_int, aten.prod.default),
    ("mean", aten.mean.dim, aten.mean.default),
    ("max", aten.amax, aten.max.default),
    ("min", aten.amin, aten.min.default),
]:
    row(_some)(partial(_accumulate, _name))
    row(_all)(partial(_over_all, _name))
for _name in ("max", "min"):
    row(getattr(aten, _name).dim)(partial(_with_position, _name))
    row(getattr(aten, f"arg{_name}"))(partial(_reduce, f"arg{_name}"))


@row(prims.sum)
def _primitive_sum(c: Context, x: str, axes: list[int], _: Any) -> Any:
    return _reduce("sum", c, x, axes, False) if axes else x


@row(aten.any.default, aten.any.dim, aten.any.dims)
def _any(c: Context, x: str, axes: Axes = None, keep: bool = False) -> Any:
    if axes is not None and not isinstance(axes, int) and not axes:
        return c.builder.cast(x, DType.BOOL)
    return _reduce("any", c, x, axes, keep)


@row(aten.var.correction)
def _variance(c: Context, x: str, axes: Axes, correction: Any, keep: bool) -> Any:
    return _reduce("var", c, x, axes, keep, correction=1 if correction is None else correction)


@row(aten.var_mean.correction)
def _variance_and_mean(c: Context, x: str, axes: Axes, correction: Any, keep: bool) -> Any:
    builder = c.builder
    reduced = _axes(c, x, axes) or range(c.rank(x))
    mean, squares, _ = builder.welford(x, reduced)
    count = element_count([builder.shape(x)[at] for at in reduced])
    if count == 0:
        raise Refusal("it is the mean of nothing")
    freedom = c.apply("max", c.apply("sub", count, 1 if correction is None else correction), 0)
    return [builder.reshape(each, c.shape) for each in (c.apply("div", squares, freedom), mean)]


def _scan(method: str, c: Context, x: str, axis: int, _: Any = None) -> Any:
    cast = c.builder.cast(x, c.dtype)
    return getattr(c.builder, method)(cast, axis=axis) if c.rank(x) else cast


for _name in ("cumsum", "cumprod", "logcumsumexp"):
    row(getattr(aten, _name).default)(partial(_scan, _name))


def _running_best(method: str, c: Context, x: str, axis: int) -> tuple[Any, Any]:
    """Of equal values, and of NaNs, the last one's position counts."""
    if not c.rank(x):
        return x, 0
    best, axis = _scan(method, c, x, axis), axis % c.rank(x)
    counted = DType.INT if c.shape[axis].range[1] < 2**31 else DType.INT64
    here = c.along(c.builder.iota(c.shape[axis], dtype=counted), axis, c.rank(x))
    is_best = c.apply("or", c.apply("eq", x, best), c.apply("ne", x, x))
    return best, c.builder.cummax(c.apply("where", is_best, here, 0), axis=axis)


for _name in ("cummax", "cummin"):
    row(getattr(aten, _name).default)(partial(_running_best, _name))


@row(aten.sort.default)
def _sort(c: Context, x: str, axis: int, descending: bool) -> tuple[Any, Any]:
    return c.builder.sort_with_indices(x, axis=axis, descending=descending) if c.rank(x) else (x, 0)


@row(aten.sort.stable)
def _stable_sort(c: Context, x: str, _: bool, axis: int, descending: bool) -> tuple[Any, Any]:
    return _sort(c, x, axis, descending)


@row(aten.topk.default)
def _topk(c: Context, x: str, k: Any, axis: int, largest: bool, _: bool) -> tuple[Any, Any]:
    return c.builder.topk(x, k, axis=axis, largest=largest) if c.rank(x) else (x, 0)


@row(aten.mm.default, aten.bmm.default)
def _product(c: Context, a: str, b: str) -> Operand:
    if not c.dtype.is_float:
        raise Refusal("it is a product of integers")
    return c.builder.matmul(a, b)


@row(aten.addmm.default)
def _product_and_bias(c: Context, bias: str, a: str, b: str, beta: Any, alpha: Any) -> Operand:
    product = _product(c, a, b)
    scaled = product if alpha == 1 else c.apply("mul", product, alpha)
    if beta == 0:  # then even a NaN in the bias is ignored
        return scaled
    bias = c.broadcastable(bias, c.shape)
    return c.apply("add", scaled, bias if beta == 1 else c.apply("mul", bias, beta))
