"""The rewrite after which a fusion's spelling no longer decides its speed."""

from collections.abc import Hashable
from dataclasses import fields, replace

from fusec.ir.axes import Axis
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise, Operand, Reduce, Squeeze
from fusec.ir.tensor import Tensor
from fusec.schedule.editing import has_schedule, remove_unused, unreduced
from fusec.schedule.products import called
from fusec.schedule.step import step

_COMMUTING = ("add", "mul", "eq", "ne", "and", "or", "bitwise_and", "bitwise_or", "bitwise_xor")


@step()
def simplify(fusion: Fusion) -> list[str]:
    """Compute equal tensors once, and drop reductions over one element. No bit of a result changes.

    a = sum(x * x); b = sum(x * x); y = a + b  ->  a = sum(x * x); y = a + a
    """
    known: dict[object, tuple[str, ...]] = {}
    equal: dict[Operand, str] = {}  # a tensor, and the first that has its values
    touched: list[str] = []
    in_calls = called(fusion)
    for op in fusion.ops():
        tensors = [fusion[name] for name in op.results]
        if any(map(has_schedule, tensors)) or op.results[0] in in_calls:
            continue
        operands = tuple(equal.get(x, x) if isinstance(x, str) else x for x in op.operands)
        if operands != op.operands:
            fusion.define(op := replace(op, operands=operands))
        if isinstance(op, Reduce) and _takes_one_element(fusion, op):
            flags = tensors[0].reduced
            fusion.put(unreduced(tensors[0]))
            fusion.define(op := Squeeze(op.results, operands, flags))
            touched += op.results
        words = [repr(each) for each in operands]  # which tells -0.0 from 0.0
        if isinstance(op, Elementwise) and op.function in _COMMUTING:
            words.sort()
        traits = [getattr(op, each.name) for each in fields(op)[2:]]
        key = type(op), *words, *traits, *(_signature(fusion[name]) for name in op.results)
        first = known.setdefault(key, op.results) if not op.ends_kernel else op.results
        if first != op.results:
            equal.update(zip(op.results, first, strict=True))
            touched += first
            if op.needs_loops and not op.base and any(n in fusion.outputs for n in op.results):
                for tensor, source in zip(tensors, first, strict=True):
                    fusion.put(unreduced(tensor))
                    fusion.define(Elementwise((tensor.name,), (source,), "set"))
    remove_unused(fusion, [each for each in equal if isinstance(each, str)])
    return [name for name in touched if name in fusion.tensors]


def _takes_one_element(fusion: Fusion, op: Reduce) -> bool:
    result, operand = fusion[op.results[0]], op.operands[0]
    if len(op.results) > 1 or result.root != result.logical or not isinstance(operand, str):
        return False
    pairs = zip(result.logical, fusion[operand].axes, strict=True)
    passes_over_nan = op.reducer in ("fmax", "fmin")
    is_plain = op.reducer in FUNCTIONS and result.dtype is fusion[operand].dtype
    is_lone = all(ours.size == theirs.size == 1 for ours, theirs in pairs if ours.is_reduction)
    return is_plain and is_lone and not passes_over_nan


def _signature(tensor: Tensor) -> Hashable:
    """Equal for tensors whose axes are made alike."""
    numbers = {axis: number for number, axis in enumerate(tensor.all_axes)}

    def numbered(axes: tuple[Axis, ...]) -> tuple[int, ...]:
        return tuple(map(numbers.__getitem__, axes))

    axes = [(axis.kind, axis.extent, axis.expanded) for axis in numbers]
    made = [(t.kind, numbered(t.inputs + t.outputs), t.parameters) for t in tensor.transforms]
    return tensor.dtype, tensor.is_scalar, numbered(tensor.logical), *axes, *made
