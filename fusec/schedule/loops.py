"""The steps that transform the loops of one tensor and its siblings."""

from collections.abc import Callable

from fusec.errors import Refusal
from fusec.ir import transforms
from fusec.ir.axes import Transform
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.shared_loops import produce_position
from fusec.ir.tensor import Tensor
from fusec.schedule.step import change_siblings, read_axis, read_size, read_tensor, rely_on, step
from fusec.symbolic import ZERO, Expr, minimum, substitute, symbol


def fixed_loops(fusion: Fusion, name: str) -> int:
    """How many of the tensor's loops it shares with a consumer or a producer."""
    inlined = max(fusion[each].compute_at for each in fusion.siblings(name))
    return max(inlined, produce_position(fusion, name))


def _check_free(fusion: Fusion, tensor: Tensor, axis: int) -> None:
    fixed = fixed_loops(fusion, tensor.name)
    if axis < fixed:
        legal = f"only axes from {fixed} on" if fixed < len(tensor.loop) else "none of its axes"
        raise Refusal(
            f"axis {axis} of {tensor.name} is inlined: other tensors share its first {fixed} "
            f"loop(s), so {legal} can change; transform it before inlining"
        )


def _transform(
    fusion: Fusion, tensor: Tensor, axes: list[int], make: Callable[..., Transform]
) -> tuple[str, ...]:
    """Replace the loops `axes` by the outputs of the transform that `make` gives for them."""
    first = min(axes)
    _check_free(fusion, tensor, first)
    for axis in axes:
        kind = tensor.parallel.get(tensor.loop[axis])
        if kind or tensor.loop[axis] is tensor.prefetch:
            state = f"parallelized as {kind.name}" if kind else "prefetched"
            raise Refusal(f"axis {axis} of {tensor.name} is {state}; transform it before that")

    def transformed(each: Tensor) -> Tensor:
        made = make(fusion, *[each.loop[axis] for axis in axes])
        rest = tuple([axis for axis in each.loop[first:] if axis not in made.inputs])
        loop = each.loop[:first] + made.outputs + rest
        return each._replace(loop=loop, transforms=(*each.transforms, made))

    return change_siblings(fusion, tensor, transformed)


def _with_next(tensor: Tensor, text: str) -> list[int]:
    axis = read_axis(tensor, text)
    if axis + 1 == len(tensor.loop):
        legal = f"the valid axes are 0 to {axis - 1}" if axis else "two loops are needed"
        raise Refusal(f"axis {axis} is the last of {tensor.name}, so none follows it; {legal}")
    return [axis, axis + 1]


def _is_positive_factor(factor: Expr, extent: Expr) -> bool:
    """Whether `factor` is at least 1 unless the loop is empty, where 0 loses nothing."""
    if factor.range[0] >= 1 or factor == extent:
        return True
    needed = {
        each.name: symbol(each.name, low=1)
        for each in factor.symbols
        if each.low == 0 and substitute(extent, {each.name: ZERO}) == 0
    }
    return substitute(factor, needed).range[0] >= 1


@step("T,AXIS,FACTOR[,outer]")
def split(fusion: Fusion, name: str, axis: str, factor: str, side: str = "") -> tuple[str, ...]:
    """Split a loop in two; the inner (or outer) one gets extent FACTOR, which need not divide.

    split T,0,4:        [N]  ->  [ceilDiv(N, 4), 4]
    split T,0,4,outer:  [N]  ->  [4, ceilDiv(N, 4)]
    """
    tensor = read_tensor(fusion, name)
    place, size = read_axis(tensor, axis), read_size(fusion, factor, tensor)
    if side not in ("", "inner", "outer"):
        raise Refusal(f"the last argument of split can only be `outer`, not `{side}`")
    extent = tensor.loop[place].extent
    if not _is_positive_factor(size, extent):
        reason = f"the factor that splits {tensor.name} must be at least 1"
        if size.constant is not None:
            raise Refusal(f"{reason}, not {size}")
        rely_on(fusion, Requirement(minimum(extent, 1), "<=", size, reason))
    return _transform(
        fusion, tensor, [place], lambda f, loop: transforms.split(f, loop, size, side == "outer")
    )


@step("T,AXIS[,AXIS2]")
def merge(fusion: Fusion, name: str, axis: str, inner: str = "") -> tuple[str, ...]:
    """Merge a loop with the next one, or with AXIS2, which becomes the inner part.

    merge T,0:    [A, B, C]  ->  [A * B, C]
    merge T,2,0:  [A, B, C]  ->  [C * A, B]
    """
    tensor = read_tensor(fusion, name)
    axes = [read_axis(tensor, a) for a in (axis, inner)] if inner else _with_next(tensor, axis)
    if axes[0] == axes[1]:
        raise Refusal(f"axis {axes[0]} cannot be merged with itself; name two different axes")
    return _transform(fusion, tensor, axes, transforms.merge)


@step("T,AXIS...")
def reorder(fusion: Fusion, name: str, *axes: str) -> tuple[str, ...]:
    """Reorder the loops: the old axes are listed in their new order.

    reorder T,2,0,1:  [A, B, C]  ->  [C, A, B]
    """
    tensor = read_tensor(fusion, name)
    order, count = [read_axis(tensor, axis) for axis in axes], len(tensor.loop)
    if sorted(order) != list(range(count)):
        raise Refusal(f"reorder must list each axis of {tensor.name}, 0 to {count - 1}, once")
    if moved := [new for new, old in enumerate(order) if new != old]:
        _check_free(fusion, tensor, moved[0])
    return change_siblings(
        fusion, tensor, lambda each: each._replace(loop=tuple([each.loop[old] for old in order]))
    )


@step("T,AXIS,LEFT,RIGHT")
def resize(fusion: Fusion, name: str, axis: str, left: str, right: str) -> tuple[str, ...]:
    """Pad a loop with LEFT idle iterations before it and RIGHT after it.

    resize T,0,0,1024 - N:  [N]  ->  [1024], given N <= 1024
    """
    tensor = read_tensor(fusion, name)
    place = read_axis(tensor, axis)
    before, after = (read_size(fusion, width, tensor) for width in (left, right))
    for width in (before, after):
        reason = f"the padding of {tensor.name}'s loop may not be negative"
        rely_on(fusion, Requirement(ZERO, "<=", width, reason))
    if tensor.loop[place].is_broadcast:
        raise Refusal(f"axis {place} of {tensor.name} is a broadcast, which has no loop to pad")
    return _transform(fusion, tensor, [place], lambda f, x: transforms.resize(f, x, before, after))


@step("T,AXIS,WIDTH")
def align(fusion: Fusion, name: str, axis: str, width: str) -> tuple[str, ...]:
    """Start each row (AXIS) of columns (AXIS+1) early, at a multiple of WIDTH elements.

    align T,0,4:  [M, 1001]  ->  [M, 1004], row m starting m * 1001 % 4 iterations early
    """
    tensor = read_tensor(fusion, name)
    axes, elements = _with_next(tensor, axis), read_size(fusion, width, tensor).constant
    if elements is None or elements < 1:
        raise Refusal(f"the width must be a constant of at least 1, not {width}")
    if tensor.loop[axes[1]].is_broadcast:
        raise Refusal(f"axis {axes[1]} of {tensor.name} is a broadcast, which has no loop to align")
    return _transform(fusion, tensor, axes, lambda f, x, y: transforms.align(f, x, y, elements))


@step("T,AXIS")
def swizzle(fusion: Fusion, name: str, axis: str) -> tuple[str, ...]:
    """Permute the columns (AXIS+1) of each row (AXIS) by xor, to spread them over memory banks.

    swizzle T,0:  [32, 32]  ->  [32, 32], iteration (x, y) being element (x, y ^ x)
    """
    tensor = read_tensor(fusion, name)
    return _transform(fusion, tensor, _with_next(tensor, axis), transforms.swizzle)
