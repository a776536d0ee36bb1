"""Arrays in memory: whether they fit, and logical arrays as the flat buffers that kernels see."""

import os
from collections.abc import Iterable, Mapping, Sequence
from math import prod

import numpy as np

from fusec.errors import Refusal
from fusec.ir.axes import sizes_of, stored_extent
from fusec.ir.fusion import Fusion
from fusec.lower.plan import Argument, Program
from fusec.reference.numerics import Array, numpy_type
from fusec.symbolic import Expr, Symbol

# For each element: the float that a random input is drawn as, and who last wrote an output.
_DRAWN_BYTES, _HISTORY_BYTES = 4, 16


def shape_of(extents: Iterable[Expr], sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple([int(extent.evaluate(sizes)) for extent in extents])


def _memory() -> int:
    """Windows does not say, and needs no exact figure: there too large an allocation fails."""
    if hasattr(os, "sysconf"):
        return int(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return 1 << 37


def require_memory(name: str, shape: Sequence[int], element_bytes: int) -> None:
    """Refuse an array for which, with a few working copies, this machine has no room."""
    needed, most = prod(shape) * element_bytes, _memory() // 3
    if needed > most or prod(filter(None, shape)) >= 2**59:
        raise Refusal(
            f"{name}, of shape {list(shape)}, is too large: it takes {needed >> 20:,} MiB and one "
            f"array may take {most >> 20:,} MiB on this machine; use smaller sizes"
        )


def require_room_to_run(fusion: Fusion, sizes: Mapping[str, int]) -> None:
    """Refuse, before any array is made, a run on the CPU that would never answer."""
    needed = 0
    for name in dict.fromkeys([*fusion.inputs, *fusion.outputs]):
        tensor = fusion[name]
        shape = shape_of(map(stored_extent, tensor.axes), sizes)
        require_memory(name, shape, tensor.dtype.size)
        extra = _DRAWN_BYTES if name in fusion.inputs else _HISTORY_BYTES
        needed += prod(shape) * (2 * tensor.dtype.size + extra)
    # The simulator stores no other tensor, but it visits each element of a reduction's operand.
    for name in fusion.upstream(fusion.outputs):
        tensor = fusion[name]
        if tensor.axes != tensor.logical:
            shape = shape_of(sizes_of(tensor.logical), sizes)
            require_memory(f"what is reduced to {name}", shape, tensor.dtype.size)
    if needed > _memory():
        raise Refusal(
            f"the arrays are too large: with its working copies a run on the CPU takes "
            f"{needed >> 20:,} MiB, and may take {_memory() >> 20:,}; use smaller sizes"
        )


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
