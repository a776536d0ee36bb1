"""How a row of the table is declared, and what its function is given."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch.fx import Node

from fusec.ir.build_values import Value
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand
from fusec.symbolic import Expr
from fusec.torch.nodes import (
    DTYPES,
    SYMBOLIC,
    arguments_of,
    packet_of,
    reads_first_argument,
    tensors_of,
    value_of,
)
from fusec.torch.sizes import Sizes

Row = Callable[..., Any]
"""Takes a `Context` and the op's arguments in the schema's order; gives its result or results.

The reader then casts each to the type that PyTorch says it has.
"""

ROWS: dict[Any, Row] = {}
_Row = TypeVar("_Row", bound=Row)


def row(*ops: Any) -> Callable[[_Row], _Row]:
    """Each of `ops` is one overload, an op with all its overloads, or an overload's name."""

    def register(function: _Row) -> _Row:
        ROWS.update(dict.fromkeys(ops, function))
        return function

    return register


def row_of(node: Node) -> Row | None:
    return ROWS.get(node.target) or ROWS.get(packet_of(node)) or ROWS.get(str(node.target))


def wrapped(number: int, dtype: DType) -> int:
    """A Python integer as PyTorch takes it beside a tensor of that type."""
    low = -(1 << dtype.bits - 1) * dtype.is_signed
    return (number - low) % (1 << dtype.bits) + low


class Context:
    """The fusion so far, and the node that is being read."""

    node: Node

    def __init__(self, read: Callable[[Node], None]) -> None:
        self._read = read
        self.builder = Builder()
        self.sizes = Sizes(self.builder)
        self.values: dict[Node, Any] = {}  # an operand, or a sequence of them
        self.numbers: dict[str, int] = {}  # scalar inputs that are always given these values
        self.put_off: set[Node] = set()  # nodes that are read only if their values are asked for

    def arguments(self, node: Node, skipped: int = 0) -> list[Any]:
        """With operands in place of nodes, and None for the first `skipped`."""
        skipped = max(skipped, not reads_first_argument(node))
        return [None] * skipped + list(torch.fx.map_arg(arguments_of(node)[skipped:], self.value))

    def value(self, node: Node) -> Any:
        if node in self.put_off and node not in self.values:
            asking = self.node
            self._read(node)
            self.node = asking
        if node in self.values or not isinstance(value := value_of(node), (int, *SYMBOLIC)):
            return self.values[node]
        size = self.sizes.of(value)
        return size if size.constant is None else size.constant

    def shape_of(self, node: Node) -> list[Expr]:
        return [self.sizes.of(size) for size in tensors_of(node)[0].shape]

    def number(self, value: int) -> str:
        """An integer as an input, so that fusions which differ only in it are compiled once."""
        name = self.builder.scalar_input(f"number{len(self.numbers)}", DType.INT64)
        self.numbers[name] = value
        return name

    @property
    def dtype(self) -> DType:
        """Of the first result."""
        return DTYPES[tensors_of(self.node)[0].dtype]

    @property
    def shape(self) -> list[Expr]:
        """Of the first result."""
        return self.shape_of(self.node)

    def rank(self, x: Operand) -> int:
        return len(self.builder.axes(x))

    def apply(self, function: str, *operands: Value) -> Operand:
        return self.builder.elementwise(function, *operands)

    def along(self, vector: Value, axis: int, rank: int) -> str:
        """A 1-d tensor, as that axis of `rank`."""
        return self.builder.broadcast(vector, [at != axis for at in range(rank)])

    def broadcastable(self, x: Any, shape: Sequence[Expr]) -> Any:
        """`x`, with a constant 1 for each symbolic size that PyTorch has found to broadcast."""
        own, hint = self.builder.shape(x), self.sizes.hint
        flags = [
            size.constant is None and hint(size) == 1 and (met == 1 or hint(met) != 1)
            for size, met in zip(own, shape[len(shape) - len(own) :], strict=True)
        ]
        if not any(flags):
            return x
        units = [at for at, flag in enumerate(flags) if flag]
        return self.builder.broadcast(self.builder.squeeze(x, units), flags)

    def expand(self, x: Any, shape: Sequence[Expr]) -> str:
        if self.builder.fusion.is_tensor(x) and self.builder.shape(x) == list(shape):
            return str(x)
        return self.builder.expand(self.broadcastable(x, shape), shape)
