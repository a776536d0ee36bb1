"""Edits to a functional graph, before regions are chosen in it."""

import torch
from torch.fx import Graph, Node

from fusec.torch.nodes import (
    aliased_by,
    aten,
    is_view,
    readers_of,
    tensors_of,
    value_of,
    written_by,
)
from fusec.torch.table import row_of
from fusec.torch.table.making import RANDOM


def merge_equal_nodes(graph: Graph, is_inference: bool) -> None:
    """Of the ops that fusions compute; a plain copy equals its operand.

    Two results that are returned stay apart, as does any that is changed.
    """
    # An input's new value counts too: it will be in the input's memory.
    changed = {
        aliased_by(x) for node in graph.nodes if written_by(node) for x in node.all_input_nodes
    }
    returned = {aliased_by(each) for each in graph.output_node().all_input_nodes}
    first: dict[str, Node] = {}
    for node in graph.find_nodes(op="call_function", target=aten.view_as_real.default):
        if node.args[0].target is aten.view_as_complex.default:
            node.replace_all_uses_with(node.args[0].args[0])
    graph.eliminate_dead_code()
    for node in list(graph.nodes):
        if node.op != "call_function" or not row_of(node) or node.target in RANDOM:
            continue
        if not changed.isdisjoint(map(aliased_by, (node, *node.all_input_nodes))):
            continue
        if _is_plain_copy(node):
            twin, memory = node.args[0], aliased_by(node.args[0])
            # Backward may have saved the operand, so only inference can hand it out.
            is_spare = is_inference and memory.op == "call_function" and memory not in returned
            if node in returned and not is_spare:
                continue
            returned |= {memory} if node in returned else set()
        elif aliased_by(node) in returned:
            continue
        else:
            twin = first.setdefault(repr((node.target, node.args, node.kwargs)), node)
        if twin is not node:
            node.replace_all_uses_with(twin)
            graph.erase_node(node)


def _is_plain_copy(node: Node) -> bool:
    if node.target not in (aten.clone.default, aten._to_copy.default):
        return False
    source, copy = value_of(node.args[0]), value_of(node)
    if source is None or node.kwargs.get("pin_memory") or source.is_neg() or source.is_conj():
        return False
    return source.layout == copy.layout == torch.strided and _lie_alike(source, copy)


def write_inputs_early(graph: Graph, is_inference: bool) -> None:
    """Move each `copy_` to where the input's old value is last read, and read the input after it.

    AOTAutograd ends a graph with them. Until then a changed input would need a second copy, which
    for a cache that attention reads is most of the work.
    """
    for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
        target, new = copy.args[:2]
        if target.op != "placeholder" or not isinstance(new, Node) or new.op == "placeholder":
            continue
        readers = [each for each in readers_of(target) if each is not copy]
        if any(each.op == "output" or each > copy for each in readers):
            continue
        if not _lie_alike(value_of(target), value_of(new)) or _is_alias(new):
            continue
        max([new, *readers]).append(copy)
        for user in list(new.users):
            # What backward saves must not change when the input next does.
            if user > copy and (is_inference or not _reaches_the_output(user)):
                user.replace_input_with(new, copy)


def _is_alias(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False)) and aliased_by(node).op == "placeholder"


def _reaches_the_output(node: Node) -> bool:
    views = readers_of(node) if is_view(node) else ()
    return any(each.op == "output" for each in (node, *views))


def _lie_alike(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Comparing their text adds no guard."""
    return str((a.dtype, a.device, a.shape, a.stride(), a.storage_offset())) == str(
        (b.dtype, b.device, b.shape, b.stride(), b.storage_offset())
    )


def add_seed(graph: Graph, device: torch.device) -> Node | None:
    """One seed from PyTorch's generator serves all of a graph's random ops, each at its offset.

    It is a tensor on the device, so that each replay of a CUDA graph draws anew.
    """
    drawing = [
        node for node in graph.nodes if node.target in RANDOM and value_of(node).device == device
    ]
    if not drawing:
        return None
    first = next(node for node in graph.nodes if node.op != "placeholder")
    with graph.inserting_before(first):
        seed = graph.call_function(aten.randint.low, (-(2**63), 2**63 - 1, []), {"device": device})
    with tensors_of(drawing[0])[0].fake_mode:
        seed.meta["val"] = torch.empty((), dtype=torch.int64, device=device)
    for offset, node in enumerate(drawing):
        node.meta["seed"] = seed, offset
    return seed
