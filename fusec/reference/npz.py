"""Reading and writing .npz files."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fusec.errors import Location, Refusal
from fusec.ir.dtypes import DType
from fusec.reference.numerics import Array, numpy_type, portable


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
