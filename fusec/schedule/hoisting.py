"""Moving out of a sum what waits for another sum."""

from dataclasses import replace
from itertools import pairwise

from fusec.errors import Refusal
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Broadcast, Elementwise, Operand, Reduce, Squeeze
from fusec.ir.tensor import Tensor, reduced_count
from fusec.schedule.editing import add_like, has_schedule, remove_unused, unreduced
from fusec.schedule.step import read_tensor, rely_on, step
from fusec.schedule.waiting_sums import softmax_total
from fusec.symbolic import ONE

_DEPTH = 8  # how far factors are followed, which keeps the search linear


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
