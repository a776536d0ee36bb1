"""The value of a Python expression: constants, examples, and calls on the definition."""

import ast
import math
import operator
from collections.abc import Callable, MutableMapping
from dataclasses import replace
from typing import Any

from fusec.errors import Location, Refusal
from fusec.ir.dtypes import DType
from fusec.read.script.body import locate
from fusec.read.script.definition import Definition
from fusec.read.script.examples import TORCH_TYPES, Example, dense, make_example
from fusec.read.script.ops import Ops
from fusec.read.script.values import DATA_TYPES, Path, Val, integer
from fusec.read.syntax import shorten

Scope = MutableMapping[str, Any]
"""A variable whose value could not be followed holds the Refusal that says why."""

_OPERATORS: dict[type, tuple[Callable[..., Any], str]] = {  # on numbers; the op of `fd.ops`
    ast.Add: (operator.add, "add"),
    ast.Sub: (operator.sub, "sub"),
    ast.Mult: (operator.mul, "mul"),
    ast.Div: (operator.truediv, "div"),
    ast.FloorDiv: (operator.floordiv, ""),
    ast.MatMult: (operator.matmul, "matmul"),
    ast.Mod: (operator.mod, "mod"),
    ast.Pow: (operator.pow, "pow"),
    ast.LShift: (operator.lshift, "bitwise_left_shift"),
    ast.RShift: (operator.rshift, "bitwise_right_shift"),
    ast.BitAnd: (operator.and_, "bitwise_and"),
    ast.BitOr: (operator.or_, "bitwise_or"),
    ast.BitXor: (operator.xor, "bitwise_xor"),
    ast.USub: (operator.neg, "neg"),
    ast.UAdd: (operator.pos, "set"),
    ast.Invert: (operator.invert, "bitwise_not"),
    ast.Not: (operator.not_, ""),
    ast.Eq: (operator.eq, "eq"),
    ast.NotEq: (operator.ne, "ne"),
    ast.Lt: (operator.lt, "lt"),
    ast.LtE: (operator.le, "le"),
    ast.Gt: (operator.gt, "gt"),
    ast.GtE: (operator.ge, "ge"),
}
_MATH = ("sqrt", "log", "log2", "exp", "pow", "ceil", "floor", "prod")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (float, int, bool, len, list, tuple, min, max, abs)},
    **{f"math.{name}": getattr(math, name) for name in _MATH},
    "torch.Size": tuple,
}
_NO_PART_OF_A_LAYOUT = "device", "requires_grad", "generator"
_LONGEST = 1 << 16  # of a list, and of an integer in bits
_NOUNS = {
    ast.ListComp: "a comprehension",
    ast.GeneratorExp: "a comprehension",
    ast.IfExp: "`if`",
    ast.If: "`if`",
    ast.For: "a `for` loop",
    ast.While: "a `while` loop",
    ast.With: "a `with` or `try` block",
    ast.FunctionDef: "a function inside the definition",
}


def needs_running(node: ast.AST) -> Refusal:
    what = _NOUNS.get(type(node)) or f"`{shorten(ast.unparse(node).splitlines()[0])}`"
    return Refusal(f"{what} is Python that needs running, and fusec never runs a script")


def _resolved(path: str) -> Any:
    module, _, name = path.rpartition(".")
    if module.rpartition(".")[2] == "DataType":
        if name.startswith("Complex"):
            raise Refusal(f"DataType.{name} is complex, which fusec does not offer")
        if name not in DATA_TYPES:
            raise Refusal(f"unknown type {shorten(name)}; the types are {', '.join(DATA_TYPES)}")
        return DATA_TYPES[name]
    if module in ("", "math", "torch", "numpy", "np") and name in ("inf", "nan", "pi"):
        return getattr(math, name)
    if path == "math.e":
        return math.e
    if module == "torch" and name.startswith(("complex", "cfloat", "cdouble")):
        raise Refusal(f"{path} is complex, which fusec does not offer")
    return TORCH_TYPES[name] if module == "torch" and name in TORCH_TYPES else Path(path)


class Evaluator:
    def __init__(self, definition: Definition, source: str) -> None:
        self.definition = definition
        self.source = source

    def locate(self, node: ast.stmt | ast.expr) -> Location:
        return locate(node, self.source)

    def value(self, node: ast.expr, scope: Scope) -> Any:
        try:
            return self._value(node, scope)
        except Refusal as refusal:
            raise refusal.at(self.locate(node)) from None
        except RecursionError:
            raise Refusal("this expression is nested too deeply", self.locate(node)) from None

    def imported(self, path: str) -> Any:
        try:
            return _resolved(path)
        except Refusal as refusal:
            return refusal

    def _values(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self._python(list, [self.value(node.value, scope)])
            else:
                values.append(self.value(node, scope))
        return values

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Constant(value=complex()):
                raise Refusal("this number is complex, which fusec does not offer")
            case ast.Constant():
                return node.value
            case ast.Name():
                value = scope[node.id] if node.id in scope else _resolved(node.id)
                if isinstance(value, Refusal):
                    raise value
                return value
            case ast.NamedExpr():
                scope[node.target.id] = self.value(node.value, scope)
                return scope[node.target.id]
            case ast.List():
                return self._values(node.elts, scope)
            case ast.Tuple():
                return tuple(self._values(node.elts, scope))
            case ast.Attribute():
                return self._attribute(self.value(node.value, scope), node)
            case ast.UnaryOp():
                return self._operate(node, node.op, [node.operand], scope)
            case ast.BinOp():
                return self._operate(node, node.op, [node.left, node.right], scope)
            case ast.Compare(ops=[sign]):
                return self._operate(node, sign, [node.left, *node.comparators], scope)
            case ast.Slice():
                parts = node.lower, node.upper, node.step
                return slice(*(each and self.value(each, scope) for each in parts))
            case ast.Subscript():
                whole, item = self._values([node.value, node.slice], scope)
                if isinstance(whole, Example):
                    return self._python(
                        whole.subscript, [[*item] if type(item) is tuple else [item]]
                    )
                if isinstance(whole, list | tuple):
                    item = item if isinstance(item, slice) else integer(item, "an index")
                    return self._python(operator.getitem, [whole, item])
            case ast.Call():
                return self._call(node, scope)
        raise needs_running(node)

    def _attribute(self, owner: Any, node: ast.Attribute) -> Any:
        if isinstance(owner, Path):
            return _resolved(f"{owner.text}.{node.attr}")
        if isinstance(owner, Definition) and node.attr == "ops":
            return owner.ops
        if isinstance(owner, Val) and node.attr == "ndim":
            return len(self.definition.builder.axes(owner.operand))
        if isinstance(owner, Example) and (value := owner.attribute(node.attr)) is not None:
            return value
        raise needs_running(node)

    def _python(self, function: Callable[..., Any], args: list[Any]) -> Any:
        """A function of plain values. What Python itself would raise is the script's mistake."""
        if unknown := [each for each in args if isinstance(each, Path)]:
            raise Refusal(f"{shorten(unknown[0].text)} is not defined")
        try:
            value = function(*args)
        except (TypeError, ValueError, ArithmeticError, LookupError) as error:
            raise Refusal(f"this has no value in Python: {shorten(str(error))}") from None
        if isinstance(value, complex):
            raise Refusal("this number is complex, which fusec does not offer")
        return value

    def _operate(self, node: ast.expr, sign: ast.AST, nodes: list[ast.expr], scope: Scope) -> Any:
        args = self._values(nodes, scope)
        function, op = _OPERATORS.get(type(sign), (None, ""))
        if op and any(isinstance(each, Val) for each in args) and not _any_list(args):
            self.definition.builder.location = self.locate(node)
            return self.definition.ops.call(op, args, {})
        if examples := [each for each in args if isinstance(each, Example)]:
            largest = max(examples, key=lambda each: (len(each.shape), math.prod(each.shape)))
            result = largest if len(examples) == 1 else dense(largest.shape, largest.dtype)
            return replace(result, dtype=DType.BOOL) if isinstance(node, ast.Compare) else result
        if function is None or any(isinstance(each, Val | str | bytes) for each in args):
            raise needs_running(node)
        if _length(sign, args) > _LONGEST:
            raise Refusal("this value is too large")
        return self._python(function, args)

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        if isinstance(node.func, ast.Attribute):
            owner, name = self.value(node.func.value, scope), node.func.attr
        else:
            owner, name = self.value(node.func, scope), ""
        path = ".".join(filter(None, [owner.text, name])) if isinstance(owner, Path) else ""
        if path == "torch.device":
            return "cuda"
        if path.endswith("torch_dtype_to_nvfuser_dtype") and len(node.args) == 1:
            return self.value(node.args[0], scope)
        is_known = path in (*_FUNCTIONS, "range", "make_tensor") or path.startswith("torch.")
        if not is_known and not (name and isinstance(owner, Definition | Ops | Val | Example)):
            raise needs_running(node.func)
        target, self.definition.target = self.definition.target, ""
        args = self._values(node.args, scope)
        if not all(each.arg for each in node.keywords):
            raise needs_running(node)
        used = [each for each in node.keywords if each.arg not in _NO_PART_OF_A_LAYOUT]
        options = {str(each.arg): self.value(each.value, scope) for each in used}
        self.definition.builder.location = self.locate(node)
        if isinstance(owner, Definition):
            self.definition.target = target
        if isinstance(owner, Definition | Ops):
            return owner.call(name, args, options)
        if isinstance(owner, Example):
            return self._python(owner.call, [name, args, options])
        if isinstance(owner, Val):
            if name not in ("size", "shape"):
                raise Refusal(
                    f"a tensor's {name} is no op of `fd.ops`; for a schedule, give steps instead"
                )
            return self.definition.ops.call(name, [owner, *args], options)
        if path == "abs" and len(args) == 1 and isinstance(args[0], Val):
            return self.definition.ops.call(path, args, options)
        if path == "range":
            numbers = self._python(range, args)
            if numbers[_LONGEST:]:
                raise Refusal("this value is too large")
            return list(numbers)
        if path in _FUNCTIONS:
            if options or any(isinstance(each, Val) for each in args):
                raise needs_running(node)
            return self._python(_FUNCTIONS[path], args)
        return self._python(make_example, [path.rpartition(".")[2], args, options])


def _any_list(values: list[Any]) -> bool:
    return any(isinstance(each, list | tuple) for each in values)


def _length(sign: ast.AST, args: list[Any]) -> int:
    """A bound on the length of the list, or on the bits of the integer, that an operator makes."""
    lengths = [
        len(x) if isinstance(x, list | tuple) else x.bit_length() if isinstance(x, int) else 0
        for x in args
    ]
    counts = [abs(x) if isinstance(x, int) else 0 for x in args]
    if isinstance(sign, ast.Mult) and _any_list(args):
        return max(lengths) * max(counts)
    if isinstance(sign, ast.Pow):
        return lengths[0] * counts[1]
    return sum(lengths) + counts[-1] * isinstance(sign, ast.LShift)
