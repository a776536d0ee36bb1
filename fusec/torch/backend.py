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
from fusec.torch.graphs import compile_aten
from fusec.torch.library_calls import simplify_attention_masks
from fusec.torch.options import read_options
from fusec.torch.respelling import has_dense_results, keep_memory_orders, respell_functions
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
    respell_functions(module)
    keep_memory_orders(module)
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
    guess = {"guess_tangent_strides_as_outputs": True} if has_dense_results(module) else {}
    with torch._functorch.config.patch(guess):
        compiled: Callable[..., Any] = backend(module, examples)
    return compiled


@cache
def _warn_once(message: str) -> None:
    warn(message, stacklevel=2)
