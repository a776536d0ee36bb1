"""The text of schedule steps and of their arguments."""

from collections.abc import Mapping

from fusec.errors import Refusal
from fusec.ir.fusion import StepText
from fusec.ir.size_arithmetic import SIZE_FUNCTIONS, apply_to_sizes
from fusec.read.parser import parse_expression
from fusec.read.syntax import OPERATORS, Node, fold, number, shorten
from fusec.symbolic import Expr, as_expr, xor


def split_arguments(text: str) -> tuple[str, ...]:
    """The parts between the commas that no bracket encloses."""
    parts, start, depth = [], 0, 0
    for position, letter in enumerate(text):
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and depth <= 0:
            parts.append(text[start:position].strip())
            start = position + 1
    return (*parts, text[start:].strip()) if text.strip() else ()


def read_step(line: Node) -> StepText:
    name, *rest = line.text.rstrip().removesuffix(";").split(maxsplit=1) or [";"]
    return StepText(name.removeprefix("--"), split_arguments("".join(rest)), line.location)


def parse_size(text: str, symbols: Mapping[str, Expr]) -> Expr:
    """The inverse of `str(Expr)`: `/` and `%` round down. A refusal has no location."""

    def value(node: Node, args: list[Expr]) -> Expr:
        if node.kind == "number" and node.text.isdigit():
            return as_expr(int(number(node.text).value))
        if node.kind == "name":
            if node.text not in symbols:
                raise Refusal(
                    f"{node.text} is no size; the sizes are {', '.join(symbols) or 'none'}"
                )
            return symbols[node.text]
        function = node.text if node.kind == "call" else OPERATORS.get((node.text, len(args)), "")
        function = {"div": "floorDiv", "mod": "floorMod"}.get(function, function)
        if function == "xor" and len(args) == 2:
            return xor(*args)
        if (node.text, len(args)) == ("+", 1):
            return args[0]
        if function not in SIZE_FUNCTIONS or SIZE_FUNCTIONS[function][0] != len(args):
            raise Refusal("a size is made of integers, sizes, + - * / %, ceilDiv, min and max")
        if function in ("floorDiv", "floorMod", "ceilDiv") and args[1].range[1] < 0:
            raise Refusal("a divisor may not be negative")
        result = apply_to_sizes(function, args)
        if result is None:
            raise Refusal("it is too large")
        return result

    try:
        return fold(parse_expression(text), value)
    except Refusal as refusal:
        raise Refusal(f"cannot read the size '{shorten(text)}': {refusal.message}") from None
