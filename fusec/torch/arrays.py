"""CPU tensors as NumPy arrays and back, in types that only one of them has, for the simulator."""

from typing import Any

import numpy as np
import torch

from fusec.reference.numerics import numpy_type
from fusec.runtime.strides import Footprint
from fusec.torch.nodes import DTYPES


def to_numpy(tensor: torch.Tensor) -> Any:
    """It shares the tensor's memory. `Tensor.numpy` would forbid FSDP ever to free that."""
    dtype, size = numpy_type(DTYPES[tensor.dtype]), tensor.itemsize
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    footprint = Footprint(tuple(tensor.shape), tensor.stride(), size)
    return footprint.at(tensor.data_ptr(), owner=tensor).view(dtype)


def from_numpy(array: Any, dtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(np.asarray(array).view(f"i{dtype.itemsize}")).view(dtype)
