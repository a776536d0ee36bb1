"""Names that say what a loop or a value is in the source's terms, for people who read the code."""

import re
from collections.abc import Iterable

from fusec.ir.axes import Axis, ParallelType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise, Reduce, Scan
from fusec.lower.stages import Loop
from fusec.symbolic import Expr

_TEMPORARY = re.compile(r"([^.]+)\.\d+(?=\.|$)")
_NOUNS = {"add": "sum", "sub": "difference", "mul": "product", "div": "quotient"}
_STEPS = {ParallelType.Serial: "step", ParallelType.Vectorize: "lane"}


def noun(function: str) -> str:
    return _NOUNS.get(function, function)


def value_title(fusion: Fusion, name: str) -> str:
    """`name` with the number of a statement's temporary replaced by what it is: y.2 by y.sum."""
    found = _TEMPORARY.match(name)
    if not found or (op := fusion.definitions.get(found[0])) is None:
        return name
    stored = fusion.definitions.get(found[1])
    if isinstance(op, (Reduce, Scan)):
        several = len(op.results) > 1
        word = op.row.parts[op.results.index(found[0])].lower() if several else noun(op.reducer)
    elif any(str(each).startswith(f"{found[0]}.key") for each in op.operands):
        word = "sort"  # which by now is unpacked from its keys
    elif (
        isinstance(stored, Elementwise)
        and stored.function == "cast"
        and found[0] in stored.operands
    ):
        word = "value"  # of an output, before the cast on its store
    else:
        word = noun(op.function) if isinstance(op, Elementwise) else type(op).__name__.lower()
    return f"{found[1]}.{word}{name[found.end() :]}"


def loop_title(fusion: Fusion, loop: Loop, indices: Iterable[tuple[Axis, Expr]]) -> str:
    """For the size of the axis that it moves along: n if it is all of it, else n.lane and so on."""
    along = [(axis, at) for axis, at in indices if loop.name in at.names]
    kind = _STEPS.get(loop.kind, "part")
    if len(along) != 1:
        return kind if along else ""
    ((axis, at),) = along
    sizes = [name for name, value in fusion.bound.items() if axis.extent == value]
    if axis.number in fusion.bound_axes:
        sizes = [fusion.bound_axes[axis.number]]
    elif len(axis.extent.terms) == 1 and axis.extent.names:
        sizes = list(axis.extent.names)
    if len(sizes) != 1:
        return kind
    stem = sizes[0].partition(".")[0].lower()
    return stem if at == loop.counter else f"{stem}.{kind}"
