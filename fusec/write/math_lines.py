"""A fusion's math in a few lines like the short form's, for people to read."""

from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.fusion import Fusion
from fusec.ir.ops import (
    Broadcast,
    Cat,
    Constant,
    Elementwise,
    Eye,
    Gather,
    Iota,
    Op,
    Operand,
    Pad,
    Random,
    Rearrange,
    Reduce,
    Scan,
    Scatter,
    Squeeze,
    Take,
)
from fusec.ir.resizes import widths_of
from fusec.ir.tensor import Tensor

_WIDTH = 72  # a temporary longer than this gets its own line
_LEVELS = ("||", "&&", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_UNARY, _ATOM = len(_LEVELS), len(_LEVELS) + 1
_REDUCTIONS = {"add": "sum", "mul": "prod", "or": "any", "and": "all"}

_Text = tuple[str, int]  # with the precedence of its loosest operator


def format_math(fusion: Fusion) -> list[str]:
    """One line for each named tensor. A temporary (`y.1`) is written where it is read."""
    lines = []
    inline: dict[str, _Text] = {}
    outputs = set(fusion.outputs)
    for op in fusion.ops():
        name = op.results[0]
        operands = [
            inline.get(o, (o, _ATOM)) if isinstance(o, str) else _literal(o) for o in op.operands
        ]
        text = _spell(op, fusion[name], operands)
        uses = sum(fusion.definitions[user].operands.count(name) for user in fusion.consumers(name))
        temporary = name.rpartition(".")[2].isdigit() and name not in outputs
        plain = isinstance(op, Elementwise) and op.function == "cast" and len(text[0]) < 24
        if temporary and len(op.results) == 1 and (uses == 1 or plain) and len(text[0]) <= _WIDTH:
            inline[name] = text
        else:
            lines.append(f"{', '.join(op.results)} = {text[0]}")
    return lines


def _literal(operand: Operand) -> _Text:
    if isinstance(operand, Constant):
        text = str(operand.value).lower()
        return text, _UNARY if text.startswith("-") else _ATOM
    text = str(operand)
    return text, 0 if " " in text or "-" in text else _ATOM


def _within(text: _Text, level: int) -> str:
    return text[0] if text[1] >= level else f"({text[0]})"


def _spell(op: Op, result: Tensor, operands: list[_Text]) -> _Text:
    if isinstance(op, Elementwise) and (sign := FUNCTIONS[op.function].operator):
        if len(operands) == 1:
            return sign + _within(operands[0], _ATOM), 0 if sign == "!" else _UNARY
        level = _PRECEDENCE[sign]
        left = _within(operands[0], level + (level == _PRECEDENCE["=="]))
        return f"{left} {sign} {_within(operands[1], level + 1)}", level
    if isinstance(op, Broadcast):
        items = ["None" if new else ":" for new in op.flags]
    elif isinstance(op, Rearrange) and op.kind == "slice":
        items = [
            f"{-left if left != 0 else ''}:{axis.size + right if right != 0 else ''}"
            for axis, (left, right) in zip(result.root, widths_of(result), strict=True)
        ]
    else:
        function, *args = _call(op, result, [text for text, _ in operands])
        return f"{function}({', '.join(args)})", _ATOM
    return f"{_within(operands[0], _ATOM)}[{', '.join(items)}]", _ATOM


def _axis(flags: list[bool] | tuple[bool, ...]) -> str:
    positions = [position for position, flag in enumerate(flags) if flag]
    return f"axis={positions[0] if len(positions) == 1 else positions}"


def _call(op: Op, result: Tensor, args: list[str]) -> list[str]:
    shape, dtype = str(list(result.shape)), str(result.dtype)
    match op:
        case Elementwise(function="cast" | "bit_cast"):
            return [op.function, *args, dtype]
        case Elementwise(function="set") if result.axes and not isinstance(op.operands[0], str):
            return ["full", shape, *args, dtype]
        case Elementwise():
            return [{"max": "maximum", "min": "minimum"}.get(op.function, op.function), *args]
        case Rearrange(kind="permute"):
            return ["permute", *args, str([result.root.index(axis) for axis in result.logical])]
        case Rearrange():
            return ["reshape" if op.kind == "reshape" else "expand", *args, shape]
        case Pad():
            widths = str([list(pair) for pair in widths_of(result)])
            return [
                "pad",
                args[0],
                widths,
                *([f"value={args[1]}"] if args[1] not in ("0", "0.0") else []),
            ]
        case Squeeze():
            return ["squeeze", *args, _axis(op.flags)]
        case Cat():
            return ["cat", f"[{', '.join(args)}]", f"axis={op.axis}"]
        case Reduce():
            flags = [axis.is_reduction for axis in result.logical]
            return [_REDUCTIONS.get(op.reducer, op.reducer), *args, _axis(flags)]
        case Scan():
            return ["cum" + _REDUCTIONS.get(op.reducer, op.reducer), *args, f"axis={op.axis}"]
        case Iota():
            return ["iota", shape[1:-1], *([] if args == ["0", "1"] else args)]
        case Eye():
            return ["eye", str(result.shape[0]), dtype]
        case Random():
            return ["rand" if op.distribution == "uniform" else "randn", shape, *args]
        case Take() | Gather():
            return [
                "gather" if isinstance(op, Gather) else "index_select",
                *args,
                f"axis={op.axis}",
            ]
    assert isinstance(op, Scatter)
    options = [f"accumulate={op.accumulate}"] if op.accumulate else []
    return ["scatter", *args[:3], f"axis={op.axis}", *options, *(f"mask={m}" for m in args[3:])]
