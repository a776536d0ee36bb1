"""The parts of a dump's statement, as every op reads them."""

from collections.abc import Sequence

from fusec.ir.axes import Axis, Domain
from fusec.ir.ops import Elementwise, Op, Operand, Rearrange
from fusec.ir.tensor import Tensor
from fusec.read.dump.scalars import Scalars
from fusec.read.dump.shapes import ShapeDomains
from fusec.read.dump.statements import Statement
from fusec.read.syntax import Node
from fusec.symbolic import Expr


class OperandReader:
    def __init__(self, scalars: Scalars, domains: ShapeDomains) -> None:
        self.scalars = scalars
        self.domains = domains
        self.builder = scalars.builder
        self.fusion = scalars.builder.fusion

    def _define(self, op: Op, *results: Tensor) -> None:
        for tensor in results:
            self.domains.numbering.note(tensor.root)
            self.fusion.put(self.domains.with_unit_broadcasts(tensor))
        self.fusion.define(op)

    def _operand(self, node: Node) -> Operand:
        operand = self.scalars.operand(node)
        if isinstance(operand, str) and operand not in self.fusion.tensors:
            raise node.refusal(f"{operand} is no input, and no statement above defines it")
        return operand

    def _tensor(self, node: Node) -> tuple[str, Domain]:
        if node.kind != "tensor":
            raise node.refusal("expected a tensor, spelled with its axes")
        name = str(self._operand(node))
        return name, self.fusion[name].axes

    def _items(self, node: Node) -> Sequence[Node]:
        if node.kind != "braces":
            raise node.refusal("expected a list in braces")
        return node.args

    def _sizes(self, node: Node) -> list[Expr]:
        return [self.scalars.size(each) for each in self._items(node)]

    def _dim(self, node: Node, axes: Domain) -> int:
        dim = self.scalars.integer(node)
        if not -len(axes) <= dim < len(axes):
            raise node.refusal(f"there is no axis {dim} in a tensor with {len(axes)} axes")
        return dim % len(axes)

    def _meet(self, operands: Sequence[Operand]) -> list[Axis]:
        return self.domains.meet([str(each) for each in operands if self.fusion.is_tensor(each)])

    def _apply(self, name: str, function: str, operands: Sequence[Operand]) -> None:
        if any(map(self.fusion.is_tensor, operands)):
            result = self.domains.result(name, self._meet(operands))
        else:
            result = self.domains.spelled[name].as_given()
        if function == "set" and result.root != result.logical:
            self._define(Rearrange((name,), tuple(operands), "permute"), result)
        else:
            self._define(Elementwise((name,), tuple(operands), function), result)

    def _flag(self, statement: Statement, word: str) -> bool:
        return word in statement.options and bool(self.scalars.integer(statement.options[word]))
