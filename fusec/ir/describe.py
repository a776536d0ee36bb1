"""How a message speaks of a value. The user wrote no temporary's name, so none is shown."""

from collections.abc import Sequence

from fusec.errors import Location
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Constant, Elementwise, Op, Operand, Pad, Rearrange, Squeeze


class Expanded(Location):
    """A place inside functions or loops."""

    trace: str  # the calls and iterations that led there, as the end of a message

    @staticmethod
    def of(where: Location, steps: Sequence[str]) -> "Expanded":
        expanded = Expanded(*where)
        expanded.trace = f" ({'; '.join(filter(None, reversed(steps)))})"
        return expanded


def is_temporary(name: str) -> bool:
    """Whether the builder made the name up, as it does `y.1`."""
    return "." in name and name.rpartition(".")[2].isdigit()


def _only_converts(op: Op | None) -> bool:
    copies = isinstance(op, Elementwise) and op.function in ("set", "cast")
    return copies or isinstance(op, Broadcast | Squeeze)


def describe(fusion: Fusion, operand: Operand) -> str:
    """Its name, or else what it is a view of, or else where the text computes it."""
    if not isinstance(operand, str):
        return str(operand.value if isinstance(operand, Constant) else operand)
    name, view = operand, ""
    while is_temporary(name) and (op := fusion.definitions.get(name)):
        if not view and isinstance(op, Rearrange | Pad):
            kind = op.kind if isinstance(op, Rearrange) else "pad"
            view = {"expand": "", "repeat": "", "permute": "a transpose of "}.get(
                kind, f"a {kind} of "
            )
        elif not (_only_converts(op) or isinstance(op, Rearrange | Pad)):
            break
        if not isinstance(source := op.operands[0], str):
            break
        name = source
    if not is_temporary(name):
        return view + name
    where = fusion[operand].location if operand in fusion.tensors else None
    if where and where.line:
        return f"the value at {where.line}:{where.column}"
    return f"a part of {operand.partition('.')[0]}"
