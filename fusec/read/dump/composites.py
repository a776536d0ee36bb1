"""The ops of a dump that the builder makes of several of fusec's."""

from collections.abc import Sequence

from fusec.errors import Refusal
from fusec.ir.ops import Elementwise, Operand
from fusec.read.dump.domains import like
from fusec.read.dump.operands import OperandReader
from fusec.read.dump.scalars import bit_ceil
from fusec.read.dump.statements import Statement


class CompositeReader(OperandReader):
    def _compose(self, name: str, value: Operand) -> None:
        """Define `name` as what the builder has made of several ops."""
        result = self.domains.composed(name, [like(axis) for axis in self.builder.axes(value)])
        function = "set" if self.fusion.dtype_of(value) is result.dtype else "cast"
        self._define(Elementwise((name,), (value,), function), result)

    def _bit_ceil(self, statement: Statement, name: str) -> None:
        self._compose(name, bit_ceil(self.builder, self._tensor(statement.arguments(1)[0])[0]))

    def _index_put(self, statement: Statement, name: str) -> None:
        (x, base), (index, own), (value, given) = map(self._tensor, statement.arguments(3))
        rank = max(len(given) - len(base) + 1, 0)  # the index may have been broadcast beyond it
        index = self.builder.squeeze(index, range(rank, len(own)))
        self._compose(name, self.builder.assign(x, [index], value, accumulate=True))

    def _product(self, statement: Statement, name: str) -> None:
        has_bias = statement.function == "linear" and len(statement.args) == 3
        a, b, *bias = (self._tensor(arg)[0] for arg in statement.arguments(2 + has_bias))
        if statement.function == "linear":
            self._compose(name, self.builder.linear(a, b, *bias))
        else:
            self._compose(name, self.builder.matmul(a, b))

    def _mma(self, statement: Statement, name: str) -> None:
        """Its operands are already broadcast, and its result shows which axes it reduces."""
        factors = [self._tensor(arg)[0] for arg in statement.arguments(2)]
        result = self.domains.result(name, self._meet(factors), reduces=True)
        if result.root != result.logical:
            raise Refusal("an mma that is part of a larger one is outside this release")
        reduced = [at for at, axis in enumerate(result.root) if axis.is_reduction]
        product = self.builder.elementwise("mul", *factors)
        self._compose(name, self.builder.sum(product, axis=reduced))

    def _order(self, statement: Statement, name: str) -> None:
        """A stable and sorted answer is one of those that nvFuser allows."""
        is_topk = statement.function == "topk"
        operand, *count = statement.arguments(1 + is_topk)
        x, axes = self._tensor(operand)
        axis = self._dim(statement.option("dim"), axes)
        values: Sequence[str]
        if is_topk:
            largest = "largest" not in statement.options or self._flag(statement, "largest")
            values = self.builder.topk(x, self._operand(count[0]), axis=axis, largest=largest)
        else:
            descending = self._flag(statement, "descending")
            values = [self.builder.argsort(x, axis=axis, descending=descending)]
        for result, value in zip(statement.results, values, strict=True):
            self._compose(result, value)
