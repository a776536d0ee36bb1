"""Arrays of 4-bit elements, which the array libraries hold as bytes of two."""

from fusec.errors import Refusal
from fusec.lower.plan import Argument
from fusec.runtime.libraries import Shape, View

_BYTES = ("uint8", "float4_e2m1fn_x2")


def _paired_axis(argument: Argument) -> int:
    """The innermost axis in memory."""
    places = [place for place, stride in enumerate(argument.strides) if stride == 1]
    if not places:
        problem = f"{argument.name} has no contiguous axis along which to pair its {argument.dtype}"
        raise Refusal(f"{problem} elements in bytes")
    return max(places, key=lambda place: (argument.shape[place] != 1, place))


def as_elements(argument: Argument, view: View) -> View:
    """The elements that an array of bytes holds."""
    name, dtype, place = argument.name, argument.dtype, _paired_axis(argument)
    if view.dtype not in _BYTES[: 1 + dtype.is_float] or len(view.shape) != len(argument.shape):
        wanted = (
            f"a uint8 array of rank {len(argument.shape)}, with two to a byte along axis {place}"
        )
        given = f"{view.dtype}{list(view.shape)}"
        raise Refusal(f"{name} is declared as {dtype}, so give {wanted}, not {given}")
    if view.strides[place] != 1 and view.shape[place] > 1:
        raise Refusal(f"the bytes of {name} must be contiguous along axis {place}")
    shape = tuple(n * 2 if k == place else n for k, n in enumerate(view.shape))
    strides = tuple(1 if k == place else n * 2 for k, n in enumerate(view.strides))
    return View(dtype.numpy, shape, strides, view.device)


def as_bytes(argument: Argument, shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """The shape and strides of the bytes that hold these elements."""
    place = _paired_axis(argument)
    if shape[place] % 2:
        problem = f"{argument.name} is returned with two {argument.dtype} elements to a byte"
        raise Refusal(f"{problem}, so axis {place} must be even, not {shape[place]}")
    halves = tuple(n // 2 if k == place else n for k, n in enumerate(shape))
    return halves, tuple(1 if k == place else n // 2 for k, n in enumerate(strides))
