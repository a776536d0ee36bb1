"""One reduction in two stages."""

from collections.abc import Sequence
from dataclasses import replace

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, Domain, TransformKind, find_path
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise, Reduce
from fusec.ir.sizes import map_axes
from fusec.ir.tensor import Memory, Tensor
from fusec.schedule.step import Step, name_for, read_axis, read_tensor


def rfactor(fusion: Fusion, name: str, axes: Sequence[Axis], new_name: str) -> str:
    """Reduce the loops `axes` of `name` first, in new tensors; return the one for `name`.

    The new siblings are `new_name`, `new_name.1`, ... in the order of the op's results.
    """
    op = fusion.definitions[name]
    assert isinstance(op, Reduce)
    places = [fusion[name].loop.index(axis) for axis in axes]
    partials = []
    for number, result in enumerate(op.results):
        tensor = _with_reduction_apart(fusion[result])
        partials.append(fusion.fresh_name(f"{new_name}.{number}" if number else new_name))
        first, second = _stages(fusion, tensor, [tensor.loop[place] for place in places])
        fusion.put(first._replace(name=partials[-1]))
        fusion.put(second)
    fusion.define(replace(op, results=tuple(partials)))
    if len(partials) == 1 and not any(axis.is_reduction for axis in fusion[name].logical):
        fusion.define(Elementwise(op.results, tuple(partials), "cast"))
    else:
        fusion.define(replace(op, operands=tuple(partials)))
    return partials[op.results.index(name)]


def _with_reduction_apart(tensor: Tensor) -> Tensor:
    """`tensor` with no broadcast merged into a reduction loop, since both stages need that axis."""
    path = find_path(tensor.transforms, tensor.logical, tensor.loop)
    for transform, forward in path:
        sources, targets = transform.ends(forward)
        if len(targets) == 1 and targets[0].is_reduction:
            for lone, other in (sources, sources[::-1]) if len(sources) == 2 else ():
                if lone.is_broadcast and lone.extent != 1:
                    raise Refusal(
                        f"a reduction loop of {tensor.name} holds part of a split broadcast; "
                        "rfactor it before merging the two"
                    )
                if lone.is_broadcast:
                    rest = tuple(each for each in tensor.transforms if each is not transform)
                    apart = tensor._replace(transforms=rest, loop=(*tensor.loop, lone))
                    return _with_reduction_apart(_renamed(apart, {targets[0]: other}))
    return tensor


def _renamed(tensor: Tensor, axes: dict[Axis, Axis]) -> Tensor:
    return map_axes(tensor, lambda axis: axes.get(axis, axis))


def as_reduction(fusion: Fusion, tensor: Tensor, place: int) -> Tensor | None:
    """A tensor with new axes and the same loops, which reduces one logical axis.

    None if some loop runs over that axis and another, or is what a reshape made that axis from.
    """
    reduced = {tensor.logical[place]}
    for transform, is_forward in find_path(tensor.transforms, tensor.logical, tensor.loop):
        if not is_forward and reduced.intersection(transform.outputs):
            return None
        by_rows = transform.kind is TransformKind.ALIGN and transform.inputs[0] not in reduced
        if reduced.issuperset(transform.inputs[by_rows:]):
            reduced.update(transform.outputs[by_rows:])
        elif reduced.intersection(transform.inputs):
            return None

    def twin(axis: Axis) -> Axis:
        kind = AxisKind.REDUCTION if axis in reduced else axis.kind
        return fusion.new_axis(kind, axis.extent, axis.expanded)

    # A broadcast's loop takes no threads, so its parallel type may be another loop's too.
    parallel = {
        a: kind for a, kind in tensor.parallel.items() if not (a in reduced and a.is_broadcast)
    }
    return map_axes(tensor._replace(parallel=parallel), twin)


def first_stage(fusion: Fusion, tensor: Tensor, chosen: list[Axis]) -> Tensor:
    """A tensor with new axes and the same loops, which reduces only `chosen`."""
    return _stages(fusion, tensor, chosen)[0]


def _stages(fusion: Fusion, tensor: Tensor, chosen: list[Axis]) -> tuple[Tensor, Tensor]:
    reduced = [axis for axis in tensor.loop if axis.is_reduction]
    kept = [axis for axis in reduced if axis not in chosen]
    path = find_path(tensor.transforms, tensor.logical, tensor.loop)
    factored = [each for each, _ in path if any(axis.is_reduction for axis in each.inputs)]
    # An Align passes its row through; only its columns belong to the reduction.
    rows = {t.outputs[0]: t.inputs[0] for t in factored if not t.inputs[0].is_reduction}

    def logical_with(parts: Sequence[Axis]) -> Domain:
        first = next((i for i, a in enumerate(tensor.logical) if a.is_reduction), 0)
        return (*tensor.axes[:first], *parts, *tensor.axes[first:])

    involved = {a for t in (*factored, *tensor.structure) for a in t.inputs + t.outputs}

    def twin(axis: Axis) -> Axis:
        kind = AxisKind.ITERATION if axis in kept else axis.kind
        return fusion.new_axis(kind, axis.extent, axis.expanded, axis in involved)

    first = tensor._replace(logical=logical_with(reduced), allocation=None, strided=())
    unchanged: dict[Axis, Axis] = {}
    for after, before in rows.items():
        if before in first.logical and before.expanded is None:
            first = first._replace(
                logical=tuple(after if a is before else a for a in first.logical)
            )
        else:  # any other row keeps one axis, however often it is aligned
            unchanged[after] = unchanged.get(before, before)
    first = _renamed(first, unchanged)
    first = map_axes(first, twin)._replace(
        dtype=tensor.dtype.math, memory=Memory.LOCAL, segment=None
    )

    logical = logical_with(kept)
    second = tensor._replace(
        root=logical,
        logical=logical,
        loop=tuple(axis for axis in tensor.loop if axis not in chosen),
        transforms=tuple(each for each, _ in path if each not in factored),
        allocation=tensor.allocation and (*tensor.memory_order, *kept),
        strided=tuple(axis for axis in tensor.strided if not axis.is_reduction),
    )
    fresh = {a: fusion.twin(a) for a in logical if a.rfactor}
    for after, before in rows.items():  # in order, so a row that is aligned twice leads home
        fresh[after] = fresh.get(before, before)
    return first, _renamed(second, fresh)


def _rfactor_step(fusion: Fusion, name: str, *axes: str, new_name: str | None = None) -> list[str]:
    """Reduce the given axes first, in a new tensor, and the other reduction axes after that.

    rfactor T,1:  T[i{M}, r{K}, r{128}]  ->  T.rf[i{M}, r{K}, i{128}], T[i{M}, r{128}]
    """
    tensor = read_tensor(fusion, name)
    if not isinstance(fusion.definitions.get(tensor.name), Reduce):
        upstream = fusion.upstream([tensor.name])
        reduced = [each for each in upstream if isinstance(fusion.definitions.get(each), Reduce)]
        advice = f"; the nearest one is {reduced[-1]}" if reduced else ""
        raise Refusal(f"{tensor.name} is not the result of a reduction{advice}")
    places = [read_axis(tensor, axis) for axis in axes]
    legal = [place for place, axis in enumerate(tensor.loop) if axis.is_reduction]
    for place in places:
        if place not in legal:
            raise Refusal(
                f"axis {place} of {tensor.name} is not reduced; "
                f"its reduction axes are {', '.join(map(str, legal)) or 'none'}"
            )
    if set(places) == set(legal) and len(fusion.siblings(tensor.name)) > 1:
        raise Refusal(
            f"that leaves no axis of {tensor.name} for the second stage, which must merge the "
            "op's results together; split a reduction axis, and leave one part"
        )
    partial = name_for(fusion, new_name, tensor.name, "rf")
    partial = rfactor(fusion, tensor.name, [tensor.loop[place] for place in places], partial)
    return [*fusion.siblings(tensor.name), *fusion.siblings(partial)]


RFACTOR = Step("rfactor", "T,AXIS...[,as=NAME]", _rfactor_step)
