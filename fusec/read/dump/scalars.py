"""The scalars of a dump: constants, statements, and the expressions in extents."""

import math
import operator
import struct
from collections.abc import Callable

from fusec.errors import Refusal
from fusec.ir.build_values import as_operand
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.ops import Constant, Elementwise, Operand
from fusec.ir.size_arithmetic import apply_to_sizes
from fusec.ir.tensor import Tensor
from fusec.read.dump.statements import cast_types, function_of, name_of
from fusec.read.syntax import (
    NAMED_CONSTANTS,
    Node,
    dtype_named,
    fold,
    implied_type,
    number,
    suggestion,
)
from fusec.symbolic import ONE, Expr, as_expr, is_negative, symbol

_OF_SIZES = ("ceilDiv", "floorDiv", "floorMod", "isNegative")
_FOLDED: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "ceilDiv": lambda a, b: math.ceil(a / b),
    "cast": float,
    "ceil": math.ceil,
    "floor": math.floor,
}


def measured(node: Node) -> tuple[str, int] | None:
    """The tensor and axis, if `node` is `T0.size[1]` or its getMetaData spelling."""
    if node.kind != "subscript" or len(node.args) != 2:
        return None
    base, index = node.args
    if base.kind == "field" and base.args[0].text == "getMetaData" and base.args[0].args:
        tensor, field = name_of(base.args[0].args[0]), base.args[1].text[1:]
    else:
        tensor, _, field = base.text.rpartition(".")
    plain = index.kind == "number" and index.text.isdigit() and len(index.text) < 3
    return (tensor, int(index.text)) if plain and field in ("size", "logical_size") else None


def bit_ceil(builder: Builder, x: Operand) -> Operand:
    """The least power of two that is not less than `x`."""
    dtype = builder.fusion.dtype_of(x)
    if not dtype.is_integer:
        raise Refusal(f"bit_ceil needs an integer, not a {dtype}")
    if not builder.fusion.is_tensor(x):
        size = builder.size(x)
        return as_operand(sum((is_negative((1 << k) - size) * (1 << k) for k in range(62)), ONE))
    bits = builder.elementwise("sub", builder.elementwise("max", x, 1), 1)
    for shift in (1, 2, 4, 8, 16, 32)[: 2 + dtype.size.bit_length()]:
        bits = builder.elementwise("bitwise_or", bits, builder.elementwise("rshift", bits, shift))
    return builder.elementwise("add", bits, 1)


class Scalars:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.values: dict[str, Operand] = {}
        self.measures: dict[str, tuple[str, int]] = {}  # sizes that stand for `T0.size[1]`
        self.inferred: set[str] = set()  # sizes that stand for an extent of -1
        self.nan_returning = False  # whether fmax means max
        self._floats: dict[str, float] = {}  # floating scalars that are constant

    def add_size(self, name: str) -> None:
        self.values.setdefault(name, symbol(name))

    def infer(self, name: str) -> Expr:
        self.inferred.add(name)
        return symbol(name)

    def size(self, node: Node) -> Expr:
        try:
            return self.builder.size(self.operand(node))
        except Refusal as refusal:
            raise refusal.at(node.location) from None

    def integer(self, node: Node) -> int:
        value = self.size(node).constant
        if value is None:
            raise node.refusal("expected a constant integer")
        return value

    def operand(self, node: Node) -> Operand:
        """A tensor's name or a scalar. Operations that are spelled out in it become scalars."""
        if node.kind == "tensor":
            return name_of(node)
        return fold(node, self._value, leaves=("tensor", "subscript", "axis", "keyword"))

    def _value(self, node: Node, args: list[Operand]) -> Operand:
        if node.kind == "number":
            return number(node.text)
        if node.kind == "name":
            value = self.values.get(node.text) or NAMED_CONSTANTS.get(node.text)
            if value is None:
                raise Refusal(f"{node.text} is not defined{suggestion(node.text, self.values)}")
            return value
        if measure := measured(node):
            name = f"{measure[0]}.size{measure[1]}"
            self.measures[name] = measure
            return symbol(name)
        if node.kind not in ("unary", "binary", "call", "cast"):
            raise Refusal("expected a scalar: a statement of the full form holds only one op")
        if node.text in DTYPE_NAMES:
            return self._constant(node, args)
        function = function_of(node)
        if function in _OF_SIZES and not any(
            self.builder.fusion.dtype_of(a).is_float for a in args
        ):
            size = apply_to_sizes(function, [self.builder.size(arg) for arg in args])
            if size is None:
                raise Refusal(f"{function} has the wrong operands, or too involved ones")
            return size
        return self._apply(node, args, None)

    def _constant(self, node: Node, args: list[Operand]) -> Constant:
        dtype = DTYPE_NAMES[node.text]
        if len(args) != 1 or not isinstance(args[0], Constant):
            raise Refusal(f"{node.text}(...) holds one constant")
        value = args[0].value
        if dtype.is_float:
            negative = node.args[0].text == "-"  # -0 is no integer
            return Constant(-abs(float(value)) if negative and not value else float(value), dtype)
        if isinstance(value, float) or not dtype.limits[0] <= value <= dtype.limits[1]:
            raise Refusal(f"{value} is no {dtype}")
        return Constant(bool(value) if dtype is DType.BOOL else int(value), dtype)

    def function(self, node: Node) -> str:
        """The row of `FUNCTIONS` that `node` applies."""
        function = function_of(node)
        if function not in FUNCTIONS:
            raise node.refusal(f"unknown op {node.text}{suggestion(node.text, FUNCTIONS)}")
        return function[1:] if function in ("fmax", "fmin") and self.nan_returning else function

    def _apply(self, node: Node, args: list[Operand], dtype: DType | None) -> Operand:
        if node.text == "bit_ceil" and len(args) == 1:
            return bit_ceil(self.builder, args[0])
        builder, function = self.builder, self.function(node)
        if len(args) != FUNCTIONS[function].arity:
            raise Refusal(f"{function} takes {FUNCTIONS[function].arity} operand(s)")
        if function == "set":
            return args[0]
        numbers = [self._number(arg) for arg in args]
        if cast := cast_types(node):
            if cast[1].is_integer and numbers[0] is not None and abs(numbers[0]) < 1 << 53:
                args = [Constant(int(numbers[0]), DType.INT64)]
            result = builder.cast(args[0], cast[1])
        elif dtype is None:
            result = builder.elementwise(function, *args)
        else:
            result = builder.scalar_op(function, args, dtype)
        self._fold(result, function, numbers)
        return result

    def _number(self, operand: Operand) -> float | None:
        if isinstance(operand, str):
            return self._floats.get(operand)
        return operand.value if isinstance(operand, Constant) else operand.constant

    def _fold(self, result: Operand, function: str, numbers: list[float | None]) -> None:
        """Constant floating arithmetic may end in a size, so its value is kept."""
        dtype = self.builder.fusion.dtype_of(result)
        if isinstance(result, str) and function in _FOLDED and None not in numbers:
            code = {DType.FLOAT: "f", DType.DOUBLE: "d"}.get(dtype)
            try:
                if code:
                    value = _FOLDED[function](*(_rounded(code, each or 0) for each in numbers))
                    self._floats[result] = _rounded(code, value)
            except (ArithmeticError, ValueError):
                return

    def assign(self, line: Node, is_output: bool) -> None:
        name, value, declared = line.args[0].text, line.args[-1], line.first("type")
        builder, fusion = self.builder, self.builder.fusion
        if name in self.values or name in fusion.tensors or name in NAMED_CONSTANTS:
            raise Refusal(f"{name} is already defined; a name is assigned once")
        if value.kind == "tensor" or any(arg.kind == "tensor" for arg in value.args):
            raise Refusal(f"{name} is computed from a tensor, so it needs its axes spelled out")
        builder.begin(name)
        applies = (
            value.kind in ("unary", "binary", "call", "cast") and value.text not in DTYPE_NAMES
        )
        args = [self.operand(arg) for arg in (value.args if applies else [value])]
        if declared:  # as fusec prints it: kept as it stands
            dtype = dtype_named(declared.text, declared.location)
            fusion.put(Tensor.scalar(name, dtype, line.location))
            fusion.define(Elementwise((name,), tuple(args), self.function(value)))
            self.values[name] = name
            return
        result = self._apply(value, args, implied_type(name)) if applies else args[0]
        if is_output:  # stored as a 0-d tensor
            self.values[name] = builder.output(name, result, implied_type(name))
            return
        self.values[name] = builder.name(result, name)
        if isinstance(result, str) and result in self._floats:
            self._floats[str(self.values[name])] = self._floats[result]

    def launch_size(self, name: str, value: int) -> None:
        """Fix `blockDim.x` or its like, which a dump leaves to the launch."""
        self.values[name] = as_expr(value)
        self.builder.fusion.warn(f"the text leaves {name} to the launch; fusec takes {value}")


def _rounded(code: str, value: float) -> float:
    return float(struct.unpack(code, struct.pack(code, value))[0])
