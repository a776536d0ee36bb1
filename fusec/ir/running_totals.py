"""Names for the places where the parts of a long cat end.

Spelled out, the end of part k is a sum of k sizes, and every index and guard would hold such sums.
With a name for each end, and each width as the difference of two ends, they all have a few terms.
"""

from fusec.ir.fusion import Fusion
from fusec.ir.ops import Cat
from fusec.ir.sizes import substitute_sizes
from fusec.symbolic import Expr, Symbol, as_expr, symbol

_LONGEST_SUM = 4


def name_running_totals(fusion: Fusion) -> tuple[Fusion, list[tuple[str, Expr]]]:
    """An equal fusion, and the sizes that it adds, each in terms of earlier ones."""
    values: dict[str, Expr] = {}
    derived: list[tuple[str, Expr]] = []
    for op in fusion.ops():
        if not isinstance(op, Cat) or len(op.ends[-1].terms) <= _LONGEST_SUM:
            continue
        # Sizes that are known multiples keep their factor outside the name, so each has a total.
        totals: dict[int, Expr] = {}
        for start, end in zip((as_expr(0), *op.ends), op.ends, strict=False):
            for (size, *others), scale in (term for term in (end - start).terms if term[0]):
                if others or not isinstance(size, Symbol) or size.name in values or size.low < 0:
                    continue
                before, name = totals.get(scale, as_expr(0)), f"{size.name}.end"
                derived.append((name, before + Expr.of(size)))
                totals[scale] = symbol(name, *derived[-1][1].range)
                values[size.name] = totals[scale] - before
    return substitute_sizes(fusion, values) if values else fusion, derived
