"""Random inputs that make sense: indices in range, and no negative value under a root or log."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod

import numpy as np

from fusec.errors import Refusal
from fusec.ir import ops
from fusec.ir.axes import stored_extent
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Op, Operand
from fusec.reference.evaluate import check_indices, indexing_ops
from fusec.reference.layout import shape_of
from fusec.reference.memory import require_memory
from fusec.reference.numerics import Array, convert
from fusec.symbolic import Expr

_NEED_POSITIVE = ("sqrt", "rsqrt", "log", "log2", "log10", "log1p")


def random_inputs(
    fusion: Fusion,
    sizes: Mapping[str, int],
    seed: int = 0,
    given: Mapping[str, Array] | None = None,
) -> dict[str, Array]:
    """Every input: those `given`, integer scalars as `sizes` has them, and the rest random."""
    sizes = {**fusion.bound, **sizes}
    inputs = dict(given or {})
    for name in fusion.inputs:
        if name in sizes and name not in inputs:
            inputs[name] = convert(sizes[name], fusion[name].dtype)
    missing = [name for name in fusion.inputs if name not in inputs]
    if not missing:
        return inputs
    rng = np.random.default_rng(seed % 2**64)
    limits, distinct = _index_limits(fusion, sizes)
    limits = {name: limits[name] for name in missing if name in limits}
    roots = [
        op.operands[0]
        for op in fusion.definitions.values()
        if isinstance(op, ops.Elementwise) and op.function in _NEED_POSITIVE
    ]
    positive = set(_sources(fusion, roots, _sign_carriers))

    def generate(name: str) -> None:
        tensor = fusion[name]
        stored = shape_of(map(stored_extent, tensor.axes), sizes)
        require_memory(name, stored, max(4, tensor.dtype.size))
        if name in limits:
            values = _indices(rng, stored, limits[name], name in distinct, distinct.get(name))
        else:
            values = _values(rng, stored, tensor.dtype, tensor.is_scalar)
            if name in positive or tensor.dtype is DType.E8M0:
                values = np.abs(values)
        values, shape = convert(values, tensor.dtype), shape_of(tensor.shape, sizes)
        inputs[name] = values if shape == stored else np.broadcast_to(values, shape)

    for name in missing:
        generate(name)
    # Arithmetic may stand between an input and its use as an index: shrink until all is in range.
    while any(limit > 1 for limit in limits.values()):
        try:
            check_indices(fusion, inputs, sizes)
            break
        except Refusal:
            for name in limits:
                limits[name] = limits[name] * 2 // 3
                generate(name)
    return {name: inputs[name] for name in fusion.inputs}


def _values(rng: np.random.Generator, shape: Sequence[int], dtype: DType, scalar: bool) -> Array:
    if dtype.is_float and scalar:  # a scale, a probability or an epsilon
        return rng.uniform(0.1, 0.9, shape)
    if dtype.is_float:
        return rng.standard_normal(shape, np.float64 if dtype is DType.DOUBLE else np.float32)
    low, high = (0, 2) if dtype is DType.BOOL else (1 if scalar else -9 * dtype.is_signed, 10)
    return rng.integers(low, high, shape, np.int8)


def _indices(
    rng: np.random.Generator, shape: Sequence[int], limit: int, distinct: bool, axis: int | None
) -> Array:
    limit = max(limit, 1)
    if distinct and prod(shape) <= limit:
        return rng.choice(limit, prod(shape), replace=False).reshape(shape)
    if not distinct or axis is None:
        return rng.integers(0, limit, shape)
    # Each line along the axis is one draw without repeats, rotated by an amount of its own.
    line = np.resize(rng.choice(limit, min(limit, shape[axis]), replace=False), shape[axis])
    turns = rng.integers(0, limit, [1 if k == axis else n for k, n in enumerate(shape)])
    return np.asarray((turns + line.reshape(-1, *[1] * (len(shape) - 1 - axis))) % limit)


def _sources(
    fusion: Fusion, starts: Sequence[Operand], through: Callable[[Fusion, Op], Sequence[Operand]]
) -> Iterator[str]:
    """The inputs that `starts` come from, by way of the operands that `through` picks."""
    stack, seen = list(starts), set()
    while stack:
        operand = stack.pop()
        if isinstance(operand, Expr):
            stack += [name for name in sorted(operand.names) if name in fusion.inputs]
        elif isinstance(operand, str) and operand not in seen:
            seen.add(operand)
            if op := fusion.definitions.get(operand):
                stack += through(fusion, op)
            else:
                yield operand


def _sign_carriers(fusion: Fusion, op: Op) -> Sequence[Operand]:
    if isinstance(op, ops.Elementwise):
        keeps = op.function in ("set", "cast", "add", "mul", "div")
        return op.operands if keeps and len(set(op.operands)) == len(op.operands) else ()
    return op.operands[:1] if isinstance(op, ops.Rearrange | ops.Broadcast | ops.Squeeze) else ()


def _index_carriers(fusion: Fusion, op: Op) -> Sequence[Operand]:
    operands = op.operands if op.indexed_axis is None else op.operands[::2]
    return [operand for operand in operands if fusion.dtype_of(operand).is_integer]


def _index_limits(
    fusion: Fusion, sizes: Mapping[str, int]
) -> tuple[dict[str, int], dict[str, int | None]]:
    """What each index input must stay below, and the axis along which a scatter's must differ."""
    limits: dict[str, int] = {}
    distinct: dict[str, int | None] = {}
    for op in indexing_ops(fusion):
        extent = fusion[str(op.operands[0])].shape[op.axis].evaluate(sizes)
        for name in _sources(fusion, op.operands[1:2], _index_carriers):
            greatest = 1 if fusion[name].dtype.is_float else int(fusion[name].dtype.limits[1])
            limits[name] = min(limits.get(name, extent), extent, greatest + 1)
            if isinstance(op, ops.Scatter) and not op.accumulate:
                distinct[name] = _axis_in(fusion, name, op)
    return limits, distinct


def _axis_in(fusion: Fusion, source: str, scatter: ops.Scatter) -> int | None:
    """Which axis of the input `source` becomes the scattered axis of the index."""
    index = str(scatter.operands[1])
    tracked = {fusion[index].axes[scatter.axis]}
    for name in reversed(fusion.upstream([index])):
        tracked |= {link.producer for link in fusion.links(name) if link.consumer in tracked}
    return next((k for k, axis in enumerate(fusion[source].axes) if axis in tracked), None)
