"""Autograd gives each slice or gather of a tensor a full-size gradient, and adds them all.

Here such a sum is written once: slices that lie apart are joined, and scatters add to the rest.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch.fx import Graph, Node

from fusec.torch.nodes import PUTS, add_node, arguments_of, aten, value_of


class _Part(NamedTuple):
    """A term that is zero but for [start, stop) along an axis."""

    axis: int
    start: int
    stop: int
    node: Node


def merge_gradient_sums(graph: Graph) -> None:
    for root in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        if _is_sum(root) and not (len(root.users) == 1 and _is_sum(next(iter(root.users)))):
            with graph.inserting_before(root):
                _merge(root, _terms(root))
    graph.eliminate_dead_code()


def _is_sum(node: Node) -> bool:
    """Of two different tensors of its own shape and type. Comparing text adds no guard."""
    if node.target is not aten.add.Tensor or node.kwargs or len(node.all_input_nodes) != 2:
        return False
    values = [value_of(each) for each in (node, *node.args)]
    return all(map(torch.is_tensor, values)) and (
        len({str((each.shape, each.dtype, each.device)) for each in values}) == 1
    )


def _terms(root: Node) -> list[Node]:
    found, pending = [], [*reversed(root.args)]
    while pending:
        node = pending.pop()
        if len(node.users) == 1 and _is_sum(node):
            pending += reversed(node.args)
        else:
            found.append(node)
    return found


def _fills_zeros(node: Node) -> bool:
    base = node.args[0]
    is_full = base.target in (aten.full.default, aten.full_like.default)
    return len(node.users) == 1 and is_full and base.args[1] == 0


def _is_scatter(node: Node) -> bool:
    if node.target is aten.scatter_add.default:
        index = value_of(node.args[2])
        # With one index in each row, it is read as an elementwise op.
        return bool(index.ndim) and str(index.shape[node.args[1]]) != "1" and _fills_zeros(node)
    return node.target in PUTS and arguments_of(node)[3] and _fills_zeros(node)


def _as_part(node: Node) -> _Part | None:
    if node.target not in (aten.select_scatter.default, aten.slice_scatter.default):
        return None
    _, _, axis, *where = arguments_of(node)
    size = value_of(node).shape[axis]
    if not _fills_zeros(node) or not all(isinstance(n, int | None) for n in (size, *where)):
        return None
    picked = range(size)[slice(*where)] if len(where) > 1 else [range(size)[where[0]]]
    if not picked or picked[-1] - picked[0] >= len(picked):
        return None
    return _Part(axis % value_of(node).ndim, picked[0], picked[-1] + 1, node)


def _layers(parts: list[_Part]) -> list[list[_Part]]:
    """Parts, which are sorted, in few groups that each lie apart along one axis."""
    layers: list[list[_Part]] = []
    for part in parts:
        free = (x for x in layers if x[-1].axis == part.axis and x[-1].stop <= part.start)
        if layer := next(free, None):
            layer.append(part)
        else:
            layers.append([part])
    return layers


def _merge(root: Node, terms: list[Node]) -> None:
    parts = sorted(filter(None, map(_as_part, terms)), key=lambda part: part[:3])
    layers = [layer for layer in _layers(parts) if len(layer) > 1]
    scatters = list(filter(_is_scatter, terms))
    if value_of(root).itemsize < 4 and len(terms) > len(parts) + len(scatters):
        scatters = []  # in 16 bits, small terms would be lost in a large total
    if not layers and not scatters:
        return
    taken = {*scatters, *(part.node for layer in layers for part in layer)}
    rest = [each for each in terms if each not in taken] + [*map(_cat, layers)]
    total = reduce(lambda a, b: add_node(aten.add.Tensor, a, b), rest or [scatters.pop()])
    for scatter in scatters:
        total = add_node(scatter.target, total, *arguments_of(scatter)[1:])
    total.meta["val"] = value_of(root)  # whose strides a region gives it
    root.replace_all_uses_with(total)


def _cat(parts: list[_Part]) -> Node:
    axis, zeros = parts[0].axis, parts[0].node.args[0]
    pieces, done = [], 0
    for _, start, stop, node in parts:
        if start > done:
            pieces.append(add_node(aten.slice.Tensor, zeros, axis, done, start))
        is_slice = node.target is aten.slice_scatter.default
        pieces.append(
            node.args[1] if is_slice else add_node(aten.unsqueeze.default, node.args[1], axis)
        )
        done = stop
    if done < value_of(zeros).shape[axis]:
        pieces.append(add_node(aten.slice.Tensor, zeros, axis, done))
    return add_node(aten.cat.default, pieces, axis)
