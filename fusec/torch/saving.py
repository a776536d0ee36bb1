"""What forward saves for backward. PyTorch's min-cut chooses, once it knows what we can fuse."""

from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch
from torch._functorch import partitioners
from torch.fx import GraphModule

from fusec.torch.nodes import aten
from fusec.torch.preparation import merge_equal_nodes

_ONLY_INDEXING = """_unsafe_index constant_pad_nd diagonal flip index_select repeat select_scatter
slice_scatter split_with_sizes unfold"""
_FUSED = """_unsafe_index_put amin argmin cat cummax cummin cumprod cumsum index_put logcumsumexp
prod scatter scatter_add scatter_reduce"""


def partition(joint: GraphModule, inputs: Any, **options: Any) -> Any:
    # Autograd detaches each result that it saves, and the partitioner recomputes no detach.
    for node in joint.graph.find_nodes(op="call_function", target=aten.detach.default):
        if all(user.op != "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
            joint.graph.erase_node(node)
    merge_equal_nodes(joint.graph, is_inference=False)
    theirs = partitioners.get_default_op_list()
    free, fused = ([getattr(aten, n) for n in each.split()] for each in (_ONLY_INDEXING, _FUSED))
    ours = replace(
        theirs,
        recomputable_ops={*theirs.recomputable_ops, *free},
        fusible_ops={*theirs.fusible_ops, *free, *fused},
    )
    with (
        patch.object(partitioners, "get_default_op_list", lambda: ours),
        torch._functorch.config.patch(cse=False),  # its own takes a second to import
    ):
        return partitioners.min_cut_rematerialization_partition(joint, inputs, **options)
