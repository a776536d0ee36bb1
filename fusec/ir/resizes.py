"""What pads, slices and cats do to their axes."""

from collections.abc import Iterable

from fusec.ir.axes import TransformKind
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise, Operand, Pad
from fusec.ir.tensor import Tensor
from fusec.symbolic import ZERO, Expr


def widths_of(tensor: Tensor) -> list[tuple[Expr, Expr]]:
    """What a pad or a slice adds before and after each of its root axes."""
    logical = set(tensor.logical)
    resizes = {
        each.inputs[0]: (each.parameters[0], each.parameters[1])
        for each in tensor.transforms
        if each.kind is TransformKind.RESIZE and each.outputs[0] in logical
    }
    return [resizes.get(axis, (ZERO, ZERO)) for axis in tensor.root]


def cat_ends(fusion: Fusion, operands: Iterable[Operand], axis: int) -> tuple[Expr, ...] | None:
    """Where each operand's own part ends, if all are pads or copies of pads."""
    ends = []
    for operand in operands:
        op = fusion.definitions.get(operand) if isinstance(operand, str) else None
        while isinstance(op, Elementwise) and op.function in ("set", "segmenter_set", "cast"):
            op = fusion.definitions.get(str(op.operands[0]))
        if not isinstance(op, Pad) or not 0 <= axis < len(fusion[op.results[0]].root):
            return None
        padded = fusion[op.results[0]]
        ends.append(widths_of(padded)[axis][0] + padded.root[axis].size)
    return tuple(ends)
