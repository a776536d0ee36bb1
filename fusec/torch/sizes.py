"""PyTorch's symbolic sizes: as expressions for a fusion, and as Python that computes them."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._sympy.printers import PythonPrinter

from fusec.ir.builder import Builder
from fusec.ir.dtypes import DType
from fusec.symbolic import ZERO, Expr, as_expr, floor_div, maximum, minimum, mod, product, symbol
from fusec.torch.nodes import hint_of_expression, tensors_of, value_of

_DIVISIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), floor_div),
    **dict.fromkeys(("Mod", "PythonMod"), mod),
}
_EXTREMA: dict[str, Callable[[Expr, Expr], Expr]] = {"Max": maximum, "Min": minimum}


class Sizes:
    """The sizes of one fusion. What its algebra cannot say, the host computes and passes in."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._exprs: dict[Any, Expr] = {}
        self.sources: dict[str, Any] = {}  # each name's SymPy expression
        self.hints: dict[str, int] = {}
        self.declaring = True  # a name that no input's shape holds must be a scalar input

    def of(self, size: int | torch.SymInt) -> Expr:
        if isinstance(size, torch.SymInt):
            return self._convert(size.node.expr, size.node.shape_env)
        return as_expr(int(size))

    def hint(self, size: Expr | int) -> int:
        return int(as_expr(size).evaluate(self.hints))

    def _convert(self, given: Any, shape_env: Any) -> Expr:
        if given.is_Integer:
            return as_expr(int(given))
        if given not in self._exprs:
            self._exprs[given] = self._composed(given, shape_env) or self._named(given, shape_env)
        return self._exprs[given]

    def _composed(self, given: Any, shape_env: Any) -> Expr | None:
        kind = type(given).__name__
        is_power = given.is_Pow and given.exp.is_Integer and given.exp > 0
        is_known = given.is_Add or given.is_Mul or is_power or kind in (*_DIVISIONS, *_EXTREMA)
        if not is_known or not all(each.is_integer for each in given.args):
            return None
        if kind in _DIVISIONS and shape_env.bound_sympy(given.args[1]).lower < 1:
            return None
        args = [self._convert(each, shape_env) for each in given.args]
        if kind in _DIVISIONS:
            return _DIVISIONS[kind](*args)
        if kind in _EXTREMA:
            return reduce(_EXTREMA[kind], args)
        if given.is_Add:
            return sum(args, ZERO)
        return product(args[:1] * int(given.exp) if is_power else args)

    def _named(self, given: Any, shape_env: Any) -> Expr:
        name = f"N{len(self.sources)}"
        self.sources[name], self.hints[name] = given, hint_of_expression(given, shape_env)
        if self.declaring and shape_env.bound_sympy(given).lower >= 0:
            return symbol(name)
        return self._builder.size(self._builder.scalar_input(name, DType.INT64))


def symbols_of(node: Node) -> set[Any]:
    """Those in its shapes, and in its operands' shapes and integers."""
    return {
        each
        for owner in (node, *node.all_input_nodes)
        for size, _ in _sizes_in(owner)
        for each in size.node.expr.free_symbols
    }


def _sizes_in(node: Node) -> Iterable[tuple[torch.SymInt, int | None]]:
    """Each with its axis, or None for the node's own value."""
    if isinstance(value := value_of(node), torch.SymInt):
        yield value, None
    for tensor in tensors_of(node):
        yield from ((n, at) for at, n in enumerate(tensor.shape) if isinstance(n, torch.SymInt))


class Origins:
    """Where a graph first has the value of each symbol: in an input, or in an op's result."""

    def __init__(self, graph: Graph) -> None:
        self._origins: dict[Any, tuple[Node, int | None]] = {}
        for node in graph.nodes:
            if not isinstance(value_of(node), list | tuple):
                for size, axis in _sizes_in(node):
                    if size.node.expr.is_Symbol:
                        self._origins.setdefault(size.node.expr, (node, axis))

    def can_compute(self, node: Node) -> bool:
        """Whether it is an integer that follows from other nodes' symbols."""
        if not isinstance(value := value_of(node), torch.SymInt) or node.op == "placeholder":
            return False
        origins = self.nodes(value.node.expr.free_symbols)
        return origins is not None and node not in origins

    def nodes(self, symbols: Iterable[Any]) -> list[Node] | None:
        """None if some symbol has no origin."""
        found = [self._origins[each][0] if each in self._origins else None for each in symbols]
        return None if None in found else found

    def compute(self, expression: Any, graph: Graph, copy_of: Callable[[Node], Node]) -> Any:
        """Add the nodes that compute an expression to `graph`. Returns a node or a number."""
        symbols, values = [*expression.free_symbols], []
        for origin, axis in map(self._origins.__getitem__, symbols):
            node = copy_of(origin)
            values.append(node if axis is None else graph.call_method("size", (node, axis)))
        if expression.is_Symbol:
            return values[0]
        text = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(expression)}"
        function = eval(text, {"math": math, "torch": torch, "__name__": __name__})
        function.__name__ = "size"  # FX takes no lambda
        return graph.call_function(function, tuple(values)) if values else function()
