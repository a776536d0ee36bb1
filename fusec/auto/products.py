"""Which matrix products cuBLAS computes, and the fusion as the planner sees it around them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import prod
from typing import NamedTuple

from fusec.auto.context import AUTOMATIC, Goal
from fusec.cost.calls import call_cost
from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion, StepText
from fusec.ir.ops import Matmul
from fusec.ir.sizes import unify_sizes
from fusec.lower.arithmetic import tolerant_tensors
from fusec.schedule import STEPS
from fusec.schedule.matrices import Product, is_whole_copy
from fusec.schedule.products import Layouts, LibraryCall, calls_of, layouts_of, with_calls
from fusec.symbolic import Expr
from fusec.target import Target

_MOST_WAYS = 4  # beside those with all the doubtful products and with none
_FEW_ROWS, _MANY_ROWS = 16, 1024
_HOPELESS = 4  # times the least that a reduction could take


class Calls(NamedTuple):
    """What the planner must know of the calls that it does not see."""

    us: float
    levels: Mapping[str, int]  # for each tensor, the most calls on a way to it; absent if none


class _Offer(NamedTuple):
    name: str  # of the sum
    stored: str  # by the call
    in_parts: bool
    rows: Expr  # the shorter side of the result
    us: float  # with what passes through memory for its sake
    multiplying_us: float  # that a reduction needs at least
    reading_us: float


def around_calls(fusion: Fusion, sample: Mapping[str, int], target: Target) -> tuple[Fusion, Calls]:
    """The fusion with the results of its calls as inputs, and their operands as outputs."""
    if not calls_of(fusion):
        return fusion, Calls(0, {})
    sizes = defaultdict(int, sample)
    fusion, us, levels = with_calls(fusion), 0.0, dict[str, int]()
    for name in fusion.upstream(fusion.outputs):
        levels[name] = max((levels[each] for each in fusion.producers(name)), default=0)
        if isinstance(op := fusion.definitions.get(name), LibraryCall):
            levels[name] += 1
            us += call_cost(op.gemm, sizes, target).time.us
            tensor = fusion[name]
            fusion.outputs += fusion.producers(name)
            fusion.remove(name)
            fusion.put(tensor)
            fusion.inputs.append(name)
    fusion.outputs = [name for name in dict.fromkeys(fusion.outputs) if name in fusion.definitions]
    return fusion, Calls(us, levels)


def ways_to_multiply(fusion: Fusion, goal: Goal, target: Target) -> list[list[StepText]]:
    """The steps of each choice that is worth an estimate.

    A variant that is not tuned takes any size, so it is planned for many rows. The tuned one
    passes those on, if it keeps a product for itself that they would make slow.
    """
    is_allowed = goal.scheduler == "auto" and not (target.batch_invariant or calls_of(fusion))
    if not is_allowed or Matmul not in map(type, fusion.definitions.values()):
        return [[]]
    fusion = unify_sizes(fusion)
    tolerant = tolerant_tensors(fusion, target)
    sample = defaultdict(int, goal.sample)  # a stride that is given at run time has no value
    many = sample | {name: max(size, _MANY_ROWS) for name, size in sample.items()}
    general = [*_offers(fusion, tolerant, many, target)]
    offers = general if goal.any_size else [*_offers(fusion, tolerant, sample, target)]
    sure = [each for each in offers if each.us < each.multiplying_us]
    doubtful = [
        each
        for each in sorted(offers, key=lambda each: -each.multiplying_us)
        if each.multiplying_us <= each.us < _HOPELESS * (each.multiplying_us + each.reading_us)
    ]
    ways = []
    for count in sorted({*range(min(len(doubtful), _MOST_WAYS + 1)), len(doubtful)}):
        names = {each.name for each in sure + doubtful[:count]}
        kept = [e.rows for e in general if e.name not in names and e.us < e.multiplying_us]
        bounds = dict.fromkeys(
            f"{rows} <= {max(_FEW_ROWS, 2 * rows.evaluate(goal.sample))}"
            for rows in kept
            if rows.constant is None
        )
        assumed = [StepText("assume", (each,), AUTOMATIC) for each in bounds]
        ways.append(assumed + _steps([each for each in offers if each.name in names]))
    return ways


def _steps(offers: list[_Offer]) -> list[StepText]:
    parts = [StepText("bfloat16-parts", (e.name,), AUTOMATIC) for e in offers if e.in_parts]
    return parts + [StepText("cublas", tuple(e.stored for e in offers), AUTOMATIC)] * bool(offers)


def _offers(
    fusion: Fusion, tolerant: set[str], sizes: Mapping[str, int], target: Target
) -> Iterator[_Offer]:
    """The best call for each product that has one, producers first."""
    for name in fusion.upstream(fusion.outputs):
        if not isinstance(fusion.definitions.get(name), Matmul):
            continue
        with suppress(Refusal):
            found, layouts = _outermost(fusion, name)
            gemm, us = layouts.gemm, _time(found, layouts, sizes, target)
            multiplications = prod(each.evaluate(sizes) for each in gemm[:4])
            sources = [each.tensor for each in found.sources]
            read = sum(prod(n.evaluate(sizes) for n in t.shape) * t.dtype.size for t in sources)
            offer = _Offer(
                name,
                found.name,
                False,
                min(gemm.m, gemm.n, key=lambda each: each.evaluate(sizes)),
                us,
                multiplications / target.products_per_us(found.total.dtype.size),
                read / target.read_bytes_per_us,
            )
            are_floats = all(t.name in fusion.inputs and t.dtype is DType.FLOAT for t in sources)
            if found.dtype is DType.FLOAT and name in tolerant and not are_floats:
                parted = fusion.copy()
                STEPS["bfloat16-parts"].apply(parted, (name,))
                found = Product(parted, f"{name}.parts", set())
                if (us := _time(found, layouts_of(found), sizes, target)) < offer.us:
                    offer = offer._replace(stored=found.name, in_parts=True, us=us)
            yield offer


def _outermost(fusion: Fusion, name: str) -> tuple[Product, Layouts]:
    """A call stores the last of the sum's casts and views that costs it no further copy."""
    best = Product(fusion, name, set())
    layouts = layouts_of(best)
    while (readers := fusion.consumers(name)) and is_whole_copy(fusion, name := readers[0]):
        if name in fusion.outputs or fusion[name].dtype is not best.result.tensor.dtype:
            with suppress(Refusal):
                found = Product(fusion, name, set())
                own = layouts_of(found)
                if own.orders[:2].count(None) >= layouts.orders[:2].count(None):
                    best, layouts = found, own
    return best, layouts


def _time(found: Product, layouts: Layouts, sizes: Mapping[str, int], target: Target) -> float:
    """Of a call, the kernels that store its operands, and reading its result back."""
    cost = call_cost(gemm := layouts.gemm, sizes, target)
    passed = {e.name for e in gemm.matrices}.difference(found.fusion.inputs, found.fusion.outputs)
    moved = sum(cost.moved.get(name, 0) for name in passed)
    return cost.time.us + moved / target.copy_bytes_per_us + len(passed) * target.launch_us
