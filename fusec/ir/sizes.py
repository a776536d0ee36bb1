"""Sizes: the conditions that the ops put on them, checking those, and replacing sizes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, Domain, Transform, TransformKind
from fusec.ir.describe import Expanded, describe, is_temporary
from fusec.ir.fusion import AxisLink, Fusion, Requirement
from fusec.ir.ops import Broadcast, Cat, Rearrange, Relation, Scatter, Sort
from fusec.ir.tensor import Tensor
from fusec.symbolic import (
    ONE,
    ZERO,
    Expr,
    Symbol,
    as_expr,
    is_nonnegative,
    minimum,
    product,
    substitute,
)

SIZE_RANGE = 0, 2**63 - 1


def holds(requirement: Requirement, sizes: Mapping[str, int]) -> bool:
    left, right = requirement.left.evaluate(sizes), requirement.right.evaluate(sizes)
    return bool(left == right if requirement.relation == "==" else left <= right)


def check_requirements(requirements: Iterable[Requirement], sizes: Mapping[str, int]) -> None:
    """Refuse the first requirement that `sizes` decide and break, naming both sides."""
    for each in requirements:
        names = each.left.names | each.right.names
        if names <= sizes.keys() and not holds(each, sizes):
            left, right = (
                str(side) if side.constant is not None else f"{side} = {side.evaluate(sizes)}"
                for side in (each.left, each.right)
            )
            verb = "differs from" if each.relation == "==" else "is more than"
            trace = each.location.trace if isinstance(each.location, Expanded) else ""
            raise Refusal(f"{each.reason}, but {left} {verb} {right}{trace}", each.location)


def open_requirements(requirements: Iterable[Requirement]) -> list[Requirement]:
    """Those that do not hold for all sizes, once each."""
    found: dict[tuple[str, Expr], Requirement] = {}
    for each in requirements:
        slack = each.right - each.left
        if each.relation == "==":
            if slack != 0 and ("==", -slack) not in found:
                found.setdefault(("==", slack), each)
        elif ("<=", slack) not in found and not is_nonnegative(slack):
            found["<=", slack] = each
    return list(found.values())


def size_requirements(fusion: Fusion) -> list[Requirement]:
    """All that must hold of the sizes for the fusion to have a meaning."""
    implied = [each for name in fusion.ordered() for each in _implied(fusion, fusion[name])]
    return open_requirements([*fusion.requirements, *implied])


def _implied(fusion: Fusion, tensor: Tensor) -> Iterator[Requirement]:
    name, where = tensor.name, tensor.location
    op = fusion.definitions.get(name)
    for link in fusion.links(name):
        if link.relation is Relation.DROPPED:
            yield from _squeezed(fusion, link.producer, tensor)
        elif link.consumer and link.consumer.size != link.producer.size:
            yield from _linked(fusion, link, link.consumer.size, tensor)
    for axis in tensor.logical:
        if axis.size.range[0] < 0:
            reason = f"no size of {describe(fusion, name)} may be negative"
            yield Requirement(ZERO, "<=", axis.size, reason, where)
    if isinstance(op, Scatter):
        for position, (loop, axis) in enumerate(zip(tensor.initial_loop, tensor.axes, strict=True)):
            if position != op.axis:
                reason = f"the index of {describe(fusion, name)} must fit in it on axis {position}"
                yield Requirement(loop.size, "<=", axis.size, reason, where)
    if isinstance(op, Sort):
        reason = "a sorted axis has fewer than 2**31 elements"  # positions are packed in 31 bits
        yield Requirement(tensor.logical[op.axis].size, "<=", as_expr(2**31 - 4), reason, where)
    if isinstance(op, Rearrange) and op.kind in ("reshape", "slice"):
        for transform in tensor.structure:
            yield from _transformed(fusion, transform, tensor)


def _squeezed(fusion: Fusion, axis: Axis, result: Tensor) -> Iterator[Requirement]:
    if axis.is_broadcast:
        return
    operand = describe(fusion, fusion.definitions[result.name].operands[0])
    counts = _stretched_to(fusion, result.name) if is_nonnegative(1 - axis.size) else []
    # Like x[:, :1] beside x, it may be empty where all that it is stretched to is empty too.
    for count in counts:
        reason = f"{operand} needs an element to broadcast"
        yield Requirement(minimum(count, 1), "<=", axis.size, reason, result.location)
    if not counts:
        reason = f"an axis of {operand} is squeezed, so it must have size 1"
        yield Requirement(axis.size, "==", ONE, reason, result.location)


def _stretched_to(fusion: Fusion, name: str) -> list[Expr]:
    """If `name` is only broadcast: for each reader, how many elements its new axes span."""
    counts = []
    for wide in fusion.consumers(name):
        op = fusion.definitions[wide]
        if not isinstance(op, Broadcast) or name in fusion.outputs or wide in fusion.outputs:
            return []
        new = {axis for axis, flag in zip(fusion[wide].root, op.flags, strict=True) if flag}
        for reader in fusion.consumers(wide):
            met = {link.consumer for link in fusion.links(reader) if link.producer in new}
            counts.append(product(axis.size for axis in met if axis))
    return counts


def _linked(fusion: Fusion, link: AxisLink, wanted: Expr, result: Tensor) -> Iterator[Requirement]:
    given, where = link.producer, result.location
    if given.is_broadcast and given.size == 1:
        return
    operands = fusion.definitions[result.name].operands
    operand, other = describe(fusion, operands[link.position]), describe(fusion, result.name)
    if link.relation is Relation.WITHIN:
        reason = f"{operand} must be at least as long as the index of {other}"
        yield Requirement(wanted, "<=", given.size, reason, where)
    elif given.kind is AxisKind.SYMBOLIC and given.size.range[0] <= 1:
        reason = f"the size {given.size} of {operand} must be 1 or {other}'s size {wanted}"
        yield Requirement((given.size - 1) * (given.size - wanted), "==", ZERO, reason, where)
    else:
        if is_temporary(result.name):  # speak of the operand that gave it its size
            firsts = [at for at, x in enumerate(operands[:3]) if fusion.is_tensor(x)]
            for each in (k for at in firsts for k in fusion.links_at(result.name, at)):
                if each.consumer is link.consumer and each.producer.size == wanted:
                    other = describe(fusion, operands[each.position])
        reason = f"the sizes of {operand} and {other} must agree"
        yield Requirement(given.size, "==", wanted, reason, where)


def _transformed(fusion: Fusion, transform: Transform, result: Tensor) -> Iterator[Requirement]:
    before, after = (product(a.size for a in side) for side in transform.ends(True))
    operand = describe(fusion, fusion.definitions[result.name].operands[0])
    if transform.kind is TransformKind.RESIZE:
        reason = f"a slice of {operand} must lie inside it"
        start = -transform.parameters[0]
        yield Requirement(ZERO, "<=", start, reason, result.location)
        yield Requirement(start + after, "<=", before, reason, result.location)
    else:
        reason = f"a reshape of {operand} must keep the number of elements"
        yield Requirement(before, "==", after, reason, result.location)


def size_names(fusion: Fusion) -> list[str]:
    """The unbound sizes that are no scalar input, by first appearance."""
    tensors = [fusion[name] for name in (*fusion.inputs, *fusion.tensors)]
    exprs = [axis.size for tensor in tensors for axis in tensor.all_axes]
    exprs += [o for op in fusion.definitions.values() for o in op.operands if isinstance(o, Expr)]
    exprs += [side for each in fusion.requirements for side in (each.left, each.right)]
    names = dict.fromkeys(each.name for expr in dict.fromkeys(exprs) for each in expr.symbols)
    return [name for name in names if name not in fusion.inputs]


def integer_scalars(fusion: Fusion) -> list[str]:
    """The scalar inputs that are sizes too."""
    return [n for n in fusion.inputs if fusion[n].is_scalar and fusion[n].dtype.is_integer]


def bindable(fusion: Fusion) -> dict[str, tuple[float, float]]:
    """The names that a user may give a value, each with its least and its greatest."""
    scalars = {name: fusion[name].dtype.limits for name in integer_scalars(fusion)}
    return dict.fromkeys(size_names(fusion), SIZE_RANGE) | scalars


def shaping_scalars(fusion: Fusion, requirements: Iterable[Requirement] = ()) -> list[str]:
    """The scalar inputs that extents, slice bounds or `requirements` depend on."""
    tensors = fusion.tensors.values()
    exprs = [axis.size for tensor in tensors for axis in tensor.all_axes]
    exprs += [p for tensor in tensors for each in tensor.transforms for p in each.parameters]
    exprs += [each.left - each.right for each in requirements]
    used = {name for expr in exprs for name in expr.names}
    return [name for name in integer_scalars(fusion) if name in used]


def reshape_scalars(fusion: Fusion) -> list[str]:
    """The scalar inputs that are a whole extent of a reshape, for which -1 means what is left."""
    reshapes = [op for op in fusion.ops() if isinstance(op, Rearrange) and op.kind == "reshape"]
    extents = {str(size) for op in reshapes for size in fusion[op.results[0]].shape}
    return [name for name in integer_scalars(fusion) if name in extents]


def map_axes(
    tensor: Tensor, change: Callable[[Axis], Axis], parameter: Callable[[Expr], Expr] = lambda e: e
) -> Tensor:
    """`tensor` with each axis, and each transform's parameters, replaced everywhere."""
    new = {axis: change(axis) for axis in tensor.all_axes}

    def domain(axes: Domain) -> Domain:
        return tuple([new[axis] for axis in axes])

    return tensor._replace(
        root=domain(tensor.root),
        logical=domain(tensor.logical),
        loop=domain(tensor.loop),
        transforms=tuple(
            Transform(
                t.kind, domain(t.inputs), domain(t.outputs), tuple(map(parameter, t.parameters))
            )
            for t in tensor.transforms
        ),
        allocation=tensor.allocation and domain(tensor.allocation),
        strided=domain(tensor.strided),
        scatter_loop=tensor.scatter_loop and domain(tensor.scatter_loop),
        parallel={new[axis]: kind for axis, kind in tensor.parallel.items() if axis in new},
        cluster=tensor.cluster and new.get(tensor.cluster),
        prefetch=tensor.prefetch and new.get(tensor.prefetch),
    )


def substitute_sizes(fusion: Fusion, values: Mapping[str, Expr]) -> Fusion:
    """A copy in which the named sizes are replaced everywhere."""
    result = fusion.copy()
    if not values:
        return result
    done: dict[Expr, Expr] = {}

    def size(expr: Expr) -> Expr:
        if expr not in done:
            done[expr] = substitute(expr, values)
        return done[expr]

    def changed(axis: Axis) -> Axis:
        expanded = axis.expanded and size(axis.expanded)
        return Axis(axis.number, axis.kind, size(axis.extent), expanded, axis.rfactor)

    for tensor in fusion.tensors.values():
        result.put(map_axes(tensor, changed, size))
    for op in dict.fromkeys(fusion.definitions.values()):
        if isinstance(op, Cat):
            result.define(replace(op, ends=tuple(map(size, op.ends))))
        elif any(isinstance(operand, Expr) for operand in op.operands):
            operands = tuple(size(o) if isinstance(o, Expr) else o for o in op.operands)
            result.define(replace(op, operands=operands))
    result.requirements, result.assumptions = (
        [each._replace(left=size(each.left), right=size(each.right)) for each in conditions]
        for conditions in (fusion.requirements, fusion.assumptions)
    )
    return result


def bind_sizes(fusion: Fusion, sizes: Mapping[str, int]) -> Fusion:
    """A copy with sizes, or integer scalar inputs, fixed. Sizes that must equal them follow."""
    sizes = dict(sizes)
    requirements = size_requirements(fusion)
    for name, value in equal_sizes(requirements, {n: as_expr(v) for n, v in sizes.items()}).items():
        if value.constant is not None and name not in fusion.inputs and value.constant >= 0:
            sizes.setdefault(name, value.constant)
    check_requirements(requirements, sizes)
    result = substitute_sizes(fusion, {name: as_expr(value) for name, value in sizes.items()})
    result.requirements = open_requirements(result.requirements)
    result.bound |= sizes
    for axis in (axis for each in fusion.tensors.values() for axis in each.root + each.logical):
        if isinstance(size := axis.extent.atom, Symbol) and size.name in sizes:
            result.bound_axes[axis.number] = size.name
    return result


def equal_sizes(
    requirements: Iterable[Requirement], known: Mapping[str, Expr] | None = None
) -> dict[str, Expr]:
    """What each size can be replaced by, given the equalities among `requirements`."""
    values = dict(known or {})
    for each in requirements:
        if each.relation != "==":
            continue
        sides = [substitute(side, values) for side in (each.left, each.right)]
        # Scalar inputs, which may be negative, go first; then the size that is named later.
        sides.sort(key=lambda side: (side.range[0] < 0, len(str(side)), str(side)), reverse=True)
        for one, other in (sides, sides[::-1]):
            if isinstance(atom := one.atom, Symbol) and atom.name not in other.names:
                values = {name: substitute(v, {atom.name: other}) for name, v in values.items()}
                values[atom.name] = other
                break
    return values


def unify_sizes(fusion: Fusion) -> Fusion:
    """A copy in which sizes that must be equal have one name, so that indices simplify."""
    return substitute_sizes(fusion, equal_sizes(size_requirements(fusion)))
