"""What keeps `--batch-invariant` from its promise, in a given compilation."""

from collections.abc import Iterator

from fusec.errors import Notice
from fusec.ir.describe import describe
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Op, Reduce, Scan, Scatter
from fusec.ir.reducers import REDUCERS
from fusec.pipeline import Compilation
from fusec.schedule.products import calls_of


def _rounds_by_order(fusion: Fusion, op: Op) -> bool:
    match op:
        case Reduce(reducer=function) | Scan(reducer=function) | Scatter(accumulate=str(function)):
            return REDUCERS[function].rounds_by_order and fusion[op.results[0]].dtype.is_float
    return False


def _causes(compilation: Compilation) -> Iterator[tuple[str, str]]:
    math, scheduled = compilation.program.fusion, compilation.scheduled[0]
    ordered = [op for op in math.ops() if _rounds_by_order(math, op)]
    for op in ordered:
        if isinstance(op, Scatter):
            yield op.results[0], "is accumulated by atomics, in any order where an index repeats"
    for name in calls_of(scheduled):
        yield name, "comes from cuBLAS, whose order depends on every size"
    if not compilation.choices[0] and not calls_of(scheduled):
        for op in [each for each in ordered if not isinstance(each, Scatter)][:1]:
            yield op.results[0], "keeps the given schedule's order; --scheduler auto drops that"


def invariance_notes(compilation: Compilation) -> Iterator[Notice]:
    scheduled = compilation.scheduled[0]
    for name, cause in _causes(compilation):
        fusion = scheduled if name in scheduled.tensors else compilation.program.fusion
        message = f"--batch-invariant may not hold: {describe(fusion, name)} {cause}"
        yield Notice(message, fusion[name].location, is_note=True)
