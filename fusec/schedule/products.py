"""The steps that give matrix products to cuBLAS; see Note [Calls]."""

from collections.abc import Set
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DType, holds_all
from fusec.ir.fusion import Fusion, StepText
from fusec.ir.ops import Elementwise, Reduce, record
from fusec.ir.sizes import unify_sizes
from fusec.ir.tensor import Memory, Tensor
from fusec.schedule.editing import has_schedule, remove_unused, unreduced
from fusec.schedule.matrices import Gemm, Product, View, copied_from
from fusec.schedule.step import read_tensor, step
from fusec.schedule.storage import cache_before


class Layouts(NamedTuple):
    """How a product becomes a call."""

    gemm: Gemm
    orders: list[tuple[int, ...] | None]  # in memory, for each factor and the result, if it is new


def calls_of(fusion: Fusion) -> list[str]:
    """The tensors that cuBLAS stores."""
    steps = (each for each in fusion.late_steps if each.name == "cublas")
    return list(dict.fromkeys(name for each in steps for name in each.arguments))


def called(fusion: Fusion) -> set[str]:
    """Those, and the sums and copies that lead to them, which no rewrite may touch."""
    names = filter(fusion.tensors.__contains__, calls_of(fusion))
    return {each for name in names for each in copied_from(fusion, name)}


def layouts_of(found: Product) -> Layouts:
    """With the fewest copies. A copy keeps its source's contiguous axis where it can."""
    counters = [*found.counters.values()]
    summed = {each for axis, each in found.counters.items() if axis.is_reduction}
    left, right = ({*each.at.values()} for each in found.factors)
    kinds = {
        each: 3 if each in summed else (each not in right) + 2 * (each not in left)
        for each in counters
    }

    def laid_out(view: View, turned: bool = False) -> tuple[View, tuple[int, ...]]:
        """The batch first, then rows, columns and what is summed; that is second if `turned`."""
        axes = view.tensor.axes

        def rank(place: int) -> float:
            kind = kinds.get(view.at[axes[place]], 0)
            return 0.5 if turned and kind == 3 else kind

        order = tuple(sorted(range(len(axes)), key=rank))
        return view._replace(tensor=_in_order(view.tensor, order)), order

    choices: list[list[tuple[View, tuple[int, ...] | None]]] = []
    for factor, source in zip(found.factors, found.sources, strict=True):
        strides = zip(counters, (source.address(counters) or (0, ()))[1], strict=False)
        turned = any(stride == 1 and each not in summed for each, stride in strides)
        choices.append([(source, None)] * found.is_in_memory(source) + [laid_out(factor, turned)])
    is_sum = found.name == found.total.name
    has_buffer = found.name not in found.fusion.inplace
    choices.append([*[(found.result, None)] * has_buffer, *[laid_out(found.result)] * is_sum])
    for choice in sorted(product(*choices), key=lambda c: sum(o is not None for _, o in c[:2])):
        if gemm := found.arranged(*(view for view, _ in choice)):
            return Layouts(gemm, [order for _, order in choice])
    if is_sum:
        raise Refusal(f"a factor of {found.name} does not change along the sum, so it is no matrix")
    problem = f"cuBLAS cannot store {found.name} with its type and layout"
    raise Refusal(f"{problem}; name the sum, {found.total.name}")


def _in_order(tensor: Tensor, order: tuple[int, ...]) -> Tensor:
    summed = [axis for axis in tensor.logical if axis.is_reduction]
    return tensor._replace(allocation=(*(tensor.axes[n] for n in order), *summed), strided=())


@step("T...")
def cublas(fusion: Fusion, *names: str) -> list[str]:
    """Have cuBLAS store each T: a sum of products, or its only reader if that casts or reshapes it.

    A factor that is computed, or lies as no matrix does, gets a copy, `T.a` or `T.b`, which a
    kernel before stores. The step sets no loops, so the planner still schedules the rest.
    """
    touched: list[str] = []
    unified, calls = unify_sizes(fusion), set(calls_of(fusion))
    for name in (read_tensor(fusion, each).name for each in names):
        found = Product(unified, name, calls)
        orders = layouts_of(found).orders
        for each in (unified, fusion):
            *copies, stored = _prepare(each, found, orders)
        fusion.late_steps.append(StepText("cublas", (stored,)))
        calls.add(stored)
        touched += [*copies, stored]
    return touched


def _prepare(fusion: Fusion, found: Product, orders: list[tuple[int, ...] | None]) -> list[str]:
    """Add the copies. Gives them, and last the tensor that the call stores."""
    name, op = found.name, fusion.definitions[found.terms]
    factors, copies = [*map(str, op.operands)], []
    for place, order in enumerate(orders[:2]):
        if order is not None:
            factors[place] = _copy(fusion, factors[place], found, order, f"{name}.{'ab'[place]}")
            copies.append(factors[place])
    fusion.define(replace(op, operands=tuple(factors)))
    if (order := orders[2]) is not None:
        if name in fusion.outputs:
            name = cache_before.apply(fusion, (name, f"as={fusion.fresh_name(f'{name}.c')}"))[1]
        fusion.put(_in_order(fusion[name], order))
    return [*copies, name]


def _copy(fusion: Fusion, name: str, found: Product, order: tuple[int, ...], wanted: str) -> str:
    """Products that have a factor in common share its copy."""

    def add(title: str, source: str, function: str) -> str:
        for each in fusion.consumers(source):
            op, known = fusion.definitions[each], fusion[each]
            is_like = isinstance(op, Elementwise) and op.function == function
            is_like &= known.dtype is found.dtype and each.endswith((".a", ".b", ".cast"))
            if is_like and (function == "cast" or known == _in_order(known, order)):
                return each
        axes = tuple(map(fusion.twin, fusion[source].axes))
        tensor = Tensor.plain(fusion.fresh_name(title), found.dtype, axes)
        if function != "cast":
            tensor = _in_order(tensor, order)._replace(memory=Memory.GLOBAL)
        fusion.put(tensor._replace(location=found.total.location))
        fusion.define(Elementwise((tensor.name,), (source,), function))
        return tensor.name

    if fusion[name].dtype is not found.dtype:
        name = add(f"{wanted}.cast", name, "cast")
    return add(wanted, name, "segmenter_set")


@step("T")
def bfloat16_parts(fusion: Fusion, name: str) -> list[str]:
    """Write the factors of a sum of products that are no bfloat16 as two bfloat16 each.

    T = sum(a * w)  ->  T.parts = sum(stack([high, low]) * w); T = T.parts[0] + T.parts[1]

    The parts keep 16 bits of a float, and tensor cores can multiply them.
    """
    total = read_tensor(fusion, name)
    found = Product(unify_sizes(fusion), total.name, set())
    if found.total.name != total.name or total.dtype is not DType.FLOAT or has_schedule(total):
        raise Refusal(f"{total.name} must be a sum of floats itself, and not yet be scheduled")
    builder, known = Builder(fusion, total.location), set(fusion.tensors)
    builder.begin(f"{total.name}.part")
    factors = [*map(str, fusion.definitions[found.terms].operands)]
    wide = [n for n in (0, 1) if not holds_all(DType.BFLOAT16, found.sources[n].tensor.dtype)]
    if not wide:
        raise Refusal(f"bfloat16 holds both factors of {total.name} as they are")
    for place in wide:
        factors[place] = _parts_of(builder, factors[place])
        factors[1 - place] = builder.unsqueeze(factors[1 - place], axis=0)
    terms = builder.elementwise("mul", *(builder.cast(each, DType.FLOAT) for each in factors))
    summed = [len(wide) + n for n, axis in enumerate(total.logical) if axis.is_reduction]
    value = builder.name(builder.sum(terms, axis=summed), fusion.fresh_name(f"{total.name}.parts"))
    for _ in wide:
        value = builder.elementwise("add", *(builder.subscript(value, [n]) for n in (0, 1)))
    fusion.put(unreduced(total))
    fusion.define(Elementwise((total.name,), (value,), "set"))
    remove_unused(fusion, [found.terms])
    return [total.name, *(each for each in fusion.tensors if each not in known)]


def _parts_of(builder: Builder, name: str) -> str:
    """Along a new first axis. Products that have a factor in common share its parts."""
    if (parts := f"{name}.high_low") not in builder.fusion.tensors:
        rank, apply = len(builder.axes(name)), builder.elementwise
        high = builder.cast(builder.cast(name, DType.BFLOAT16), DType.FLOAT)
        low = apply("where", apply("isfinite", high), apply("sub", name, high), 0)
        is_high = builder.broadcast(apply("eq", builder.iota(2), 0), [False, *[True] * rank])
        builder.name(builder.cast(apply("where", is_high, high, low), DType.BFLOAT16), parts)
    return parts


@record
class LibraryCall(Reduce):
    """What lowering and the planner see of a product that cuBLAS stores."""

    gemm: Gemm

    runs_alone = True

    @property
    def ends_kernel(self) -> bool:
        return True


def with_calls(fusion: Fusion) -> Fusion:
    """A copy in which each call is one op, on tensors in global memory.

    Apply assumptions afterwards: they respell addresses, which may hide what the step found.
    """
    names = calls_of(fusion)
    result, calls = fusion.copy() if names else fusion, set(names)
    for name in names:
        gemm = _gemm(fusion, name, calls)
        replaced = result.producers(name)
        result.define(LibraryCall((name,), (gemm.a.name, gemm.b.name), "add", gemm))
        remove_unused(result, replaced)
        for each in (result[matrix.name] for matrix in gemm.matrices):
            stored = each.unscheduled(Memory.GLOBAL) if each.name == name else each
            result.put(stored._replace(memory=Memory.GLOBAL, recomputed=False, compute_at=0))
    return result


def _gemm(fusion: Fusion, name: str, calls: Set[str]) -> Gemm:
    try:
        return Product(fusion, read_tensor(fusion, name).name, calls).gemm()
    except Refusal as refusal:
        raise refusal.at(fusion.blame(name, verb="cublas")) from None
