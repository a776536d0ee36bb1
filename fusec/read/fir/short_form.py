"""Reading the short form: each expression becomes calls on a builder."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fusec.errors import Refusal
from fusec.ir.builder import Builder, Range
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant, Operand
from fusec.read.parser import MAX_STATEMENTS
from fusec.read.syntax import (
    NAMED_CONSTANTS,
    OPERATORS,
    Document,
    Node,
    dtype_named,
    fold,
    number,
    shorten,
    suggestion,
)
from fusec.symbolic import Expr, symbol

_REDUCTION = "x, *, axis?, keepdims?"
SIGNATURES = {
    **dict.fromkeys(("sum", "prod", "max", "min", "mean", "any", "all"), _REDUCTION),
    **dict.fromkeys(("argmax", "argmin"), _REDUCTION),
    "var": _REDUCTION + ", correction?",
    **dict.fromkeys(("cumsum", "cumprod"), "x, *, axis"),
    **dict.fromkeys(("cast", "bit_cast"), "x, dtype"),
    "set": "x",
    **dict.fromkeys(("reshape", "expand"), "x, shape"),
    "permute": "x, order",
    "squeeze": "x, *, axis?",
    "pad": "x, widths, value?",
    "cat": "parts, *, axis?",
    "iota": "size, start?, step?, dtype?",
    "eye": "size, dtype?",
    "full": "shape, value, dtype?",
    **dict.fromkeys(("rand", "randn"), "shape, seed, offset?, dtype?"),
    **dict.fromkeys(("index_select", "gather"), "x, index, *, axis"),
    "scatter": "x, index, src, *, axis, accumulate?, mask?",
}
"""The builder's methods that the short form offers; `?` marks what may be left out."""

_ALIASES = {"maximum": "max", "minimum": "min"}
_ELSEWHERE = {
    "concatenate": "cat([a, b], axis=0)",
    "transpose": "permute(x, [1, 0])",
    "take": "index_select(x, index, axis=0)",
    "arange": "iota(N)",
    "round": "nearbyint(x)",
    "clip": "clamp(x, low, high)",
    "astype": "cast(x, TYPE)",
    "broadcast": "x[:, None]",
    "view": "reshape(x, SHAPE)",
    "unsqueeze": "x[:, None]",
    "stack": "cat([a[None], b[None]], axis=0)",
    "flip": "x[::-1]",
    "zeros": "full(SHAPE, 0, TYPE)",
    "ones": "full(SHAPE, 1, TYPE)",
    "square": "x * x",
    "std": "sqrt(var(x, axis=A))",
    "sign": "cast(x > 0, int) - (x < 0)",
    "gelu": "0.5 * x * (1 + erf(x / sqrt(2.0)))",
    "softmax": "e = exp(x - max(x, axis=1, keepdims=true)); y = e / sum(e, axis=1, keepdims=true);",
}
_RESERVED = (*NAMED_CONSTANTS, "None")


class _Keyword(NamedTuple):
    name: str
    value: Any


class _Output(NamedTuple):
    declaration: Node
    dtype: DType | None
    order: list[int] | None
    inplace: str | None


def _operand(value: Any) -> Operand:
    if isinstance(value, str | Constant | Expr):
        return value
    raise Refusal(f"expected a tensor or a scalar, found {_noun(value)}")


def _noun(value: Any) -> str:
    if isinstance(value, DType):
        return f"the type {value}"
    if isinstance(value, Constant | str | Expr):
        return str(getattr(value, "value", value))
    return "a list" if isinstance(value, list) else "None" if value is None else "other syntax"


def _list(value: Any, convert: Callable[[Any], Any], role: str) -> list[Any]:
    if not isinstance(value, list):
        raise Refusal(f"{role} must be a list in square brackets, not {_noun(value)}")
    return [convert(each) for each in value]


def _integer(value: Any) -> int:
    if isinstance(value, Constant) and value.dtype.is_integer:
        return int(value.value)
    raise Refusal(f"an axis must be a constant integer, not {_noun(value)}")


def _argument(function: str, parameter: str, value: Any) -> Any:
    role = f"the {parameter} of {function}"
    if parameter == "shape" and not isinstance(value, list):
        return [_operand(value)]
    if parameter == "mask" and value is None:
        return None
    if parameter in ("shape", "parts"):
        return _list(value, _operand, role)
    if parameter == "widths":
        return _list(value, lambda pair: _list(pair, _operand, "each axis's widths"), role)
    several = parameter == "axis" and "axis?" in SIGNATURES[function] and function != "cat"
    if several and (isinstance(value, list) or value is None):
        return value and _list(value, _integer, role)
    if parameter in ("axis", "order"):
        return _integer(value) if parameter == "axis" else _list(value, _integer, role)
    if parameter in ("keepdims", "accumulate"):
        if not isinstance(value, Constant) or value.dtype is not DType.BOOL:
            raise Refusal(f"{parameter} must be true or false, not {_noun(value)}")
        return value.value
    if parameter == "dtype":
        return value if isinstance(value, DType) else dtype_named(_noun(value))
    return _operand(value)


class ShortReader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.builder = Builder()
        self.values: dict[str, Operand] = {}
        self.outputs: dict[str, _Output] = {}
        self.most_ops = 0
        self.declaring = True  # while so, a new name is a new size

    def read(self) -> Fusion:
        document, builder = self.document, self.builder
        inputs = document.inputs
        # A tensor's size may be a scalar that is declared after it.
        for declaration in sorted(inputs, key=lambda each: self._shape_of(each) is not None):
            self._at(declaration, self._input)
        builder.fusion.inputs = [declaration.args[0].text for declaration in inputs]
        self.declaring = False
        if not document.outputs or not document.outputs.args:
            where = document.outputs.location if document.outputs else document.location
            raise Refusal("the fusion has no outputs: list them under `Outputs:`", where)
        for declaration in document.outputs.args:
            self._at(declaration, self._declare_output)
        for line in document.lines:
            self._at(line, self._statement)
        for output in self.outputs.values():
            self._at(output.declaration, self._check_output)
        builder.fusion.outputs = [each.args[0].text for each in document.outputs.args]
        return builder.finish()

    def _at(self, node: Node, action: Callable[[Node], None]) -> None:
        self.builder.location = node.location
        try:
            action(node)
        except Refusal as refusal:
            raise refusal.at(node.location) from None

    def _shape_of(self, declaration: Node) -> Node | None:
        kind = declaration.first("type")
        return kind and kind.first("list")

    def _new_name(self, name: str) -> str:
        if name in self.values:
            what = "a size" if name not in self.builder.fusion.tensors else "defined"
            raise Refusal(f"{name} is already {what}; a name is assigned once")
        if name in _RESERVED or not name.isidentifier():
            raise Refusal(f"{name} cannot be used as a name")
        self.builder.begin(name)
        return name

    def _attributes(self, declaration: Node, *legal: str) -> dict[str, Node]:
        found: dict[str, Node] = {}
        for each in declaration.all("attribute"):
            if each.text not in legal:
                choices = " and ".join(f"{name}(...)" for name in legal) or "nothing"
                raise each.refusal(f"{each.text} is not allowed here; this takes {choices}")
            if found.setdefault(each.text, each) is not each:
                raise each.refusal(f"{each.text} is given twice")
        return found

    def _axes(self, attribute: Node | None) -> list[int] | None:
        return [_integer(self._evaluate(arg)) for arg in attribute.args] if attribute else None

    def _input(self, declaration: Node) -> None:
        name = self._new_name(declaration.args[0].text)
        kind, shape = declaration.first("type"), self._shape_of(declaration)
        if kind is None:
            raise Refusal(f"{name} needs a type, such as `{name}: float[M, N]` or `{name}: double`")
        dtype = dtype_named(kind.text, kind.location)
        self.values[name] = name
        if shape is None:
            self._attributes(declaration)
            self.builder.scalar_input(name, dtype)
            return
        attributes = self._attributes(declaration, "order", "strided", "expanded")
        sizes = [self.builder.size(each) for each in _list(self._evaluate(shape), _operand, "")]
        strided = self._axes(attributes.get("strided"))
        strided = list(range(len(sizes))) if strided == [] else strided or []
        order, expanded = (self._axes(attributes.get(word)) for word in ("order", "expanded"))
        self.builder.input(name, dtype, sizes, order, strided, expanded or ())

    def _declare_output(self, declaration: Node) -> None:
        name, kind = declaration.args[0].text, declaration.first("type")
        attributes = self._attributes(declaration, "order", "inplace")
        target = attributes.get("inplace")
        if target and [arg.kind for arg in target.args] != ["name"]:
            raise target.refusal("inplace takes the name of one input")
        dtype = dtype_named(kind.text, kind.location) if kind else None
        order = self._axes(attributes.get("order"))
        output = _Output(declaration, dtype, order, target.args[0].text if target else None)
        if self.outputs.setdefault(name, output)[1:] != output[1:]:
            raise Refusal(f"the output {name} is listed twice, in two different ways")

    def _check_output(self, declaration: Node) -> None:
        name, fusion = declaration.args[0].text, self.builder.fusion
        if name not in fusion.tensors and name in self.values:
            raise Refusal(f"{name} is a size; assign `y = {name};` and list y instead")
        if name not in fusion.tensors:
            raise Refusal(f"the output {name} is never assigned{suggestion(name, self.values)}")
        if name in fusion.inputs:
            plain = self.outputs[name][1:] in ((None, None, None), (fusion[name].dtype, None, None))
            if fusion[name].is_scalar or not plain:
                raise Refusal(f"{name} is an input; assign `y = {name};` and list y instead")
        if shape := self._shape_of(declaration):
            wanted = [self.builder.size(_operand(each)) for each in self._evaluate(shape)]
            reason = f"{name} is declared as {wanted} and has the shape {list(fusion[name].shape)}"
            if len(wanted) != len(fusion[name].shape):
                raise Refusal(reason)
            for left, right in zip(fusion[name].shape, wanted, strict=True):
                self.builder.require(left, "==", right, reason)

    def _statement(self, line: Node) -> None:
        if line.kind != "assignment" or line.first("type"):
            raise Refusal("a statement of the short form is `name = expression;`")
        name = self._new_name(line.args[0].text)
        value = _operand(self._evaluate(line.args[-1]))
        if output := self.outputs.get(name):
            self.builder.location = line.location
            self.values[name] = self.builder.output(name, value, *output[1:])
        else:
            self.values[name] = self.builder.name(value, name)

    def _evaluate(self, node: Node) -> Any:
        self.most_ops = len(self.builder.fusion.tensors) + MAX_STATEMENTS
        return fold(node, self._value, leaves=("tensor", "axis"))

    def _value(self, node: Node, args: list[Any]) -> Any:
        builder = self.builder
        builder.location = node.location
        if len(builder.fusion.tensors) + len(args) > self.most_ops:
            raise Refusal(f"this statement holds more ops than the limit of {MAX_STATEMENTS:,}")
        match node.kind:
            case "name":
                return self._named(node.text)
            case "number":
                return number(node.text)
            case "list":
                return args
            case "keyword":
                return _Keyword(node.text, args[0])
            case "range":
                return Range(*(None if arg is None else _operand(arg) for arg in args))
            case "unary" if node.text == "+":
                return _operand(args[0])
            case "binary" if node.text == "@":
                return builder.matmul(*map(_operand, args))
            case "unary" | "binary":
                return builder.elementwise(OPERATORS[node.text, len(args)], *map(_operand, args))
            case "subscript":
                x, *items = args
                kept = [
                    i if isinstance(i, Range) or i in (None, ...) else _operand(i) for i in items
                ]
                return builder.subscript(_operand(x), kept)
            case "call":
                return self._call(node, args)
            case "cast":
                raise Refusal("a cast is written cast(x, TYPE)")
            case "string":
                raise Refusal("there are no strings: write a type or a name without quotes")
            case "field":
                raise Refusal("values have no attributes: write reshape(x, ...), permute(x, ...)")
        raise Refusal("this belongs to the full form, and a file is written in one form only")

    def _named(self, name: str) -> Any:
        if name in self.values:
            if self.values[name] == name and name not in self.builder.fusion.tensors:
                raise Refusal(f"{name} cannot be both a tensor and its size")
            return self.values[name]
        words = {"None": None, "...": ..., **NAMED_CONSTANTS}
        if name in words:
            return words[name]
        if self.declaring and name.isidentifier():
            return self.values.setdefault(name, symbol(name))
        if name in DTYPE_NAMES:
            return DTYPE_NAMES[name]
        if "." in name:
            raise Refusal(f"{name} is not defined, and values have no attributes or methods")
        known = self.values if self.document.inputs else None
        hint = suggestion(name, [*known, *DTYPE_NAMES]) if known else "; `Inputs:` lists nothing"
        if name in ("fp8", "fp16", "bf16", "fp32", "fp64", "f16", "f32", "f64"):
            dtype_named(name)  # which lists the types
        if any(line.args and line.args[0].text == name for line in self.document.lines):
            hint = " yet: a statement may use only what is assigned above it"
        raise Refusal(f"{shorten(name)} is not defined{hint}")

    def _call(self, node: Node, args: list[Any]) -> Operand:
        name = node.text
        if SIGNATURES.get(name, "").rstrip("?").endswith("dtype"):  # `half` may also be a value
            for position, arg in enumerate(node.args):
                if position == SIGNATURES[name].count(",") and arg.kind == "name":
                    args[position] = DTYPE_NAMES.get(arg.text, args[position])
        keywords = [arg for arg in args if isinstance(arg, _Keyword)]
        given = args[: len(args) - len(keywords)]
        if any(isinstance(arg, _Keyword) for arg in given):
            raise Refusal(f"the keyword arguments of {name} must come last")
        pairwise = name in ("max", "min") and len(given) == 2 and not keywords
        if name in SIGNATURES and not pairwise:
            result: Operand = getattr(self.builder, name)(**self._bind(name, given, keywords))
            return result
        if _ALIASES.get(name, name) in FUNCTIONS:
            if keywords:
                raise Refusal(f"{name} is elementwise, and takes no `{keywords[0].name}=`")
            return self.builder.elementwise(_ALIASES.get(name, name), *map(_operand, given))
        if name in DTYPE_NAMES:
            raise Refusal(f"a cast is written cast(x, {name})")
        known = [*SIGNATURES, *_ALIASES, *FUNCTIONS]
        hint = f"; write {_ELSEWHERE[name]}" if name in _ELSEWHERE else suggestion(name, known)
        raise Refusal(f"unknown op {name}{hint or '; the ops are ' + ', '.join(sorted({*known}))}")

    def _bind(self, function: str, given: list[Any], keywords: list[_Keyword]) -> dict[str, Any]:
        parameters = SIGNATURES[function].split(", ")
        names = [each.rstrip("?") for each in parameters]
        positional = names.index("*") if "*" in names else len(names)
        spelled = [*names[:positional], *(f"{name}=..." for name in names[positional + 1 :])]
        usage = f"write {function}({', '.join(spelled)})"
        if len(given) > positional:
            raise Refusal(f"{function} takes {positional} argument(s) without a keyword: {usage}")
        bound = dict(zip(names, given, strict=False))
        for name, value in keywords:
            if name not in names or name in bound:
                raise Refusal(f"{function} takes no {'second ' * (name in bound)}{name}: {usage}")
            bound[name] = value
        for parameter in parameters:
            if parameter.isidentifier() and parameter not in bound:
                raise Refusal(f"{function} needs its {parameter}: {usage}")
        return {name: _argument(function, name, value) for name, value in bound.items()}
