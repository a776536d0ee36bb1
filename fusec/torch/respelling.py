"""Edits to Dynamo's graph, which still has eager's types and strides, before autograd sees it."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule

from fusec.torch.decompositions.functions import FUNCTIONS
from fusec.torch.nodes import gaps_of, memory_order, shape_and_strides


def respell_functions(module: GraphModule) -> None:
    for original in FUNCTIONS:
        for node in module.graph.find_nodes(op="call_function", target=original):
            if _is_plain(tensor := node.meta.get("example_value")):
                with module.graph.inserting_before(node):
                    respelled = _respelled(original, tensor.dtype, memory_order(tensor))
                    call = module.graph.call_function(respelled, node.args, node.kwargs)
                node.replace_all_uses_with(call, propagate_meta=True)
                module.graph.erase_node(node)


def _respelled(
    original: Callable[..., Any], dtype: torch.dtype, order: list[int]
) -> Callable[..., Any]:
    def respelled(*arguments: Any, **named: Any) -> torch.Tensor:
        result = FUNCTIONS[original](*arguments, **named)
        if result is NotImplemented:
            return original(*arguments, **named)
        return _in_order(result.to(dtype), order)

    return respelled


def _is_plain(tensor: Any) -> bool:
    return type(tensor) is torch._subclasses.FakeTensor and tensor.layout == torch.strided


def keep_memory_orders(module: GraphModule) -> None:
    """An op's decomposition may lay its result out in another order than the op does."""
    graph = module.graph
    output = graph.output_node()
    for node in output.all_input_nodes:
        tensor = node.meta.get("example_value")
        if (
            _is_plain(tensor)
            and node.op != "placeholder"
            and tensor.ndim > 1
            and not gaps_of(tensor)
        ):
            with graph.inserting_before(output):
                ordered = graph.call_function(_in_order, (node, memory_order(tensor)))
            ordered.meta.update(node.meta)
            output.replace_input_with(node, ordered)


def _in_order(tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
    shape = shape_and_strides(tensor)[0]
    wanted, own = ([at for at in each if shape[at] != 1] for each in (order, memory_order(tensor)))
    if 0 in shape or (own == wanted and not gaps_of(tensor)):
        return tensor
    empty = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device)
    return empty.copy_(tensor)


def has_dense_results(module: GraphModule) -> bool:
    results = (x.meta.get("example_value") for x in module.graph.output_node().all_input_nodes)
    return all(_is_plain(x) and not gaps_of(x) for x in results if torch.is_tensor(x))
