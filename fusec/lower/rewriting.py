"""Rewrites of finished kernel IR."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from fusec.ir.dtypes import DType
from fusec.lower.kernel_ir import Buffer, IndexValue, LetIndex, Variable
from fusec.symbolic import Expr, substitute, symbol

_Node = TypeVar("_Node")


def rewritten(node: _Node, change: Callable[[Any], Any]) -> _Node:
    """`change` sees each statement, value, buffer and index once its parts are rewritten."""

    def visit(part: Any) -> Any:
        kind = type(part)
        if kind is Expr or kind is Buffer:
            return change(part._replace(size=change(part.size)) if kind is Buffer else part)
        if kind is list or kind is tuple:
            return kind(map(visit, part))
        return change(kind(*map(visit, part))) if isinstance(part, tuple) else part

    result: _Node = visit(node)
    return result


def substituted(node: _Node, indices: Mapping[str, Expr], names: Mapping[str, str] = {}) -> _Node:
    """With other indices in place of some symbols, and other names for variables and buffers."""

    @cache
    def index(expr: Expr) -> Expr:
        return expr if expr.names.isdisjoint(indices) else substitute(expr, indices)

    def change(part: Any) -> Any:
        if isinstance(part, Expr):
            return index(part)
        if isinstance(part, Buffer | Variable | LetIndex) and part.name in names:
            return part._replace(name=names[part.name])
        return part

    return rewritten(node, change)


def named_index(name: str, value: Expr, extent: Expr) -> tuple[LetIndex, Expr]:
    """A name for an index that lies below `extent`, so that its uses keep that range."""
    return LetIndex(name, IndexValue(value, DType.INT64), extent), symbol(name, limit=extent)
