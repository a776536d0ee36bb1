"""A tensor's root-to-logical transforms, applied to a whole array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusec.ir.axes import Axis, Transform, TransformKind, find_path, sizes_of
from fusec.ir.tensor import Tensor
from fusec.reference.layout import shape_of
from fusec.reference.numerics import Array


def root_to_logical(tensor: Tensor, value: Array, fill: Any, sizes: Mapping[str, int]) -> Array:
    """`value` along the logical axes, with `fill` where no root element lands."""
    if tensor.root == tensor.logical:
        return value
    axes, shape = list(tensor.root), shape_of(sizes_of(tensor.logical), sizes)
    if 0 in shape:
        return np.empty(shape, value.dtype)
    # An Align's row may be cut from axes that are logical too; a second path joins them again.
    for _ in range(2):
        for transform, forward in find_path(tensor.transforms, axes, tensor.logical):
            sources, targets = transform.ends(forward)
            others = [axis for axis in axes if axis not in sources]
            given = _arranged(value, axes, [*others, *sources])
            value, axes = _crossed(transform, forward, given, fill, sizes), [*others, *targets]
    return np.broadcast_to(_arranged(value, axes, tensor.logical), shape)


def _arranged(value: Array, axes: Sequence[Axis], wanted: Sequence[Axis]) -> Array:
    """Transposed from `axes` to `wanted`. Axes on one side only are broadcasts."""
    kept = [axis for axis in axes if axis in wanted]
    value = np.asarray(value[tuple(slice(None) if axis in wanted else 0 for axis in axes)])
    value = value.transpose([kept.index(axis) for axis in wanted if axis in kept])
    return np.expand_dims(value, [place for place, axis in enumerate(wanted) if axis not in kept])


def _shifted(value: Array, left: int, length: int, fill: Any) -> Array:
    """The last axis moved right by `left`, then cut or padded to `length`."""
    inside = value[..., max(0, -left) : max(0, length - left)]
    if inside.shape[-1] == length:
        return inside
    result = np.full((*value.shape[:-1], length), fill, value.dtype)
    result[..., max(0, left) :][..., : inside.shape[-1]] = inside
    return result


def _crossed(
    transform: Transform, forward: bool, value: Array, fill: Any, sizes: Mapping[str, int]
) -> Array:
    """One transform, applied to the last axes of `value`."""
    sources, targets = transform.ends(forward)
    parameters, sign = shape_of(transform.parameters, sizes), 1 if forward else -1
    if transform.kind is TransformKind.RESIZE:
        return _shifted(value, parameters[0] * sign, targets[0].size.evaluate(sizes), fill)
    before, after = (shape_of([a.extent for a in side], sizes) for side in (sources, targets))
    lead = value.shape[: -len(sources)]
    if all(axis.is_broadcast for axis in sources):  # one value, whatever the extents
        one = value[(..., *(0 for _ in sources), *(None for _ in targets))]
        return np.broadcast_to(one, lead + after)
    value = np.broadcast_to(value[tuple(map(slice, lead + before))], lead + before)
    if len(sources) == 1:
        return _shifted(value, 0, after[0] * after[1], fill).reshape(lead + after)
    if len(targets) == 1:
        return _shifted(value.reshape(*lead, before[0] * before[1]), 0, after[0], fill)
    result = np.empty(lead + after, value.dtype)
    width = transform.inputs[1].extent.evaluate(sizes)
    for row in range(after[0]):
        if transform.kind is TransformKind.SWIZZLE:
            result[..., row, :] = value[..., row, :][..., np.arange(width) ^ row % width]
        else:
            left = row * width % parameters[0] * sign
            result[..., row, :] = _shifted(value[..., row, :], left, after[1], fill)
    return result
