"""The arrays of a run: reading and writing .npz files, and checking inputs against a fusion."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fusec.errors import Location, Refusal
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.sizes import check_requirements, integer_scalars, reshape_scalars, size_requirements
from fusec.ir.tensor import Tensor
from fusec.reference.layout import require_room_to_run, shape_of
from fusec.reference.numerics import Array, convert, numpy_type
from fusec.reference.numerics import portable as portable
from fusec.reference.random_inputs import random_inputs
from fusec.reference.shapes import choose_sizes, solve_sizes


def load_arrays(path: str | Path) -> dict[str, Array]:
    """The arrays of a .npz file, or of standard input for "-". Nothing is ever unpickled."""
    arrays, part = {}, "it"
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            part = "this as a .npz file, which numpy.savez writes"
            with zipfile.ZipFile(_seekable(file)) as archive:
                for member in archive.namelist():
                    name = member.removesuffix(".npy")
                    part = f"the array {name}"
                    arrays[name] = _read_array(archive.read(member))
    except Exception as error:  # a damaged file fails in zipfile, zlib or NumPy, in many ways
        cause = getattr(error, "strerror", None) or str(error) or "it is cut short"
        if "allow_pickle" in cause:
            cause = "it holds Python objects, and fusec never unpickles; save it as numbers"
        raise Refusal(f"cannot read {part}: {cause}", Location(str(path))) from None
    return arrays


def _read_array(data: bytes) -> Array:
    """NumPy saves a float8_e5m2 as "<f1", which it cannot read."""
    is_e5m2 = b"'descr': '<f1'" in data[:64]
    data = data.replace(b"<f1", b"|u1", 1) if is_e5m2 else data
    array: Array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    return array.view(numpy_type(DType.E5M2)) if is_e5m2 else array


def typed(name: str, array: Array, dtype: DType) -> Array:
    """NumPy saves the other types of ml_dtypes as plain bytes, which `dtype` gives a meaning."""
    if array.dtype.type is not np.void or array.dtype.names:
        return array
    wanted = numpy_type(dtype)
    if np.dtype(wanted.str.replace("<f1", "u1")) != array.dtype:
        problem = f"the array {name} was saved as bytes with no type, and they are no {dtype}"
        raise Refusal(f"{problem}; save it with .astype(numpy.float32)")
    return array.view(wanted)


def _seekable(file: BinaryIO) -> BinaryIO:
    """A zip file is read from its end, which a pipe does not allow."""
    return file if file.seekable() else io.BytesIO(file.read())


def pack_arrays(arrays: Mapping[str, Array]) -> bytes:
    """The contents of a .npz file."""
    file = io.BytesIO()
    # numpy.savez takes the names as keyword arguments, where `file` would collide.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, portable(array), allow_pickle=False)
    return file.getvalue()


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
        require_room_to_run(fusion, sizes)
    arrays = {name: _expanded(fusion[name], array, sizes) for name, array in arrays.items()}
    inputs = random_inputs(fusion, sizes, seed, arrays)
    return inputs, sizes | {name: int(inputs[name]) for name in scalars}
