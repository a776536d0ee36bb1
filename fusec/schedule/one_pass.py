"""Two reductions, of which one waits for the other, as one pass over their operand."""

from collections.abc import Hashable
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Constant, Elementwise, Operand, Rearrange, Reduce
from fusec.ir.sizes import map_axes
from fusec.ir.tensor import Memory, Tensor
from fusec.schedule.step import read_tensor, step
from fusec.symbolic import ONE, Expr, as_expr, product

_DEPTH = 6  # how far twins and counts are followed, which keeps the search linear
_FLOAT_ROUNDING, _DOUBLE_ROUNDING = 2.0**-23, 2.0**-52


class _Match(NamedTuple):
    elements: str  # x
    first: str  # the reduction of x that the sum waits for
    reducer: str  # "welford" for sum((x - mean(x)) ** 2), "max_and_sum" for sum(exp(x - max(x)))


def _source(fusion: Fusion, operand: Operand) -> Operand:
    """What an operand is a copy of: through sets, expands and casts that lose nothing."""
    while isinstance(operand, str) and (op := fusion.definitions.get(operand)):
        copies = isinstance(op, Elementwise) and op.function in ("set", "cast")
        if not (copies or (isinstance(op, Rearrange) and op.kind == "expand")):
            break
        before, after = fusion.dtype_of(op.operands[0]), fusion[operand].dtype
        exact = before is after or (before.is_float and after.is_float and before.size < after.size)
        if not exact or fusion.is_tensor(op.operands[0]) != fusion.is_tensor(operand):
            break
        operand = op.operands[0]
    return operand


def _operands(fusion: Fusion, operand: Operand, function: str) -> tuple[Operand, ...]:
    """The operands of the elementwise `function`, if that is what makes `operand`."""
    source = _source(fusion, operand)
    op = fusion.definitions.get(source) if isinstance(source, str) else None
    return op.operands if isinstance(op, Elementwise) and op.function == function else ()


def _value(fusion: Fusion, operand: Operand, depth: int = _DEPTH) -> Hashable:
    """Equal for operands that are computed alike."""
    source = _source(fusion, operand)
    if not isinstance(source, str) or not depth or not (op := fusion.definitions.get(source)):
        return source
    if not isinstance(op, Elementwise | Broadcast) or not any(map(fusion.is_tensor, op.operands)):
        return source
    how = op.function if isinstance(op, Elementwise) else op.flags
    return how, fusion[source].dtype, *(_value(fusion, each, depth - 1) for each in op.operands)


def _flags(tensor: Tensor) -> tuple[bool, ...]:
    return tuple(axis.is_reduction for axis in tensor.logical)


def _unbroadcast(fusion: Fusion, operand: Operand, total: Tensor) -> Operand | None:
    """What `operand` broadcasts along exactly the axes that `total` reduces."""
    source = _source(fusion, operand)
    op = fusion.definitions.get(source) if isinstance(source, str) else None
    return op.operands[0] if isinstance(op, Broadcast) and op.flags == _flags(total) else None


def _reduction(
    fusion: Fusion, operand: Operand | None, reducers: tuple[str, ...], x: Operand, total: Tensor
) -> str | None:
    """The name of `operand`, if it reduces `x` along the axes of `total`, to the same shape."""
    name = None if operand is None else _source(fusion, operand)
    op = fusion.definitions.get(name) if isinstance(name, str) else None
    if not isinstance(op, Reduce) or op.reducer not in reducers or len(op.operands) > 1:
        return None
    tensor = fusion[op.results[0]]
    alike = tensor.root == tensor.logical and _flags(tensor) == _flags(total)
    if not alike or tensor.name != name or tensor.dtype.math is not total.dtype.math:
        return None
    for ours, theirs in zip(tensor.logical, total.logical, strict=True):
        if (ours.kind, ours.expanded) != (theirs.kind, theirs.expanded):
            return None
        if (ours.extent == 1) != (theirs.extent == 1):  # one of them reduces an expanded copy
            return None
    return tensor.name if _value(fusion, op.operands[0]) == _value(fusion, x) else None


def _count(fusion: Fusion, operand: Operand, depth: int = _DEPTH) -> Expr | None:
    """The expression of sizes that a scalar holds."""
    if isinstance(operand, Constant):
        return as_expr(int(operand.value)) if float(operand.value).is_integer() else None
    if isinstance(operand, Expr):
        return operand
    op = fusion.definitions.get(operand)
    if not depth or not fusion[operand].is_scalar or fusion[operand].dtype.size < 4:
        return None
    if not isinstance(op, Elementwise) or op.function not in ("set", "cast", "mul"):
        return None
    factors = [_count(fusion, each, depth - 1) for each in op.operands]
    return product(each for each in factors if each) if all(factors) else None


def _is_reciprocal(fusion: Fusion, operand: Operand, count: Expr, rounding: float) -> bool:
    precise = (DType.DOUBLE, DType.FLOAT)[: 1 + (rounding >= _FLOAT_ROUNDING)]
    while isinstance(operand, str) and (cast := _operands(fusion, operand, "cast")):
        if fusion[operand].dtype not in precise:
            return False
        operand = cast[0]
    if isinstance(operand, Constant):
        return abs(operand.value * (count.constant or 0) - 1) <= rounding
    if fusion.dtype_of(operand) not in precise:
        return False
    fraction = _operands(fusion, operand, "div") or (ONE, *_operands(fusion, operand, "reciprocal"))
    return [_count(fusion, each) for each in fraction] == [ONE, count]


def _undivided(fusion: Fusion, operand: Operand | None, count: Expr) -> Operand | None:
    """s, if `operand` is s / count or s * (1 / count)."""
    if operand is None or not fusion.dtype_of(_source(fusion, operand)).is_float:
        return None
    if (pair := _operands(fusion, operand, "div")) and _count(fusion, pair[1]) == count:
        return pair[0]
    pair = _operands(fusion, operand, "mul")
    for scaled, scale in (pair, pair[::-1]) if pair else ():
        is_double = fusion.dtype_of(scaled) is DType.DOUBLE
        if _is_reciprocal(fusion, scale, count, _DOUBLE_ROUNDING if is_double else _FLOAT_ROUNDING):
            return scaled
    return None


def _reduced_count(tensor: Tensor) -> Expr:
    return product(axis.size for axis in tensor.root if axis.is_reduction)


def _match(fusion: Fusion, name: str) -> _Match | None:
    op, total = fusion.definitions.get(name), fusion[name]
    if not isinstance(op, Reduce) or op.reducer != "add" or total.root != total.logical:
        return None
    exponent = _operands(fusion, op.operands[0], "exp")
    square = _operands(fusion, op.operands[0], "mul")
    if (power := _operands(fusion, op.operands[0], "pow")) and _count(fusion, power[1]) == 2:
        square = power[0], power[0]
    if not exponent and not (square and _value(fusion, square[0]) == _value(fusion, square[1])):
        return None
    difference = _operands(fusion, (exponent or square)[0], "sub")
    if not difference or not total.dtype.is_float:
        return None
    x, centre = difference
    if not isinstance(x, str) or not fusion.is_tensor(x) or not fusion[x].dtype.is_float:
        return None
    if exponent:
        largest = _unbroadcast(fusion, centre, total)
        found = _reduction(fusion, largest, ("max", "max_and_sum"), x, total)
        return _Match(x, found, "max_and_sum") if found else None
    count = _reduced_count(total)
    undivided = _undivided(fusion, centre, count)
    if undivided is None:
        summed = _undivided(fusion, _unbroadcast(fusion, centre, total), count)
    else:
        summed = _unbroadcast(fusion, undivided, total)
    found = _reduction(fusion, summed, ("add",), x, total)
    pair = _operands(fusion, summed, "mul") if summed else ()
    if pair and _count(fusion, pair[1]) == count:  # as an earlier step left the sum
        found = _reduction(fusion, pair[0], ("welford",), x, total)
    return _Match(x, found, "welford") if found else None


def one_pass_candidates(fusion: Fusion) -> dict[str, str]:
    """The tensors that the step `one-pass` can rewrite, each with the reducer that it gets."""
    matches = ((name, _match(fusion, name)) for name in fusion.ordered())
    return {name: match.reducer for name, match in matches if match}


@step("T")
def one_pass(fusion: Fusion, name: str) -> list[str]:
    """Compute a sum that waits for a maximum or a mean in the same pass as that.

    m = max(x); T = sum(exp(x - m))  ->  m, T.sum = max_and_sum(x); T = T.sum + (m - m)
    T = sum((x - mean(x)) * (x - mean(x)))  ->  T.avg, T, T.count = welford(x); mean = T.avg
    """
    total = read_tensor(fusion, name)
    match = _match(fusion, total.name)
    if match is None:
        raise Refusal(
            f"{total.name} is neither sum(exp(x - max(x))) nor sum(d * d) with d = x - mean(x); "
            f"one-pass applies to {', '.join(one_pass_candidates(fusion)) or 'no tensor here'}"
        )
    first, is_variance = fusion[match.first], match.reducer == "welford"
    for each in (total,) if is_variance else (total, first):
        if _is_scheduled(each):
            raise Refusal(
                f"{each.name} is scheduled already; use one-pass before other steps on it"
            )
    summed = fusion.producers(total.name)
    if is_variance:
        touched = _welford(fusion, total, first, match.elements)
    else:
        touched = _max_and_sum(fusion, total, first)
    _remove_unused(fusion, summed)
    return [name for name in touched if name in fusion.tensors]


def _is_scheduled(tensor: Tensor) -> bool:
    return tensor.loop != tensor.logical or bool(tensor.parallel or tensor.compute_at)


def _unreduced(tensor: Tensor) -> Tensor:
    axes, order = tensor.axes, tensor.allocation and tensor.memory_order
    return tensor._replace(root=axes, logical=axes, loop=axes, allocation=order)


def _welford(fusion: Fusion, total: Tensor, summed: Tensor, elements: str) -> list[str]:
    average = _sibling(fusion, total, f"{total.name}.avg", total.dtype.math)
    count = _sibling(fusion, total, f"{total.name}.count", DType.INDEX)
    fusion.define(Reduce((average, total.name, count), (elements,), "welford"))
    # A sum that is used for more than the mean may be meant to be exact, so it stays a sum.
    only_for_mean = len(fusion.consumers(summed.name)) == 1 and summed.name not in fusion.outputs
    is_plain = summed.dtype is total.dtype.math and len(fusion.siblings(summed.name)) == 1
    if not (only_for_mean and is_plain) or _is_scheduled(summed):
        return [average, total.name, count]
    operands = fusion.producers(summed.name)
    fusion.put(_unreduced(summed))
    fusion.define(Elementwise((summed.name,), (average, _reduced_count(total)), "mul"))
    _remove_unused(fusion, operands)
    return [average, total.name, count, summed.name]


def _sibling(fusion: Fusion, tensor: Tensor, name: str, dtype: DType) -> str:
    twin = map_axes(tensor, lambda axis: fusion.new_axis(axis.kind, axis.extent, axis.expanded))
    name = fusion.fresh_name(name)
    memory = Memory.LOCAL if twin.segment is None else twin.memory
    fusion.put(twin._replace(name=name, dtype=dtype, memory=memory, allocation=None, strided=()))
    return name


def _max_and_sum(fusion: Fusion, total: Tensor, largest: Tensor) -> list[str]:
    op, dtype = fusion.definitions[largest.name], total.dtype.math
    results = op.results
    if len(results) == 1:
        results = largest.name, _sibling(fusion, largest, f"{total.name}.sum", dtype)
        fusion.define(Reduce(results, op.operands, "max_and_sum"))
    result = _unreduced(total)

    def temporary(suffix: str, function: str, *operands: Operand) -> str:
        name = _sibling(fusion, result._replace(segment=None), f"{total.name}.{suffix}", dtype)
        fusion.define(Elementwise((name,), operands, function))
        return name

    # m - m is NaN where the maximum is infinite, as x - m was for some x.
    operands: tuple[Operand, ...] = results[1], temporary("nan", "sub", largest.name, largest.name)
    function, count = "add", _reduced_count(total)
    if count.range[0] < 1:
        filled = fusion.fresh_name(f"{total.name}.filled")
        fusion.put(Tensor(filled, DType.BOOL, (), (), (), is_scalar=True, location=total.location))
        fusion.define(Elementwise((filled,), (count, Constant(0, DType.INT64)), "gt"))
        operands = filled, temporary("full", "add", *operands), Constant(0.0, dtype)
        function = "where"
    fusion.put(result)
    fusion.define(Elementwise((total.name,), operands, function))
    return [total.name, *results]


def _remove_unused(fusion: Fusion, names: list[str]) -> None:
    while names:
        results = fusion.siblings(names.pop())
        if results[0] in fusion.definitions and not any(
            fusion.consumers(each) or each in fusion.outputs for each in results
        ):
            names += fusion.producers(results[0])
            for each in results:
                fusion.remove(each)
