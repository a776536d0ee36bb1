"""The steps that concern sizes."""

import re
from collections.abc import Mapping
from dataclasses import replace

from fusec.errors import Refusal
from fusec.ir import transforms
from fusec.ir.axes import Axis, AxisKind, TransformKind, sizes_of
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Rearrange, Relation
from fusec.ir.sizes import (
    equal_sizes,
    map_axes,
    open_requirements,
    substitute_sizes,
)
from fusec.ir.tensor import Tensor
from fusec.schedule.step import read_size, rely_on, step
from fusec.symbolic import Expr, Symbol, product


@step("COND")
def assume(fusion: Fusion, condition: str) -> tuple[str, ...]:
    """Rely on `EXPR % K == 0`, `A <= B`, `A >= B` or `A == B`, which is checked before launch."""
    parts = re.split(r"(==|<=|>=)", condition)
    if len(parts) != 3:
        raise Refusal("a condition is one of `EXPR % K == 0`, `A <= B`, `A >= B` and `A == B`")
    near = next((fusion[name] for name in fusion.inputs), None)
    left, right = (read_size(fusion, side.strip(), near) for side in parts[::2])
    if parts[1] == ">=":
        left, right = right, left
    relation = "==" if parts[1] == "==" else "<="
    rely_on(fusion, Requirement(left, relation, right, f"the schedule assumes {condition}"))
    return ()


@step()
def concretize(fusion: Fusion) -> list[str]:
    """Resolve dynamic reshapes and `?` axes from the bound sizes.

    concretize:  [?{1}, ?{64}]  ->  [b{1}, i{64}]
    """
    stretched = {
        link.producer
        for name in fusion.definitions
        for link in fusion.links(name)
        if link.relation is not Relation.INDEXED
        and link.consumer
        and link.consumer.size != link.producer.size
    }

    def resolved(axis: Axis) -> Axis:
        if axis.kind is not AxisKind.SYMBOLIC:
            return axis
        if axis.extent == 1:
            return replace(axis, kind=AxisKind.BROADCAST)
        low, high = axis.extent.range
        if axis in stretched and low <= 1 <= high:
            names = ", ".join(sorted(axis.extent.names))
            fusion.warn(f"concretize cannot tell whether {axis.extent} is 1; bind {names}")
            return axis
        return replace(axis, kind=AxisKind.ITERATION)

    dynamic = [
        name
        for name, tensor in fusion.tensors.items()
        if any(axis.kind is AxisKind.SYMBOLIC for axis in tensor.all_axes)
    ]
    for name in dynamic:
        tensor, op = map_axes(fusion[name], resolved), fusion.definitions.get(name)
        is_reshape = isinstance(op, Rearrange) and op.kind == "reshape"
        if is_reshape and tensor.root and tensor.logical and tensor.loop == tensor.logical:
            tensor = _reshaped_again(fusion, tensor)
        fusion.put(tensor)
    return dynamic


def _reshaped_again(fusion: Fusion, tensor: Tensor) -> Tensor:
    """A reshape that, now that sizes are known, leaves alone the axes that it does not change."""
    old, new = sizes_of(tensor.root), sizes_of(tensor.logical)
    if product(old) != product(new) or any(size == 1 for size in old + new):
        return tensor
    root, logical, made = transforms.reshape(fusion, old, new)
    own = dict(zip(logical, tensor.logical, strict=True))
    rebuilt = tensor._replace(root=root, transforms=made)
    return map_axes(rebuilt, lambda axis: own.get(axis, axis))


@step()
def replace_sizes(fusion: Fusion) -> list[str]:
    """Give all exactly mapped axes one extent, in input sizes where the group has one.

    replace-sizes:  t[A * B], u[C * D], y[n]  ->  t[A * B], u[A * B], y[A * B], checked at launch
    """
    # An input that takes another's size name is checked against it by that alone.
    named = [
        Requirement(axis.extent, "==", best, "")
        for axis, best in _best_extents(fusion).items()
        if all(_is_input_size(fusion, each) for each in (axis.extent, best))
    ]
    _substitute(fusion, equal_sizes(open_requirements(named)))
    scalars: dict[str, Expr] = {}
    relied_on = []
    for axis, best in _best_extents(fusion).items():
        atom = axis.extent.atom
        is_scalar = isinstance(atom, Symbol) and atom.name in fusion.inputs
        if isinstance(atom, Symbol) and is_scalar and best.names.isdisjoint(fusion.inputs):
            relied_on.append(_equality(axis, scalars.setdefault(atom.name, best)))
    _substitute(fusion, scalars)
    extents = _best_extents(fusion)
    relied_on += [_equality(axis, best) for axis, best in extents.items()]
    fusion.requirements = open_requirements(relied_on + fusion.requirements)
    for tensor in fusion.tensors.values():
        if not extents.keys().isdisjoint(tensor.all_axes):
            fusion.put(map_axes(tensor, lambda a: replace(a, extent=extents.get(a, a.extent))))
    return []


def _is_input_size(fusion: Fusion, size: Expr) -> bool:
    is_plain = size.constant is not None or isinstance(size.atom, Symbol)
    return is_plain and size.names.isdisjoint(fusion.inputs)


def _substitute(fusion: Fusion, values: Mapping[str, Expr]) -> None:
    vars(fusion).update(vars(substitute_sizes(fusion, values)))


def _equality(axis: Axis, extent: Expr) -> Requirement:
    return Requirement(axis.extent, "==", extent, "exactly mapped axes must have one size")


def _best_extents(fusion: Fusion) -> dict[Axis, Expr]:
    """The extent of each axis's exact group, for the axes that have another.

    The choice depends on the extents and the inputs' order alone, not on where they appear.
    """
    from fusec.maps import exact_map  # no other step needs the maps

    given = [axis.size for name in fusion.inputs for axis in fusion[name].axes]
    names = dict.fromkeys(each.name for size in given for each in size.symbols)
    order = {name: place for place, name in enumerate(names)}
    merged = {
        each.outputs[0]: product(axis.extent for axis in each.inputs)
        for tensor in fusion.tensors.values()
        for each in tensor.structure
        if each.kind is TransformKind.MERGE
    }

    def rank(size: Expr) -> tuple[object, ...]:
        places = sorted(order.get(name, len(order)) for name in size.names)
        is_foreign = len(order) in places
        return is_foreign, bool(places), size not in given, places, size.weight, str(size)

    extents: dict[Axis, Expr] = {}
    for group in exact_map(fusion).groups():
        sizes = {axis.extent for axis in group} | {merged[a] for a in group if a in merged}
        best = min(sizes, key=rank)
        extents |= {a: best for a in group if a.extent != best and not (a.extent - best).constant}
    return extents
