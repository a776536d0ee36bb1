"""Which nodes go into fusions, and why each of the others is left to PyTorch."""

from typing import NamedTuple

import torch
from torch.fx import Node

from fusec.torch.nodes import (
    DTYPES,
    PUTS,
    aliased_by,
    arguments_of,
    aten,
    gaps_of,
    hint,
    is_item,
    is_view,
    operands_of,
    packet_of,
    tensors_of,
    value_of,
    written_by,
)
from fusec.torch.sizes import Origins, symbols_of
from fusec.torch.table import row_of
from fusec.torch.table.reductions import PRODUCTS

_LIBRARY_WORDS = ("mm", "addmv", "convolution", "attention")
_FEW_ROWS = 4


class Left(NamedTuple):
    """Why PyTorch runs a node."""

    reason: str
    is_expected: bool = False  # a strict compilation allows it

    @staticmethod
    def of(node: Node, obstacle: str) -> "Left":
        return Left("it is a view", True) if is_view(node) else Left(obstacle)


class Support(NamedTuple):
    device: torch.device  # of the tensors that fusions compute
    origins: Origins
    all_products: bool = False

    def why_left(self, node: Node) -> Left | None:
        """None if, as far as its kind and types tell, a fusion can compute it."""
        results = tensors_of(node)
        operands = [each for operand in operands_of(node) for each in tensors_of(operand)]
        if node.op != "call_function" or self._is_for_the_host(node, results, operands):
            return Left("", True)
        if packet_of(node) in (aten._assert_async, aten._assert_tensor_metadata):
            return Left("it is an assertion", True)
        if results and all(0 in _constants(each.shape) for each in results):
            return Left("its result is empty", True)
        if (node.target in PRODUCTS and not self._is_thin(node)) or _belongs_to_a_library(node):
            return Left("it is a library's work", True)
        reason = self._obstacle(node, results, operands)
        return None if reason is None else Left.of(node, reason)

    def _is_for_the_host(
        self, node: Node, results: list[torch.Tensor], operands: list[torch.Tensor]
    ) -> bool:
        """Arithmetic on sizes and on Python's numbers, which are traced as 0-d CPU tensors."""
        if not results and not isinstance(node.target, torch._ops.OperatorBase):
            return True
        if not results and node.target.__name__.startswith(("sym_", "_assert_scalar")):
            return True
        if results and self.device.type == "cpu":
            return False
        return all(map(is_host_scalar, (*results, *operands))) and bool(results or operands)

    def _is_thin(self, node: Node) -> bool:
        """Whether a product is bound by memory at every size, and gains by being fused."""
        a, b = node.args[-2:]
        (rows, depth), columns = value_of(a).shape[-2:], value_of(b).shape[-1]

        def is_few(size: int | torch.SymInt, large: Node) -> bool:
            # cuBLAS reads a matrix that is in memory anyway at full speed, for any few rows.
            source = aliased_by(large)
            is_computed = source.target not in PRODUCTS and row_of(source) is not None
            return isinstance(size, int) and size <= (_FEW_ROWS if is_computed else 1)

        is_shallow = isinstance(depth, int) and depth <= _FEW_ROWS
        return self.all_products or is_shallow or is_few(rows, b) or is_few(columns, a)

    def _obstacle(
        self, node: Node, results: list[torch.Tensor], operands: list[torch.Tensor]
    ) -> str | None:
        if row_of(node) is None or not results:
            return "fusec lacks this op"
        if any(value_of(each) is None for each in node.all_input_nodes):
            return "PyTorch does not say what its operand is"
        for each in (*results, *operands):
            if each.dtype not in DTYPES:
                return f"fusec lacks the type {each.dtype}"
            if each.layout != torch.strided or each.is_nested or each.is_neg():
                return "it has a sparse, nested or negated tensor"
        places = {
            each.device for each in (*results, *(x for x in operands if not is_host_scalar(x)))
        }
        if places != {self.device}:
            return f"it has a tensor that is not on {self.device}"
        origins = self.origins.nodes(symbols_of(node))
        if origins is None or node in origins:
            return "its shape depends on data"
        if node.target is aten.copy_.default and aliased_by(node.args[0]) is not node.args[0]:
            return "it writes through a view"
        if not is_view(node) and _exposes_gaps(node):
            return "the gaps in its result can be seen"
        if torch.are_deterministic_algorithms_enabled() and _scatters(node):
            return "deterministic algorithms were asked for"
        return None


def is_host_scalar(tensor: torch.Tensor) -> bool:
    return bool(tensor.ndim == 0 and tensor.device.type == "cpu")


def _constants(sizes: tuple[int | torch.SymInt, ...]) -> list[int]:
    """Comparing a symbolic size would add a guard."""
    return [size for size in sizes if isinstance(size, int)]


def _belongs_to_a_library(node: Node) -> bool:
    is_pytorchs = getattr(node.target, "namespace", "") in ("aten", "higher_order")
    words = packet_of(node).__name__.split("_") if is_pytorchs else []
    return node.target not in PRODUCTS and any(word.endswith(_LIBRARY_WORDS) for word in words)


def _exposes_gaps(node: Node) -> bool:
    """A fusion's results are dense, whereas `empty_strided`, for one, need not be."""
    has_gaps = any(gaps_of(x) or hint(x.storage_offset()) for x in tensors_of(node))
    pending = [node] if has_gaps and not written_by(node) else []
    while pending:
        for user in pending.pop().users:
            if user.op == "output" or "as_strided" in str(user.target):
                return True
            pending += [user] * (is_view(user) or is_item(user))
    return False


def _scatters(node: Node) -> bool:
    """Whether its result depends on the order of writes, if indices repeat."""
    if packet_of(node) is aten.scatter:
        return isinstance(arguments_of(node)[3], Node)
    return node.target in PUTS or packet_of(node) in (aten.scatter_add, aten.scatter_reduce)


def nodes_left(graph: torch.fx.Graph, support: Support) -> dict[Node, Left]:
    left: dict[Node, Left] = {}
    for node in graph.nodes:
        if is_item(node):
            if node.args[0] in left:
                left[node] = Left("", True)
        elif reason := support.why_left(node):
            left[node] = reason
    return left
