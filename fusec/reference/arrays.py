"""The inputs of a run: matching given arrays to a fusion's, and completing them."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from fusec.errors import Refusal
from fusec.ir.axes import sizes_of, stored_extent
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.sizes import check_requirements, integer_scalars, reshape_scalars, size_requirements
from fusec.ir.tensor import Tensor
from fusec.reference.layout import shape_of
from fusec.reference.memory import machine_memory, require_memory
from fusec.reference.npz import typed
from fusec.reference.numerics import Array, convert, numpy_type, portable
from fusec.reference.random_inputs import random_inputs
from fusec.reference.shapes import choose_sizes, solve_sizes

# For each element: the float that a random input is drawn as, and who last wrote an output.
_DRAWN_BYTES, _HISTORY_BYTES = 4, 16


def match_names(arrays: Mapping[str, Any], names: Sequence[str], role: str) -> dict[str, Any]:
    """`arrays` by IR name: tv0 is T0, and arr_0 the first. `role` is "input" or "output"."""
    matched = {}
    positional = {f"arr_{position}": name for position, name in enumerate(dict.fromkeys(names))}
    for key, array in arrays.items():
        name = key if key in names else positional.get(key, key)
        if key not in names and key.removeprefix("tv").removeprefix("T").isdigit():
            name = "T" + key[2:] if key.startswith("tv") else "tv" + key[1:]
        if name not in names:
            legal = ", ".join(dict.fromkeys(names)) or "none"
            raise Refusal(f"the array {key} names no {role}; the {role}s are: {legal}")
        if name in matched:
            raise Refusal(f"the {role} {name} is given twice, under two of its spellings")
        matched[name] = array
    return matched


def convert_input(tensor: Tensor, value: Any) -> Array:
    """`value` in the declared type. Floats are rounded; any other loss is refused."""
    dtype, name = tensor.dtype, tensor.name
    array = typed(name, np.asarray(value), dtype)
    if array.dtype != numpy_type(dtype):
        given = portable(array)
        if given.dtype.kind not in "biuf":
            problem = f"{name} is declared as {dtype}, but its array holds {given.dtype}"
            raise Refusal(f"{problem}; give real numbers", tensor.location)
        with np.errstate(all="ignore"):
            array = convert(given, dtype)
            if dtype.saturates:
                lost = np.abs(given) > dtype.finite_limits[1]
                if dtype is DType.E5M2:  # it has infinities, though no cast gives one
                    array = np.where(np.isinf(given), given.astype(array.dtype), array)
                    lost &= np.isfinite(given)
                lost |= np.isnan(given) & ~np.isnan(portable(array))
            elif dtype.is_float:
                lost = ~np.isfinite(portable(array)) & np.isfinite(given)
            else:
                lost = portable(array) != given
        if lost.any():
            at = [int(i) for i in np.unravel_index(lost.argmax(), lost.shape)]
            problem = f"{name}{at or ''} is {given[tuple(at)]}, which {dtype} cannot hold"
            raise Refusal(problem, tensor.location)
    return array


def _expanded(tensor: Tensor, array: Array, sizes: Mapping[str, int]) -> Array:
    for place, axis in enumerate(tensor.axes):
        if axis.is_broadcast and array.shape[place] > 1:
            bits = array.view(f"u{array.itemsize}")
            if (bits != bits.take([0], place)).any():
                problem = f"axis {place} of {tensor.name} is an expanded broadcast, stored once"
                raise Refusal(f"{problem}, but its array varies along it", tensor.location)
    shape = shape_of(tensor.shape, sizes)
    return array if array.shape == shape else np.broadcast_to(array, shape)


def prepare_inputs(
    fusion: Fusion,
    given: Mapping[str, Any],
    known: Mapping[str, int] | None = None,
    seed: int = 0,
    on_cpu: bool = False,
    examples: Mapping[str, bool | int | float] | None = None,
) -> tuple[dict[str, Array], dict[str, int]]:
    """The inputs and sizes of a run, from the arrays `given` and the sizes that are `known`.

    Inputs that are not given are random, and sizes that only they could decide are small, but
    sizes and scalars keep the values of `examples` where those fit.
    """
    named = match_names(given, fusion.inputs, "input")
    arrays = {
        name: convert_input(fusion[name], named[name]) for name in fusion.inputs if name in named
    }
    for name in reshape_scalars(fusion):
        if name in arrays and not arrays[name].ndim and arrays[name] == -1:
            del arrays[name]  # it is whatever size the reshape leaves, which is solved for
    sizes, scalars = {**fusion.bound, **(known or {})}, integer_scalars(fusion)
    for name in scalars:
        if name in arrays and not arrays[name].ndim:
            value = int(arrays[name])
            if sizes.setdefault(name, value) != value:
                raise Refusal(f"{name} is bound to {sizes[name]}, but is given as {value}")
        elif name in sizes and name not in arrays:
            convert_input(fusion[name], sizes[name])
    partial = not arrays or len(arrays) < len(fusion.inputs)
    sizes = solve_sizes(fusion, {name: x.shape for name, x in arrays.items()}, sizes, partial)
    if partial:
        examples = examples or {}
        sizes = choose_sizes(fusion, sizes, {n: v for n, v in examples.items() if type(v) is int})
        for name in fusion.inputs:
            if name in examples and name not in arrays and name not in sizes:
                arrays[name] = convert_input(fusion[name], examples[name])
        check_requirements(size_requirements(fusion), sizes)
    if on_cpu:
        _require_room_to_run(fusion, sizes)
    arrays = {name: _expanded(fusion[name], array, sizes) for name, array in arrays.items()}
    inputs = random_inputs(fusion, sizes, seed, arrays)
    return inputs, sizes | {name: int(inputs[name]) for name in scalars}


def _require_room_to_run(fusion: Fusion, sizes: Mapping[str, int]) -> None:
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
    if needed > machine_memory():
        raise Refusal(
            f"the arrays are too large: with its working copies a run on the CPU takes "
            f"{needed >> 20:,} MiB, and may take {machine_memory() >> 20:,}; use smaller sizes"
        )
