"""The `torch.compile` backend. PyTorch finds `compile_graph` through an entry point."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any
from warnings import warn

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from fusec.errors import Refusal
from fusec.torch.decompositions import decompositions
from fusec.torch.decompositions.functions import FUNCTIONS
from fusec.torch.graphs import compile_aten
from fusec.torch.library_calls import simplify_attention_masks
from fusec.torch.nodes import gaps_of, memory_order, shape_and_strides
from fusec.torch.options import read_options
from fusec.torch.saving import partition


def compile_graph(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    chosen = read_options(options or {})
    if mode is not None:
        raise Refusal(f"fusec has no mode {mode!r}: modes are Inductor's")
    traced = tree_leaves([node.meta.get("example_value") for node in module.graph.nodes])
    kinds = {each.device.type for each in traced if isinstance(each, torch.Tensor)}
    if kinds and ("cpu" if chosen.device == "sim" else "cuda") not in kinds:
        problem = f"tensors on {', '.join(sorted(kinds))} are left to PyTorch"
        if chosen.device == "cuda" and "cpu" in kinds:
            problem += '; to run them on the simulator, give options={"device": "sim"}'
        if chosen.strict:
            raise Refusal(problem)
        _warn_once(f"fusec: {problem}")
        forward: Callable[..., Any] = module.forward
        return forward
    simplify_attention_masks(module)
    _respell_functions(module)
    _keep_memory_orders(module)
    module.recompile()
    backend = aot_autograd(
        inference_compiler=partial(compile_aten, "inference", chosen),
        fw_compiler=partial(compile_aten, "forward", chosen),
        bw_compiler=partial(compile_aten, "backward", chosen),
        partition_fn=partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    # Unless told so, PyTorch 2.11 copies each gradient that comes with its result's own strides.
    results = [
        node.meta.get("example_value") for node in module.graph.output_node().all_input_nodes
    ]
    are_dense = all(_is_plain(x) and not gaps_of(x) for x in results if torch.is_tensor(x))
    with torch._functorch.config.patch(
        {"guess_tangent_strides_as_outputs": True} if are_dense else {}
    ):
        compiled: Callable[..., Any] = backend(module, examples)
    return compiled


@cache
def _warn_once(message: str) -> None:
    warn(message, stacklevel=2)


def _respell_functions(module: GraphModule) -> None:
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
    """The type is the one that was traced, which autocast may have chosen."""

    def respelled(*arguments: Any, **named: Any) -> torch.Tensor:
        result = FUNCTIONS[original](*arguments, **named)
        if result is NotImplemented:
            return original(*arguments, **named)
        return _in_order(result.to(dtype), order)

    return respelled


def _is_plain(tensor: Any) -> bool:
    return type(tensor) is torch._subclasses.FakeTensor and tensor.layout == torch.strided


def _keep_memory_orders(module: GraphModule) -> None:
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
