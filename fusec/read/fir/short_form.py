"""Reading the short form: its declarations, and which values get the names that it assigns."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from fusec.errors import Refusal
from fusec.ir.describe import is_temporary
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant
from fusec.read.fir.functions import check_name
from fusec.read.fir.statements import Interpreter, targets
from fusec.read.syntax import Document, Node, dtype_named, shorten, suggestion
from fusec.symbolic import Expr, symbol

_ATTRIBUTES = {"T": "permute({}, [1, 0])", "shape": "shape({})", "dtype": "dtype({})"}


class _Output(NamedTuple):
    declaration: Node
    dtype: DType | None
    order: list[int] | None
    inplace: str | None


def _assignments(lines: Sequence[Node]) -> Counter[str]:
    """How often each name is assigned; more than once, if in a loop."""
    counts: Counter[str] = Counter()
    pending = [(line, 1) for line in lines]
    for line, times in pending:
        if line.kind == "loop":
            counts[line.text] += 2
            pending += [(each, 2) for each in line.args[1].args]
        for name in targets(line):
            counts[name.text] += times
    return counts


class ShortReader(Interpreter):
    def __init__(self, document: Document) -> None:
        super().__init__(document.functions)
        self.document = document
        self.outputs: dict[str, _Output] = {}
        self.declaring = True  # while so, a new name is a new size
        self.assignments = _assignments(document.lines)
        self.last_lines: dict[str, Node] = {}  # of the names that are assigned again

    def read(self) -> Fusion:
        document, builder = self.document, self.builder
        inputs = document.inputs
        # A tensor's size may be a scalar that is declared after it.
        for declaration in sorted(inputs, key=lambda each: self._shape_of(each) is not None):
            with self.at(declaration):
                self._input(declaration)
        builder.fusion.inputs = [declaration.args[0].text for declaration in inputs]
        self.declaring = False
        if not document.outputs or not document.outputs.args:
            where = document.outputs.location if document.outputs else document.location
            raise Refusal("the fusion has no outputs: list them under `Outputs:`", where)
        for declaration in document.outputs.args:
            with self.at(declaration):
                self._declare_output(declaration)
        self.run(document.lines)
        self._name_last_values()
        for output in self.outputs.values():
            with self.at(output.declaration):
                self._check_output(output.declaration)
        builder.fusion.outputs = [each.args[0].text for each in document.outputs.args]
        return builder.finish()

    def _shape_of(self, declaration: Node) -> Node | None:
        kind = declaration.first("type")
        return kind and kind.first("list")

    def _sizes(self, shape: Node) -> list[Expr]:
        return [self.builder.size(self.builtins.operand(each)) for each in self.evaluate(shape)]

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
        if attribute is None:
            return None
        return [self.builtins.integer(self.evaluate(arg)) for arg in attribute.args]

    def _input(self, declaration: Node) -> None:
        name = check_name(declaration.args[0].text)
        self._refuse_a_size(name)
        self.builder.begin(name)
        kind, shape = declaration.first("type"), self._shape_of(declaration)
        if kind is None:
            raise Refusal(f"{name} needs a type, such as `{name}: float[M, N]` or `{name}: double`")
        dtype = dtype_named(kind.text, kind.location)
        if shape is None:
            self._attributes(declaration)
            self.declared[name] = self.builder.scalar_input(name, dtype)
            return
        attributes = self._attributes(declaration, "order", "strided", "expanded")
        sizes = self._sizes(shape)
        if any(name in size.names for size in sizes):
            raise Refusal(f"{name} cannot be both a tensor and its size")
        strided = self._axes(attributes.get("strided"))
        strided = list(range(len(sizes))) if strided == [] else strided or []
        order, expanded = (self._axes(attributes.get(word)) for word in ("order", "expanded"))
        self.declared[name] = self.builder.input(name, dtype, sizes, order, strided, expanded or ())

    def _refuse_a_size(self, name: str) -> None:
        if isinstance(self.declared.get(name), Expr):
            raise Refusal(f"{name} is already a size")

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
        if name not in fusion.tensors and name in self.declared:
            raise Refusal(f"{name} is a size; assign `y = {name};` and list y instead")
        if name not in fusion.tensors:
            raise Refusal(f"the output {name} is never assigned{suggestion(name, self.values)}")
        if name in fusion.inputs:
            plain = self.outputs[name][1:] in ((None, None, None), (fusion[name].dtype, None, None))
            if fusion[name].is_scalar or not plain:
                raise Refusal(f"{name} is an input; assign `y = {name};` and list y instead")
        if shape := self._shape_of(declaration):
            wanted = self._sizes(shape)
            reason = f"{name} is declared as {wanted} and has the shape {list(fusion[name].shape)}"
            if len(wanted) != len(fusion[name].shape):
                raise Refusal(reason)
            for left, right in zip(fusion[name].shape, wanted, strict=True):
                self.builder.require(left, "==", right, reason)

    def undefined(self, name: str) -> Any:
        if self.declaring and name.isidentifier() and not self.function:
            return self.declared.setdefault(name, symbol(name))
        if name in DTYPE_NAMES:
            return DTYPE_NAMES[name]
        if "." in name:
            owner, _, attribute = name.rpartition(".")
            hint = (
                f"; write {_ATTRIBUTES[attribute].format(owner)}"
                if attribute in _ATTRIBUTES
                else ""
            )
            raise Refusal(f"{name} is not defined, and values have no attributes or methods{hint}")
        if name in ("fp8", "fp16", "bf16", "fp32", "fp64", "f16", "f32", "f64"):
            dtype_named(name)  # which lists the types
        if name in self.assignments and not self.function:
            hint = "a statement may use only what is assigned above it"
            raise Refusal(f"{shorten(name)} is not defined yet: {hint}")
        if not self.document.inputs:
            raise Refusal(f"{shorten(name)} is not defined; `Inputs:` lists nothing")
        return super().undefined(name)

    def store(self, names: Sequence[str], values: Sequence[Any], line: Node) -> None:
        """A name that is assigned once is its value's name at once; any other, in the end."""
        if self.function:
            super().store(names, values, line)
            return
        # A value that something else holds too must keep the name that it has.
        is_held = len(names) > 1 and (
            any(isinstance(value, list) for value in values) or len(set(values)) < len(values)
        )
        for name, value in zip(names, values, strict=True):
            self._refuse_a_size(name)
            if name in self.declared:
                self._change_input(name, line)
            elif self.assignments[name] > 1:
                self.last_lines[name] = line
            else:
                if is_held:
                    self.builder.begin(name)
                value = self._given_name(name, value)
            self.values[name] = value

    def _change_input(self, name: str, line: Node) -> None:
        advice = f"assign `new = {name};` and list `new inplace({name})` under Outputs"
        if name in self.outputs:
            raise Refusal(f"{name} is an input, so its new value needs another name: {advice}")
        if line.kind == "update" and all(each.inplace != name for each in self.outputs.values()):
            problem = f"this changes what {name} means below, and not the caller's {name}"
            self.builder.fusion.note(f"{problem}; to store it, {advice}", line.location)

    def _given_name(self, name: str, value: Any, is_last: bool = False) -> Any:
        if output := self.outputs.get(name):
            self.note_quotients([value], output.dtype)
            return self.builder.output(name, self.builtins.operand(value), *output[1:], is_last)
        if isinstance(value, str | Constant | Expr):
            return self.builder.name(value, name, is_last)
        return value

    def _name_last_values(self) -> None:
        renamed: dict[str, str] = {}
        for name in sorted(self.last_lines, key=lambda name: name not in self.outputs):
            value = self.values[name]
            if isinstance(value, str):
                value = renamed.get(value, value)
            is_unnamed = isinstance(value, str) and is_temporary(value)
            if is_unnamed or name in self.outputs:
                self.builder.begin(name)
                with self.at(self.last_lines[name]):
                    self.values[name] = self._given_name(name, value, is_unnamed)
                if is_unnamed and value not in self.builder.fusion.tensors:
                    renamed[value] = name
