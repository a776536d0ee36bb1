"""How a user names an axis: `T2:0` is a logical one; `iS3` and `T2:iS3` give its number."""

import re
from collections.abc import Iterable

from fusec.errors import Refusal
from fusec.ir.axes import Axis, Domain
from fusec.ir.fusion import Fusion
from fusec.ir.tensor import Tensor

_NUMBERED = r"[irbn?]?(?:S|M?V|G|U[RS]?|(?:block|thread)Idx\.[xyz])?([0-9]+)"


def owners(fusion: Fusion) -> dict[Axis, str]:
    """The tensor that each axis belongs to."""
    return {axis: name for name, tensor in fusion.tensors.items() for axis in tensor.all_axes}


def split_axis_name(text: str) -> tuple[str, str]:
    """The tensor's name, which may be empty, and the rest. An extent in braces says nothing."""
    name, _, rest = text.partition("{")[0].rpartition(":")
    return name.strip(), rest.strip()


def numbered_axis(axes: Iterable[Axis], text: str) -> Axis | None:
    """The axis that `iS3`, `ithreadIdx.x3` or `3` names: the number alone decides."""
    found = re.fullmatch(_NUMBERED, text)
    return next((axis for axis in axes if found and str(axis.number) == found[1]), None)


def axis_of(tensor: Tensor, text: str) -> Axis:
    """The axis that `text` names after the tensor's name and a colon."""
    if not re.fullmatch(r"-?[0-9]{1,9}", text):
        if axis := numbered_axis(tensor.all_axes, text):
            return axis
        raise Refusal(
            f"{tensor.name} has no axis {text}; name a logical one, as in {tensor.name}:0"
        )
    count = len(tensor.logical)
    if not -count <= int(text) < count:
        legal = f"0 to {count - 1}, or {-count} to -1" if count else "none"
        raise Refusal(f"{tensor.name} has no logical axis {text}; the valid axes are {legal}")
    return tensor.logical[int(text)]


def place_of(tensor: Tensor, text: str, among: Domain, what: str) -> int:
    """The place of an axis such as `T2:0` in one of the tensor's domains, wherever it has moved."""
    name, rest = split_axis_name(text)
    if name and len({re.sub(r"^tv(?=[0-9]+$)", "T", each) for each in (name, tensor.name)}) > 1:
        raise Refusal(f"{text} is no axis of {tensor.name}")
    axis = axis_of(tensor, rest)
    if axis not in among:
        raise Refusal(f"{text} is no {what} of {tensor.name}; name a {what} by its place, from 0")
    return among.index(axis)
