"""Finding the sums that wait for another reduction of the same elements, and need not."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from fusec.ir.dtypes import DType, holds_all
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Constant, Elementwise, Operand, Rearrange, Reduce
from fusec.ir.tensor import Tensor, reduced_count
from fusec.symbolic import ONE, Expr, as_expr, product

_DEPTH = 6  # how far twins and counts are followed, which keeps the search linear
_MAXIMA = "max", "max_and_sum"
_FLOAT_ROUNDING, _DOUBLE_ROUNDING = 2.0**-23, 2.0**-52


class Mask(NamedTuple):
    test: Operand
    is_negated: bool
    selects: bool  # with `where`; a product would let a NaN through


class Wait(NamedTuple):
    elements: str  # x
    first: str  # the reduction of x that the sum waits for
    reducer: str  # "welford" for sum((x - mean(x)) ** 2), "max_and_sum" for sum(exp(x - max(x)))
    weights: tuple[tuple[str, Operand], ...] = ()  # of each exponential: "mul" or "div", by what
    centre: str = ""  # what is subtracted from x, unless that is just its mean
    mask: Mask | None = None


def _source(fusion: Fusion, operand: Operand) -> Operand:
    """What an operand is a copy of: through sets, expands and casts that lose nothing."""
    while isinstance(operand, str) and (op := fusion.definitions.get(operand)):
        copies = isinstance(op, Elementwise) and op.function in ("set", "cast")
        if not (copies or (isinstance(op, Rearrange) and op.kind == "expand")):
            break
        before, after = fusion.dtype_of(op.operands[0]), fusion[operand].dtype
        exact = before is after or (before.is_float and holds_all(after, before))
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


def _unbroadcast(fusion: Fusion, operand: Operand, total: Tensor) -> Operand | None:
    """What `operand` broadcasts along exactly the axes that `total` reduces."""
    source = _source(fusion, operand)
    op = fusion.definitions.get(source) if isinstance(source, str) else None
    return op.operands[0] if isinstance(op, Broadcast) and op.flags == total.reduced else None


def _reduction(
    fusion: Fusion, operand: Operand | None, reducers: tuple[str, ...], x: Operand, total: Tensor
) -> str | None:
    """The name of `operand`, if it reduces `x` along the axes of `total`, to the same shape."""
    name = None if operand is None else _source(fusion, operand)
    op = fusion.definitions.get(name) if isinstance(name, str) else None
    if not isinstance(op, Reduce) or op.reducer not in reducers:
        return None
    if op.operands[1:] and not op.row.repeats_last:  # its first result depends on those too
        return None
    tensor = fusion[op.results[0]]
    alike = tensor.root == tensor.logical and tensor.reduced == total.reduced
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


def without_division(fusion: Fusion, operand: Operand | None, count: Expr) -> Operand | None:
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


def find_wait(fusion: Fusion, name: str) -> Wait | None:
    op, total = fusion.definitions.get(name), fusion[name]
    if not isinstance(op, Reduce) or op.reducer != "add" or total.root != total.logical:
        return None
    if not total.dtype.is_float:
        return None
    factors = _factors(fusion, op.operands[0], total.dtype.math)
    return _exponentials(fusion, total, factors) or _squares(fusion, total, factors)


class _Factor(NamedTuple):
    operand: Operand
    function: str = "mul"  # or "div"
    masks: tuple[Mask, ...] = ()  # the `where`s that it lies under


def _factors(fusion: Fusion, operand: Operand, dtype: DType, depth: int = _DEPTH) -> list[_Factor]:
    """`operand` as a product."""

    def of(part: Operand) -> list[_Factor]:
        return _factors(fusion, part, dtype, depth - 1)

    if depth and fusion.dtype_of(_source(fusion, operand)) is dtype:
        if pair := _operands(fusion, operand, "mul"):
            return [*of(pair[0]), *of(pair[1])]
        if pair := _operands(fusion, operand, "div"):
            return [*of(pair[0]), _Factor(pair[1], "div")]
        if (pair := _operands(fusion, operand, "pow")) and _count(fusion, pair[1]) == 2:
            return of(pair[0]) * 2
        choice = _operands(fusion, operand, "where")
        for kept, other in ((1, 2), (2, 1)) if choice else ():
            if _count(fusion, choice[other]) == 0 and fusion.dtype_of(choice[0]) is DType.BOOL:
                mask = Mask(choice[0], kept == 2, True)
                return [each._replace(masks=(*each.masks, mask)) for each in of(choice[kept])]
    return [_Factor(operand)]


def _difference(fusion: Fusion, operand: Operand) -> tuple[str, Operand] | None:
    x, centre = _operands(fusion, operand, "sub") or (ONE, ONE)
    is_real = isinstance(x, str) and fusion.is_tensor(x) and fusion[x].dtype.is_float
    return (str(x), centre) if is_real else None


def _reductions_before(fusion: Fusion, operands: Iterable[Operand]) -> list[Reduce]:
    names = fusion.upstream(each for each in operands if isinstance(each, str))
    return [op for name in names if isinstance(op := fusion.definitions.get(name), Reduce)]


def _exponentials(fusion: Fusion, total: Tensor, factors: list[_Factor]) -> Wait | None:
    if any(each.masks for each in factors):
        return None
    for place, factor in enumerate(factors):
        exponent = _operands(fusion, factor.operand, "exp")
        if factor.function == "mul" and exponent and (pair := _difference(fusion, exponent[0])):
            largest = _unbroadcast(fusion, pair[1], total)
            found = _reduction(fusion, largest, _MAXIMA, pair[0], total)
            others = [*factors[:place], *factors[place + 1 :]]
            # A weight that waits for a maximum could, once both are rewritten, wait for itself.
            before = _reductions_before(fusion, [each.operand for each in others if found])
            if found and not any(op.reducer in _MAXIMA for op in before):
                weights = tuple((each.function, each.operand) for each in others)
                return Wait(pair[0], found, "max_and_sum", weights)
    return None


def softmax_total(fusion: Fusion, peak: Tensor) -> str | None:
    """s, if `peak` is max(e / s), where e = exp(x - max(x)) and s = sum(e)."""
    op = fusion.definitions.get(peak.name)
    if not (isinstance(op, Reduce) and op.reducer == "max" and peak.root == peak.logical):
        return None
    if len(pair := _operands(fusion, op.operands[0], "div")) != 2:
        return None
    total = _reduction(fusion, _unbroadcast(fusion, pair[1], peak), ("add",), pair[0], peak)
    wait = total and fusion[total].dtype is peak.dtype and find_wait(fusion, total)
    return total if wait and wait.reducer == "max_and_sum" and not wait.weights else None


def _squares(fusion: Fusion, total: Tensor, factors: list[_Factor]) -> Wait | None:
    """The sum of (x - c) ** 2, perhaps under a mask, where c waits for a sum of x."""
    masks, gaps = list[Mask](), list[_Factor]()
    for factor in factors:
        test = (*_operands(fusion, factor.operand, "cast"), factor.operand)[0]
        if fusion.dtype_of(test) is DType.BOOL:
            masks += [*factor.masks, Mask(test, False, False)]
        else:
            masks, gaps = [*factor.masks, *masks], [*gaps, factor]
    alike = {(_value(fusion, each.operand), bool(each.masks)) for each in gaps}
    tests = {(_value(fusion, each.test), each.is_negated) for each in masks}
    if len(gaps) != 2 or len(alike) > 1 or len(tests) > 1:
        return None
    pair = _difference(fusion, gaps[0].operand)
    if not pair or any(each.function == "div" for each in factors):
        return None
    x, centre = pair
    if not masks and (found := _mean_of(fusion, total, x, centre)):
        return Wait(x, found, "welford")
    mask = masks[0]._replace(selects=bool(gaps[0].masks)) if masks else None
    centre = _source(fusion, centre)
    if not isinstance(centre, str) or not fusion.is_tensor(centre):
        return None
    for ours, theirs in zip(total.logical, fusion[centre].axes, strict=True):
        is_one = theirs.is_broadcast and theirs.expanded is None
        if not (is_one if ours.is_reduction else theirs.size == ours.size):
            return None
    found = _sum_behind(fusion, centre, total, _source(fusion, x))
    return Wait(x, found, "welford", centre=centre, mask=mask) if found else None


def _nearby(fusion: Fusion, name: str) -> list[str]:
    """`name`, and what it is made from by a few elementwise ops and broadcasts."""
    found, last = {name: None}, [name]
    for _ in range(_DEPTH):
        passed = (n for n in last if isinstance(fusion.definitions.get(n), Elementwise | Broadcast))
        last = [each for n in passed for each in fusion.producers(n) if each not in found]
        found.update(dict.fromkeys(last))
    return list(found)


def _sum_behind(fusion: Fusion, centre: str, total: Tensor, x: Operand) -> str | None:
    """A sum over the axes of `total`, of something made from x, that `centre` is made from."""
    for name in _nearby(fusion, centre):
        op = fusion.definitions.get(name)
        is_sum = isinstance(op, Reduce) and op.reducer == "add"
        if op and is_sum and fusion[name].reduced == total.reduced:
            terms = _nearby(fusion, str(op.operands[0]))
            if any(_value(fusion, each) == _value(fusion, x) for each in terms):
                return name
    return None


def _mean_of(fusion: Fusion, total: Tensor, x: str, centre: Operand) -> str | None:
    """The reduction of x, if `centre` is the mean that it gives."""
    if found := _reduction(fusion, _unbroadcast(fusion, centre, total), ("welford",), x, total):
        return found
    count = reduced_count(total)
    undivided = without_division(fusion, centre, count)
    if undivided is None:
        summed = without_division(fusion, _unbroadcast(fusion, centre, total), count)
    else:
        summed = _unbroadcast(fusion, undivided, total)
    found = _reduction(fusion, summed, ("add",), x, total)
    pair = _operands(fusion, summed, "mul") if summed else ()
    if pair and _count(fusion, pair[1]) == count:  # as an earlier step left the sum
        found = _reduction(fusion, pair[0], ("welford",), x, total)
    return found
