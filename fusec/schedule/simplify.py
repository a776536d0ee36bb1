"""The rewrites after which a fusion's spelling no longer decides its speed."""

from collections.abc import Hashable
from dataclasses import fields, replace
from itertools import pairwise

from fusec.errors import Refusal
from fusec.ir.axes import Axis
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Broadcast, Elementwise, Operand, Reduce, Squeeze
from fusec.ir.tensor import Tensor, reduced_count
from fusec.schedule.editing import add_like, has_schedule, remove_unused, unreduced
from fusec.schedule.products import called
from fusec.schedule.step import read_tensor, rely_on, step
from fusec.schedule.waiting_sums import softmax_total
from fusec.symbolic import ONE

_COMMUTING = ("add", "mul", "eq", "ne", "and", "or", "bitwise_and", "bitwise_or", "bitwise_xor")
_DEPTH = 8  # how far factors are followed, which keeps the search linear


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


@step("T")
def hoist(fusion: Fusion, name: str) -> list[str]:
    """Move a factor that waits for another sum out of a sum along which it does not change.

    T = sum(e / s * v)  ->  T.sum = sum(e * v); T = T.sum / s
    T = max(e / sum(e))  ->  T = 1 / sum(e), if e = exp(x - max(x)), whose maximum is 1
    """
    total = read_tensor(fusion, name)
    if not _can_hoist(fusion, total):
        legal = ", ".join(hoist_candidates(fusion)) or "no tensor here"
        raise Refusal(f"{total.name} is no sum with such a factor; hoist applies to {legal}")
    reason = f"{total.name} must reduce something"
    rely_on(fusion, Requirement(ONE, "<=", reduced_count(total), reason))
    if found := _waiting_factor(fusion, total):
        return _hoist_factor(fusion, total, found[:-1], found[-1])
    divisor, unused = str(softmax_total(fusion, total)), fusion.producers(total.name)
    fusion.put(unreduced(total))
    fusion.define(Elementwise((total.name,), (divisor,), "reciprocal"))
    remove_unused(fusion, unused)
    return [total.name]


def _hoist_factor(fusion: Fusion, total: Tensor, path: list[str], factor: str) -> list[str]:
    last = fusion.definitions[path[-1]]
    assert isinstance(last, Elementwise)
    rest = last.operands[0] if last.operands[1] == factor else last.operands[1]
    made = []
    for outer, inner in reversed(list(pairwise(path))):
        op, operands = fusion.definitions[outer], list(fusion.definitions[outer].operands)
        operands[operands.index(inner)] = rest
        made.append(rest := add_like(fusion, fusion[outer], f"{total.name}.term", total.dtype))
        fusion.define(replace(op, results=(rest,), operands=tuple(operands)))
    summed = add_like(fusion, total, f"{total.name}.sum", total.dtype)
    fusion.define(Reduce((summed,), (rest,), "add"))
    flags = total.reduced
    axes = tuple(axis for axis, gone in zip(fusion[factor].axes, flags, strict=True) if not gone)
    like = Tensor.plain(factor, total.dtype, axes, total.location)
    squeezed = add_like(fusion, like, f"{total.name}.factor", total.dtype)
    fusion.define(Squeeze((squeezed,), (factor,), flags))
    fusion.put(unreduced(total))
    fusion.define(Elementwise((total.name,), (summed, squeezed), last.function))
    remove_unused(fusion, [path[0]])
    return [total.name, summed, squeezed, *made]


def hoist_candidates(fusion: Fusion) -> list[str]:
    return [name for name in fusion.ordered() if _can_hoist(fusion, fusion[name])]


def _can_hoist(fusion: Fusion, tensor: Tensor) -> bool:
    is_peak = softmax_total(fusion, tensor) and not has_schedule(tensor)
    return bool(is_peak or _waiting_factor(fusion, tensor))


def _waiting_factor(fusion: Fusion, total: Tensor) -> list[str] | None:
    """The products from a sum's operand down to such a factor, and then the factor."""
    op = fusion.definitions.get(total.name)
    if not (isinstance(op, Reduce) and op.reducer == "add" and total.dtype.is_float):
        return None
    if total.root != total.logical or has_schedule(total):
        return None
    flags = total.reduced

    def spans_the_sum(operand: Operand) -> bool:
        if not isinstance(operand, str) or fusion[operand].is_scalar:
            return False
        axes = zip(fusion[operand].axes, total.logical, strict=True)
        is_whole = all(
            theirs.size == ours.size and not theirs.is_broadcast for theirs, ours in axes
        )
        return is_whole and fusion[operand].dtype is total.dtype

    paths = [[str(op.operands[0])]]
    for path in paths:
        made = fusion.definitions.get(path[-1])
        if not isinstance(made, Elementwise) or made.function not in ("mul", "div"):
            continue
        for ours, other in (made.operands[::-1], made.operands)[: 1 + (made.function == "mul")]:
            if spans_the_sum(other) and isinstance(ours, str) and fusion.is_tensor(ours):
                axes = zip(fusion[ours].axes, flags, strict=True)
                is_constant = all(a.is_broadcast and a.size == 1 for a, reduced in axes if reduced)
                if (
                    is_constant
                    and fusion[ours].dtype is total.dtype
                    and _follows_a_sum(fusion, ours)
                ):
                    return [*path, ours] if spans_the_sum(path[-1]) else None
        if len(path) < _DEPTH and len(paths) < 4 * _DEPTH and spans_the_sum(path[-1]):
            factors = made.operands[: 1 + (made.function == "mul")]
            paths += [[*path, str(each)] for each in factors if spans_the_sum(each)]
    return None


def _follows_a_sum(fusion: Fusion, name: str, depth: int = _DEPTH) -> bool:
    """A factor that follows a maximum is there to keep the terms from overflowing, so it stays."""
    op = fusion.definitions.get(name)
    if isinstance(op, Reduce):
        return op.reducer in ("add", "welford")
    if not depth or not isinstance(op, Elementwise | Broadcast | Squeeze):
        return False
    tensors = [each for each in fusion.producers(name) if fusion.is_tensor(each)]
    return len(tensors) == 1 and _follows_a_sum(fusion, tensors[0], depth - 1)
