"""Logical arrays as the flat buffers that kernels see."""

from collections.abc import Iterable, Mapping
from math import prod

import numpy as np

from fusec.lower.plan import Argument, Program
from fusec.reference.memory import require_memory
from fusec.reference.numerics import Array, numpy_type
from fusec.symbolic import Expr, Symbol


def shape_of(extents: Iterable[Expr], sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple([int(extent.evaluate(sizes)) for extent in extents])


def with_strides(program: Program, sizes: Mapping[str, int]) -> dict[str, int]:
    """`sizes`, and for each run-time stride that they lack, one that leaves real gaps."""
    known = {**program.fusion.bound, **sizes}
    for argument in (*program.inputs, *program.outputs):
        if argument.name not in program.fusion.tensors:
            continue
        tensor, span = program.fusion[argument.name], 1
        for place in map(tensor.axes.index, reversed(tensor.memory_order)):
            stride = argument.strides[place]
            if isinstance(stride.atom, Symbol) and stride.atom.name in program.strides:
                # Rows that are aligned stay so, as they would in a slice of a wider array.
                known.setdefault(stride.atom.name, span + (1 if span % 8 else 16))
            span = max(span, stride.evaluate(known) * argument.shape[place].evaluate(known))
    return known


def buffer_length(argument: Argument, sizes: Mapping[str, int]) -> int:
    """The elements from the first that is stored to the last."""
    stored = [pair for pair in zip(argument.shape, argument.strides, strict=True) if pair[1] != 0]
    pairs = [shape_of(pair, sizes) for pair in stored]
    return 1 + sum((size - 1) * stride for size, stride in pairs) if all(n for n, _ in pairs) else 0


def logical_view(argument: Argument, buffer: Array, sizes: Mapping[str, int]) -> Array:
    """The logical array that a flat buffer holds, sharing its memory."""
    shape = shape_of(argument.shape, sizes)
    if not prod(shape):
        return np.empty(shape, buffer.dtype)
    strides = [stride * buffer.itemsize for stride in shape_of(argument.strides, sizes)]
    return np.ndarray(shape, buffer.dtype, buffer, 0, strides)


def blank_buffer(argument: Argument, sizes: Mapping[str, int]) -> Array:
    """A buffer of set bits, which are NaN in every floating type, so that a stray read shows."""
    length, dtype = buffer_length(argument, sizes), numpy_type(argument.dtype)
    require_memory(argument.name, [length], dtype.itemsize)
    return np.full(length * dtype.itemsize, 1 if dtype.kind == "b" else 255, np.uint8).view(dtype)


def to_buffer(argument: Argument, array: Array, sizes: Mapping[str, int]) -> Array:
    """A new flat buffer that holds `array` by the argument's strides."""
    buffer = blank_buffer(argument, sizes)
    logical_view(argument, buffer, sizes)[...] = array
    return buffer


def from_buffer(argument: Argument, buffer: Array, sizes: Mapping[str, int]) -> Array:
    require_memory(argument.name, shape_of(argument.shape, sizes), buffer.itemsize)
    return logical_view(argument, buffer, sizes).copy()
