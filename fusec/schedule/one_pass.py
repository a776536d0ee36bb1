"""Two reductions, of which one waits for the other, as one pass over their operand; and back."""

from fusec.errors import Refusal
from fusec.ir.axes import AxisKind
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Broadcast, Constant, Elementwise, Op, Operand, Reduce, Squeeze
from fusec.ir.tensor import Memory, Tensor, reduced_count
from fusec.schedule.editing import add_like, has_schedule, remove_unused, unreduced
from fusec.schedule.step import read_tensor, rely_on, step
from fusec.schedule.waiting_sums import Wait, find_wait, without_division
from fusec.symbolic import ONE


def one_pass_candidates(fusion: Fusion) -> dict[str, str]:
    """The tensors that the step `one-pass` can rewrite, each with the reducer that it gets."""
    waits = ((name, find_wait(fusion, name)) for name in fusion.ordered())
    return {name: wait.reducer for name, wait in waits if wait}


@step("T")
def one_pass(fusion: Fusion, name: str) -> list[str]:
    """Compute a sum that waits for a maximum or a mean in the same pass as that.

    m = max(x); T = sum(exp(x - m))  ->  m, T.sum = max_and_sum(x); T = T.sum + (m - m)
    T = sum(exp(x - m) * w)  ->  the same, with one more sum beside any that m has
    T = sum((x - mean(x)) * (x - mean(x)))  ->  T.avg, T, T.count = welford(x); mean = T.avg
    T = sum(where(k, x - c, 0) ** 2)  ->  welford(x where k); T = T.var + T.count * (T.avg - c) ** 2
    """
    total = read_tensor(fusion, name)
    wait = find_wait(fusion, total.name)
    if wait is None:
        raise Refusal(
            f"{total.name} is neither sum(exp(x - max(x))), with or without a weight, nor "
            "sum(d * d) with d = x - mean(x), with or without a mask; "
            f"one-pass applies to {', '.join(one_pass_candidates(fusion)) or 'no tensor here'}"
        )
    first, is_variance = fusion[wait.first], wait.reducer == "welford"
    for each in (total,) if is_variance else (total, first):
        if has_schedule(each):
            raise Refusal(
                f"{each.name} is scheduled already; use one-pass before other steps on it"
            )
    summed = fusion.producers(total.name)
    if wait.centre:
        touched = _welford_around(fusion, total, wait)
    elif is_variance:
        touched = _welford(fusion, total, first, wait.elements)
    else:
        touched = _max_and_sum(fusion, total, first, wait.weights)
    remove_unused(fusion, summed)
    return [name for name in touched if name in fusion.tensors]


@step("T")
def two_pass(fusion: Fusion, name: str) -> list[str]:
    """Compute a Welford's mean first, and then the squares around it: less work for a kept row.

    a, T, n = welford(x)  ->  a = sum(x) / N; T = sum((x - a) * (x - a))
    """
    op = fusion.definitions.get(read_tensor(fusion, name).name)
    if not (op and _is_plain_welford(fusion, op)):
        legal = ", ".join(o.results[1] for o in fusion.ops() if _is_plain_welford(fusion, o))
        problem = f"{name} is not from an unscheduled Welford whose count is unused"
        raise Refusal(f"{problem}; two-pass applies to {legal or 'no tensor here'}")
    average, squares, count = map(fusion.__getitem__, op.results)
    x, dtype, like = op.operands[0], squares.dtype, _element_like(fusion, squares)
    rely_on(fusion, Requirement(ONE, "<=", reduced_count(squares), f"{name} must reduce something"))
    total = add_like(fusion, average, f"{squares.name}.sum", dtype)
    fusion.define(Reduce((total,), (x,), "add"))
    fusion.put(unreduced(average))
    fusion.define(Elementwise((average.name,), (total, reduced_count(squares)), "div"))
    flags = squares.reduced
    axes = tuple(
        fusion.new_axis(AxisKind.BROADCAST, ONE) if flag else axis
        for axis, flag in zip(like.axes, flags, strict=True)
    )
    row = like.with_axes(axes)
    centre = add_like(fusion, row, f"{squares.name}.centre", dtype)
    fusion.define(Broadcast((centre,), (average.name,), flags))
    gap = _temporary(fusion, like, f"{squares.name}.gap", dtype, "sub", x, centre)
    square = _temporary(fusion, like, f"{squares.name}.square", dtype, "mul", gap, gap)
    fusion.define(Reduce((squares.name,), (square,), "add"))
    fusion.remove(count.name)
    return [total, average.name, centre, gap, square, squares.name]


def _is_plain_welford(fusion: Fusion, op: Op) -> bool:
    if not (isinstance(op, Reduce) and op.reducer == "welford" and len(op.operands) == 1):
        return False
    squares, count = fusion[op.results[1]], op.results[2]
    if fusion.is_read(count) or count in fusion.outputs or has_schedule(squares):
        return False
    is_computed_so = fusion.dtype_of(op.operands[0]) is squares.dtype is squares.dtype.math
    return is_computed_so and squares.root == squares.logical


def _welford(fusion: Fusion, total: Tensor, summed: Tensor, elements: str) -> list[str]:
    average = add_like(fusion, total, f"{total.name}.avg", total.dtype.math)
    count = add_like(fusion, total, f"{total.name}.count", DType.INDEX)
    fusion.define(Reduce((average, total.name, count), (elements,), "welford"))
    # A sum that is used for more than the mean may be meant to be exact, so it stays a sum.
    only_for_mean = len(fusion.consumers(summed.name)) == 1 and summed.name not in fusion.outputs
    is_plain = summed.dtype is total.dtype.math and len(fusion.siblings(summed.name)) == 1
    if not (only_for_mean and is_plain) or has_schedule(summed):
        return [average, total.name, count]
    operands = fusion.producers(summed.name)
    fusion.put(unreduced(summed))
    last, (mean,) = summed.name, fusion.consumers(summed.name)
    if isinstance(fusion.definitions[mean], Broadcast) and mean not in fusion.outputs:
        last, (mean, *others) = mean, fusion.consumers(mean)
        mean = last if others else mean
    number = reduced_count(total)  # the mean of nothing stays 0 / 0
    if number.range[0] > 0 and without_division(fusion, mean, number) == last:
        fusion.define(Elementwise((summed.name,), (average,), "set"))
        operands += fusion.producers(mean)
        fusion.define(Elementwise((mean,), (last,), "set"))
    else:
        fusion.define(Elementwise((summed.name,), (average, number), "mul"))
    remove_unused(fusion, operands)
    return [average, total.name, count, summed.name]


def _temporary(
    fusion: Fusion, like: Tensor, name: str, dtype: DType, function: str, *operands: Operand
) -> str:
    name = add_like(fusion, like.unscheduled(Memory.LOCAL), name, dtype)
    fusion.define(Elementwise((name,), operands, function))
    return name


def _element_like(fusion: Fusion, total: Tensor) -> Tensor:
    """A plain tensor of the shape that `total` sums."""
    axes = fusion[str(fusion.definitions[total.name].operands[0])].axes
    return Tensor.plain("", total.dtype, axes, total.location)


def _welford_around(fusion: Fusion, total: Tensor, wait: Wait) -> list[str]:
    name, dtype, result = total.name, total.dtype.math, unreduced(total)
    zero, operands = Constant(0.0, dtype), list[Operand]([wait.elements])
    if mask := wait.mask:
        like, test = _element_like(fusion, total), mask.test
        if mask.is_negated:
            test = _temporary(fusion, like, f"{name}.counts", DType.BOOL, "not", test)
        if mask.selects:
            kept = _temporary(fusion, like, f"{name}.kept", dtype, "where", test, *operands, zero)
            operands = [kept]
        operands += [zero, test]
    parts = ("avg", dtype), ("var", dtype), ("count", DType.INDEX)
    plain = total.unscheduled(Memory.LOCAL)
    average, spread, count = (add_like(fusion, plain, f"{name}.{part}", t) for part, t in parts)
    fusion.define(Reduce((average, spread, count), tuple(operands), "welford"))

    def temporary(suffix: str, function: str, *operands: Operand, own: DType = dtype) -> str:
        return _temporary(fusion, result, f"{name}.{suffix}", own, function, *operands)

    centre = add_like(fusion, unreduced(plain), f"{name}.centre", fusion[wait.centre].dtype)
    flags = total.reduced
    fusion.define(Squeeze((centre,), (wait.centre,), flags))
    gap = temporary("gap", "sub", average, centre)
    shift = temporary("shift", "mul", temporary("square", "mul", gap, gap), count)
    # The mean of nothing is NaN, which counts only if some element meets it.
    met: Operand = count if mask and mask.selects else reduced_count(total)
    is_met = temporary("met", "gt", met, Constant(0, DType.INT64), own=DType.BOOL)
    shift = temporary("moved", "where", is_met, shift, zero)
    fusion.put(result)
    fusion.define(Elementwise((name,), (spread, shift), "add"))
    return [name, average, spread, count]


def _max_and_sum(
    fusion: Fusion, total: Tensor, largest: Tensor, weights: tuple[tuple[str, Operand], ...]
) -> list[str]:
    op, dtype, result = fusion.definitions[largest.name], total.dtype.math, unreduced(total)
    one, like = Constant(1.0, dtype), _element_like(fusion, total)
    weight: Operand = one
    for function, factor in weights:
        if weight is one and function == "mul" and fusion.dtype_of(factor).is_float:
            weight = factor
        else:
            weight = _temporary(
                fusion, like, f"{total.name}.weight", dtype, function, weight, factor
            )
    x, *given = op.operands
    sums = dict(zip(op.results[1:], given or [one], strict=False))
    part = next((name for name, each in sums.items() if each == weight), None)
    if part is None:
        part = add_like(fusion, largest, f"{total.name}.sum", dtype)
        sums[part] = weight
    results, given = (largest.name, *sums), [*sums.values()]
    fusion.define(Reduce(results, (x,) if given == [one] else (x, *given), "max_and_sum"))

    def temporary(suffix: str, function: str, *operands: Operand) -> str:
        return _temporary(fusion, result, f"{total.name}.{suffix}", dtype, function, *operands)

    # m - m is NaN where the maximum is infinite, as x - m was for some x.
    operands: tuple[Operand, ...] = part, temporary("nan", "sub", largest.name, largest.name)
    function, count = "add", reduced_count(total)
    if count.range[0] < 1:
        filled = fusion.fresh_name(f"{total.name}.filled")
        fusion.put(Tensor.scalar(filled, DType.BOOL, total.location))
        fusion.define(Elementwise((filled,), (count, Constant(0, DType.INT64)), "gt"))
        operands = filled, temporary("full", "add", *operands), Constant(0.0, dtype)
        function = "where"
    fusion.put(result)
    fusion.define(Elementwise((total.name,), operands, function))
    return [total.name, *results]
