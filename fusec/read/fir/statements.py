"""Running the short form's statements: each expression becomes calls on a builder, and loops and
functions are expanded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fusec.errors import Location, Refusal
from fusec.ir.build_values import as_operand
from fusec.ir.builder import Builder, Range
from fusec.ir.describe import Expanded
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.ops import Constant, Elementwise
from fusec.read.fir import builtins
from fusec.read.fir.builtins import Builtins, Keyword, bind
from fusec.read.fir.functions import (
    MAX_EXPANDED_WORDS,
    Function,
    Functions,
    check_depth,
    check_name,
    library,
)
from fusec.read.limits import MAX_STATEMENTS
from fusec.read.syntax import (
    NAMED_CONSTANTS,
    OPERATORS,
    Node,
    fold,
    number,
    shorten,
    suggestion,
)

_WORDS = {"None": None, "...": ..., **NAMED_CONSTANTS}


def targets(line: Node) -> list[Node]:
    """The names that a line assigns."""
    if line.kind == "unpacking":
        return list(line.args[0].args)
    return [line.args[0]] if line.kind in ("assignment", "update") else []


def _prefer_types(call: Node, args: list[Any]) -> None:
    """Where a built-in takes a type, `half` is one, even if it is also the name of a value."""
    parameters = builtins.SIGNATURES.get(call.text, "").replace("?", "").split(", ")
    for position, arg in enumerate(call.args):
        if arg.kind == "keyword" and arg.text == "dtype":
            args[position] = Keyword("dtype", _as_type(arg.args[0], args[position].value))
        elif parameters[position : position + 1] == ["dtype"]:
            args[position] = _as_type(arg, args[position])


def _as_type(node: Node, value: Any) -> Any:
    is_shadowed = node.kind == "name" and not isinstance(value, DType)
    return DTYPE_NAMES.get(node.text, value) if is_shadowed else value


class Interpreter:
    def __init__(self, functions: Sequence[Node]) -> None:
        self.builder = Builder()
        self.builtins = Builtins(self.builder)
        self.functions = Functions(functions)
        self.declared: dict[str, Any] = {}  # the inputs and sizes, which functions see too
        self.values: dict[str, Any] = {}  # the names of the fusion, or of the function being read
        self.function: Function | None = None
        self._trace: list[str] = []  # the calls and iterations being expanded, outermost first
        self._library_call: Location | None = None  # where the file called the library
        self._most_ops = 0

    def store(self, names: Sequence[str], values: Sequence[Any], line: Node) -> None:
        self.values.update(zip(names, values, strict=True))

    def undefined(self, name: str) -> Any:
        hint = suggestion(name, [*self.values, *self.declared, *DTYPE_NAMES])
        if self.function:
            hint = hint or ": a function sees its parameters, the inputs and their sizes"
        raise Refusal(f"{shorten(name)} is not defined{hint}")

    def _place(self, node: Node) -> Location:
        where = self._library_call or node.location
        return Expanded.of(where, self._trace) if self._trace else where

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        self.builder.location = self._place(node)
        try:
            yield
        except Refusal as refusal:
            raise refusal.at(node.location) from None

    @contextmanager
    def _expanding(self, step: str) -> Iterator[None]:
        check_depth(len(self._trace) + 1)
        self._trace.append(step)
        try:
            yield
        except Refusal as refusal:
            if refusal.location is None or isinstance(refusal.location, Expanded):
                raise
            where = Expanded.of(self._library_call or refusal.location, self._trace)
            raise Refusal(refusal.message + where.trace, where) from None
        self._trace.pop()

    def run(self, lines: Sequence[Node]) -> None:
        for line in lines:
            with self.at(line):
                self._statement(line)

    def _statement(self, line: Node) -> None:
        self.functions.spend(line, is_expanded=bool(self._trace))
        names = [check_name(each.text) for each in targets(line)]
        if names and not self.function:
            self.builder.begin(names[0])
        match line.kind:
            case "loop":
                self._loop(line)
                return
            case "assignment" if not line.first("type"):
                values = [self.evaluate(line.args[-1])]
            case "unpacking":
                values = self._unpacked(names, self._result(line.args[1:]))
            case "update":
                values = [self._updated(line)]
            case "result":
                raise Refusal(
                    "`return` is the last statement of a function, and stands nowhere else"
                )
            case _:
                raise Refusal("a statement of the short form is `name = expression;`")
        self.builder.location = self._place(line)
        self.store(names, values, line)

    def _result(self, nodes: Sequence[Node]) -> Any:
        values = [self.evaluate(node) for node in nodes]
        return values[0] if len(values) == 1 else values

    def _unpacked(self, names: list[str], values: Any) -> list[Any]:
        if not isinstance(values, list) or len(values) != len(names):
            one = "one; argmax and argsort give what PyTorch's max and sort give second"
            found = self.builtins.noun(values) if isinstance(values, list) else one
            raise Refusal(f"{', '.join(names)} need {len(names)} values, but this gives {found}")
        return values

    def _updated(self, line: Node) -> Any:
        """`x op= v`, `x[...] = v` or `x[...] op= v`."""
        name, *subscript, sign, expression = line.args
        old, value = self.evaluate(name), self.evaluate(expression)
        given = [self.evaluate(item) for item in subscript]
        builder, operator = self.builder, sign.text[:-1]
        builder.location = self._place(line)
        if not subscript:
            return self._noting_quotients(self._operator(operator, [old, value]), [old, value])
        x, items = self.builtins.operand(old), self.builtins.items(given)
        value = self.builtins.operand(value)
        return builder.assign(x, items, value, operator and OPERATORS[operator, 2])

    def _loop(self, line: Node) -> None:
        over, body = line.args
        name = check_name(line.text)
        items = self._range(over) if over.text == "range" and over.kind == "call" else None
        items = self.evaluate(over) if items is None else items
        if not isinstance(items, range | list):
            raise over.refusal(
                f"a loop goes over range(...) or a list, not {self.builtins.noun(items)}"
            )
        count = len(items[: MAX_EXPANDED_WORDS + 1])
        self.functions.reserve(body.args, count, bool(self._library_call), "this loop")
        for position, item in enumerate(items):
            value = as_operand(item) if isinstance(item, int) else item
            self.functions.spend_iteration()
            self.store([name], [value], line)
            shown = value.value if isinstance(value, Constant) else f"item {position}"
            with self._expanding("" if self._library_call else f"with {name} = {shown}"):
                self.run(body.args)

    def _range(self, call: Node) -> range:
        role = "the count of a loop, which is unrolled,"
        ends = [self.builtins.integer(self.evaluate(arg), role) for arg in call.args]
        if not 1 <= len(ends) <= 3 or ends[2:] == [0]:
            raise call.refusal("range takes a count, or a start, a stop and a step other than 0")
        return range(*ends)

    def evaluate(self, node: Node) -> Any:
        outer, self._most_ops = self._most_ops, len(self.builder.fusion.tensors) + MAX_STATEMENTS
        value = fold(node, self._value, leaves=("tensor", "axis"))
        self._most_ops = outer
        return value

    def _value(self, node: Node, args: list[Any]) -> Any:
        self.builder.location = self._place(node)
        if len(self.builder.fusion.tensors) + len(args) > self._most_ops:
            raise Refusal(f"this statement holds more ops than the limit of {MAX_STATEMENTS:,}")
        match node.kind:
            case "name":
                return self._named(node.text)
            case "number":
                return number(node.text)
            case "list":
                return args
            case "keyword":
                return Keyword(node.text, args[0])
            case "range":
                return Range(*(None if x is None else self.builtins.operand(x) for x in args))
            case "unary" | "binary":
                value = self._operator(node.text, args)
                self._note_a_fraction(node, args)
                return self._noting_quotients(value, args)
            case "subscript":
                return self.builtins.subscript(args[0], args[1:])
            case "call":
                return self._call(node, args)
            case "string":
                raise Refusal(
                    "there are no strings: write a type without quotes, and a flag as true"
                )
            case "field":
                raise Refusal("values have no attributes: write reshape(x, ...), permute(x, ...)")
        raise Refusal("this belongs to the full form, and a file is written in one form only")

    def _operator(self, sign: str, args: list[Any]) -> Any:
        if sign == "+" and len(args) == 2 and all(isinstance(arg, list) for arg in args):
            if sum(map(len, args)) > MAX_STATEMENTS:
                raise Refusal(f"this list is longer than the limit of {MAX_STATEMENTS:,}")
            return args[0] + args[1]
        operands = [self.builtins.operand(arg) for arg in args]
        if sign == "@":
            return self.builder.matmul(*operands)
        if (sign, len(args)) == ("+", 1):
            return operands[0]
        return self.builder.elementwise(OPERATORS[sign, len(args)], *operands)

    def _named(self, name: str) -> Any:
        for scope in (self.values, {} if self._library_call else self.declared, _WORDS):
            if name in scope:
                return scope[name]
        return self.undefined(name)

    def _call(self, node: Node, args: list[Any]) -> Any:
        name, in_library = node.text, bool(self._library_call)
        function = self.functions.find(name, in_library)
        if not function:
            _prefer_types(node, args)
        keywords = [arg for arg in args if isinstance(arg, Keyword)]
        given = args[: len(args) - len(keywords)]
        if any(isinstance(arg, Keyword) for arg in given):
            raise Refusal(f"the keyword arguments of {name} must come last")
        if function:
            return self._expand(function, bind(name, function.parameters, given, keywords), node)
        if name not in builtins.NAMES and not in_library:
            raise Refusal(self._unknown(name))
        if name in ("max", "min") and len(args) == 2 and not keywords:
            self._note_an_axis(node, *args)
        if name == "where" and self.function and (chosen := self._chosen(args)):
            return chosen
        value = self.builtins.call(name, given, keywords)
        return value if name in builtins.SIGNATURES else self._noting_quotients(value, given)

    def _chosen(self, args: list[Any]) -> str | None:
        """The side that a `where` takes on a function's flag, so that the other is not computed."""
        flag, *sides = args
        if not isinstance(flag, Constant) or [type(side) for side in sides] != [str, str]:
            return None
        one, other = (self.builder.fusion[side] for side in sides)
        if one.shape != other.shape or not one.dtype is other.dtype is other.dtype.math:
            return None
        return (one if flag.value else other).name if one.is_scalar == other.is_scalar else None

    def _note_an_axis(self, call: Node, x: Any, other: Any) -> None:
        is_literal = call.args[1].kind in ("number", "unary") and isinstance(other, Constant)
        rank = len(self.builder.axes(x)) if isinstance(x, str) else 0
        if is_literal and other.dtype is DType.INT64 and -rank <= other.value < rank:
            name, axis = call.text, other.value
            advice = f"write {name}(x, axis={axis}) to reduce, or {name}imum(x, {axis}) to say so"
            message = f"{name}(x, {axis}) compares each element with {axis}: {advice}"
            self.builder.fusion.note(message, call.location)

    def _note_a_fraction(self, node: Node, args: list[Any]) -> None:
        """Of `1 / N` and `2 / 3`, which in NumPy are not 0."""
        if node.text != "/" or node.args[0].kind != "number":
            return
        top, bottom = args
        if not any(self.builder.fusion.dtype_of(each).is_float for each in args):
            is_less = node.args[1].kind == "number" and 0 < top.value < bottom.value
            if is_less or (top.value == 1 and not isinstance(bottom, Constant)):
                advice = f"write {top.value}.0 for a fraction"
                self.builder.fusion.note(f"`/` truncates on integers: {advice}", node.location)

    def _noting_quotients(self, result: Any, args: list[Any]) -> Any:
        if isinstance(result, str):
            self.note_quotients(args, self.builder.fusion.dtype_of(result))
        return result

    def note_quotients(self, values: list[Any], used_as: DType | None) -> None:
        """Of `iota(N) / N` where a float is wanted."""
        fusion = self.builder.fusion
        for value in values if used_as and used_as.is_float else ():
            op = fusion.definitions.get(value) if isinstance(value, str) else None
            is_quotient = isinstance(op, Elementwise) and op.function == "div"
            if is_quotient and fusion.is_tensor(value) and not fusion[value].dtype.is_float:
                problem = "`/` truncates on integers, and its result is then used as a float"
                advice = "cast an operand for a fraction, or the quotient to say so"
                fusion.note(f"{problem}: {advice}", fusion[value].location)

    def _unknown(self, name: str) -> str:
        if name in DTYPE_NAMES:
            return f"a cast is written cast(x, {name})"
        if name in builtins.ELSEWHERE:
            return f"unknown op {name}; write {builtins.ELSEWHERE[name]}"
        known = sorted({*builtins.NAMES, *library(), *self.functions.own})
        listed = f"; define it as `def {name}(x) {{ ... }}`, or use one of {', '.join(known)}"
        return f"unknown op {name}{suggestion(name, known) or listed}"

    def _expand(self, function: Function, bound: dict[str, Any], call: Node) -> Any:
        self.functions.reserve(function.lines, 1, function.is_library, f"calling {function.name}")
        saved = self.values, self.function, self._library_call, self._most_ops
        made, where = len(self.builder.fusion.tensors), call.location
        step = f"in {function.name}, called at {where.line}:{where.column}"
        if function.is_library:
            step, self._library_call = f"in {function.name}", self._library_call or where
        self.values, self.function = bound, function
        *lines, result = function.lines
        with self._expanding(step):
            for name, default in function.defaults.items():
                if default and bound.get(name) is None:
                    bound[name] = self.evaluate(default)
            self.run(lines)
            with self.at(result):
                self.functions.spend(result, is_expanded=True)
                value = self._result(result.args)
        self.values, self.function, self._library_call, self._most_ops = saved
        self._most_ops += len(self.builder.fusion.tensors) - made  # its statements have their own
        return value
