"""What the nodes of a functional ATen graph say about themselves, through their fake tensors."""

import operator
from collections.abc import Iterator
from math import prod
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Node

from fusec.ir.dtypes import DType

aten, prims = torch.ops.aten, torch.ops.prims

DTYPES = {
    getattr(torch, each.numpy): each for each in DType if each is not DType.INDEX and each.bits >= 8
}
PUTS = aten.index_put.default, aten._unsafe_index_put.default
SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool

_USUAL_SIZE = 64  # for a size that depends on data
_FIRST_GIVES_ONLY_A_SHAPE = {
    aten.copy,
    aten.bernoulli.p,
    aten.empty_like,
    aten.full_like,
    aten.new_empty_strided,
    aten.normal_functional,
    aten.rand_like,
    aten.randn_like,
    aten.uniform,
}


def value_of(node: Node) -> Any:
    """A fake tensor, a symbolic number, or a sequence of those."""
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    value = value_of(node)
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if isinstance(each, torch.Tensor)]


def packet_of(node: Node) -> Any:
    """The op, whatever its overload."""
    return getattr(node.target, "overloadpacket", node.target)


def arguments_of(node: Node) -> list[Any]:
    """All of an op's arguments in its schema's order, with their defaults."""
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def reads_first_argument(node: Node) -> bool:
    return _FIRST_GIVES_ONLY_A_SHAPE.isdisjoint((node.target, packet_of(node)))


def operands_of(node: Node) -> list[Node]:
    """The nodes whose values it reads. Integers are left out: they are expressions of sizes."""
    found: list[Node] = []
    arguments = node.args[not reads_first_argument(node) :], node.kwargs, node.meta.get("seed")
    torch.fx.map_arg(arguments, found.append)
    return [n for n in dict.fromkeys(found) if not isinstance(value_of(n), int | torch.SymInt)]


def add_node(op: Any, *arguments: Any, **options: Any) -> Node:
    """At the graph's insertion point, with its fake result. The first node given is a tensor."""
    nodes: list[Node] = []
    torch.fx.map_arg(arguments, nodes.append)
    node = nodes[0].graph.call_function(op, arguments, options)
    with value_of(nodes[0]).fake_mode, enable_python_dispatcher():
        node.meta["val"] = op(*torch.fx.map_arg(arguments, value_of), **options)
    return node


def selected(node: Node) -> tuple[int, int] | None:
    """The axis and the position of a `select` or a `select_scatter`, if they are constants."""
    if node.target not in (aten.select.int, aten.select_scatter.default):
        return None
    *_, axis, at = arguments_of(node)
    shape = value_of(node.args[0]).shape
    is_fixed = isinstance(at, int) and isinstance(shape[axis], int)
    return (axis % len(shape), at % shape[axis]) if is_fixed else None


def fills_up_to(node: Node, axis: int) -> Iterator[tuple[int, Node]]:
    """The assignments `y[:, t] = ...` along an axis that end in `node`, the last first, with t."""
    while node.target is aten.select_scatter.default and (place := selected(node)):
        if place[0] != axis or node.args[1].target is not aten.copy.default:
            return
        yield place[1], node
        node = node.args[0]


def is_item(node: Node) -> bool:
    """Whether it picks one result of an op that has several."""
    return node.target is operator.getitem


def is_view(node: Node) -> bool:
    if is_item(node):
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False))


def aliased_by(node: Node) -> Node:
    """The node whose memory this one has."""
    while is_view(node):
        node = node.args[0]
    return node


def readers_of(node: Node) -> Iterator[Node]:
    """What uses its memory, directly or through views."""
    for user in node.users:
        yield from readers_of(user) if is_view(user) and user.args[0] is node else [user]


def written_by(node: Node) -> list[Node]:
    """The arguments that it changes in place."""
    schema = getattr(node.target, "_schema", None)
    found: list[Node] = []
    if schema and schema.is_mutable:
        for declared, given in zip(schema.arguments, arguments_of(node), strict=True):
            if declared.alias_info and declared.alias_info.is_write:
                torch.fx.map_arg(given, found.append)
    return found


def hint(size: Any) -> int:
    """Its value in the call that was traced. Asking adds no guard."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    return hint_of_expression(size.node.expr, size.node.shape_env)


def hint_of_expression(expression: Any, shape_env: Any) -> int:
    known = shape_env.backed_var_to_val
    return int(expression.xreplace({s: known.get(s, _USUAL_SIZE) for s in expression.free_symbols}))


def shape_and_strides(tensor: torch.Tensor) -> tuple[list[int], list[int]]:
    return [*map(hint, tensor.shape)], [*map(hint, tensor.stride())]


def bytes_of(node: Node) -> int:
    return sum(prod(map(hint, each.shape)) * each.itemsize for each in tensors_of(node))


def memory_order(tensor: torch.Tensor) -> list[int]:
    """Its axes, outermost first. Those that are expanded take no room, and go outside."""
    shape, strides = shape_and_strides(tensor)
    return sorted(range(len(shape)), key=lambda at: (strides[at] > 0, -strides[at], shape[at] == 1))


def gaps_of(tensor: torch.Tensor) -> list[int]:
    """The axes whose strides do not follow from those inside them. Expanded ones are among them."""
    shape, strides = shape_and_strides(tensor)
    found, dense = [], 1
    for at in reversed(memory_order(tensor)):
        if shape[at] > 1 and 0 not in shape:
            found += [at] * (strides[at] != dense)
            dense = strides[at] * shape[at]
    return found


def dense_strides(shape: tuple[int, ...], order: list[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for at in reversed(order):
        strides[at] = step
        step *= max(shape[at], 1)
    return tuple(strides)
