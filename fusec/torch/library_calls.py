"""Edits that let PyTorch's products and attention take their fast kernels."""

from math import gcd
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.nn.functional import scaled_dot_product_attention

from fusec.torch.nodes import add_node, aten, hint, readers_of, value_of

_ALIGNMENT = 8  # 16-bit elements; without it cuBLAS takes kernels that are three times as slow
_LINE = 64  # elements in 128 bytes
_LEAST_WORK = 1 << 30  # multiplications, below which the padding's launch costs more than it saves
_LEAST_WORK_PER_COPY = 400  # multiplications for each element that padding copies

_MASK_OPS = """add and_ arange bool cat contiguous cumsum diff eq expand full ge getitem gt
invert le lt ne new_ones ones or_ repeat sub to tril triu unsqueeze view"""
_LARGEST_MASK = 1 << 28


def pad_products(graph: Graph) -> None:
    """Pad the contiguous axes of large 16-bit products, as for a vocabulary of odd size."""
    padded: dict[tuple[Node, str], Node] = {}

    def pad(node: Node, rows: int, columns: int) -> Node:
        if not rows and not columns:
            return node
        if node.target is aten.permute.default and list(node.args[1]) == [1, 0]:
            return add_node(aten.permute.default, pad(node.args[0], columns, rows), [1, 0])
        widths = [0, columns, 0, rows][: 2 * value_of(node).ndim]
        if (key := (node, str(widths))) not in padded:
            padded[key] = add_node(aten.constant_pad_nd.default, node, widths)
        return padded[key]

    for node in list(graph.nodes):
        if node.target not in (aten.mm.default, aten.addmm.default) or node.kwargs:
            continue
        *bias, a, b = node.args
        if not any(extra := _padding(value_of(a), value_of(b), [*map(value_of, bias)])):
            continue
        rows, depth, columns = extra
        is_turned = b.target is aten.permute.default and hint(value_of(b).stride(0)) == 1
        is_result = any(each.op == "output" for each in readers_of(node))
        is_wide = columns and value_of(b).shape[1] >= 2 * _LINE
        if is_wide and is_turned and is_result and not (rows or depth):
            # No region would absorb the copy that drops the padding.
            with graph.inserting_before(node):
                node.args = _with_bias_inside(a, b, *bias) if bias else (a, b)
            node.target, node.meta["call"] = aten.mm.default, _staggered_product
            continue
        with graph.inserting_before(node):
            operands = [pad(each, 0, columns) for each in bias]
            result = add_node(node.target, *operands, pad(a, rows, depth), pad(b, depth, columns))
            for axis, count in enumerate((rows, columns)):
                if count:
                    result = add_node(aten.slice.Tensor, result, axis, 0, -count)
            if columns:
                result = add_node(aten.clone.default, result, memory_format=torch.contiguous_format)
        node.replace_all_uses_with(result)
        graph.erase_node(node)


def _with_bias_inside(a: Node, b: Node, bias: Node) -> tuple[Node, Node]:
    """The bias becomes one more term of each sum, with a factor of 1."""
    column = add_node(aten.unsqueeze.default, bias, 1)
    columns = add_node(aten.constant_pad_nd.default, column, [0, _LINE - 1])
    joined = add_node(aten.cat.default, [add_node(aten.permute.default, b, [1, 0]), columns], 1)
    ones = add_node(aten.constant_pad_nd.default, a, [0, _LINE], 1.0)
    return ones, add_node(aten.permute.default, joined, [1, 0])


def _staggered_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """`a @ b`, stored densely and yet in aligned pieces.

    Rows `period` apart are misaligned alike. They form a batch with a first column of its own.
    """
    (rows, depth), columns = a.shape, b.shape[1]
    shift, period = -columns % _ALIGNMENT, _ALIGNMENT // gcd(columns, _ALIGNMENT)
    edge = (shift * (period - 1) // _ALIGNMENT + 2) * _ALIGNMENT  # columns that a batch may lack
    width, count = (columns - edge) // _ALIGNMENT * _ALIGNMENT + _ALIGNMENT, rows // period
    result, last = a.new_empty(rows, columns), columns - edge
    torch.bmm(
        a.as_strided((period, count, depth), (a.stride(0), period * a.stride(0), a.stride(1))),
        b.as_strided((period, depth, width), (shift * b.stride(1), *b.stride())),
        out=result.as_strided((period, count, width), (columns + shift, period * columns, 1)),
    )
    ends = b.as_strided((2, depth, edge), (last * b.stride(1), *b.stride()))
    result.as_strided((2, rows, edge), (last, columns, 1)).copy_(a.expand(2, -1, -1).bmm(ends))
    if rows % period:
        result[count * period :] = a[count * period :] @ b
    return result


def _padding(a: torch.Tensor, b: torch.Tensor, biases: list[torch.Tensor]) -> list[int]:
    """What to add to the rows, the depth and the columns; nothing unless that pays."""
    sizes = *a.shape, b.shape[1]
    is_a_turned, is_b_turned = (hint(each.stride(1)) != 1 for each in (a, b))
    is_contiguous = is_a_turned, not is_a_turned or is_b_turned, True
    extra = [
        -size % _ALIGNMENT if flag and isinstance(size, int) else 0
        for size, flag in zip(sizes, is_contiguous, strict=True)
    ]
    m, k, n = map(hint, sizes)
    copied = m * k * any(extra[:2]) + k * n * any(extra[1:]) + m * n * bool(extra[2])
    pays = m * k * n >= max(_LEAST_WORK, _LEAST_WORK_PER_COPY * copied)
    is_plain = all([*map(hint, each.shape)] == [n] for each in biases)
    return extra if pays and is_plain and a.dtype in (torch.float16, torch.bfloat16) else []


def simplify_attention_masks(module: GraphModule) -> None:
    """Drop a constant mask that hides nothing, and name one that is causal.

    Models spell such masks out when they are traced, and attention is slower with any mask.
    """
    for node in module.graph.find_nodes(op="call_function", target=scaled_dot_product_attention):
        mask = node.kwargs.get("attn_mask")
        if not isinstance(mask, Node) or len(node.args) != 3 or node.kwargs.get("is_causal"):
            continue
        lengths = [each.meta["example_value"].shape[-2] for each in node.args[:2]]
        if (value := _constant(module, mask)) is None or value.dtype is not torch.bool:
            continue
        if value.all():
            node.kwargs = {**node.kwargs, "attn_mask": None}
        elif all(type(n) is int for n in lengths) and _is_causal(value, lengths):
            node.kwargs = {**node.kwargs, "attn_mask": None, "is_causal": True}


def _is_causal(mask: torch.Tensor, lengths: list[int]) -> bool:
    return bool((mask == mask.new_ones(lengths).tril()).all())


def _constant(module: GraphModule, result: Node) -> Any:
    """Its value, if it follows from no input and nothing on the way to it is ever changed."""
    needed, pending = set(), [result]
    while pending:
        if (node := pending.pop()) in needed:
            continue
        name, example = (
            getattr(node.target, "__name__", node.target),
            node.meta.get("example_value"),
        )
        is_pure = node.op in ("call_function", "call_method") and name in _MASK_OPS.split()
        if not is_pure or not torch.is_tensor(example) or example.is_inference():
            return None
        if example._version or hint(example.numel()) > _LARGEST_MASK:
            return None
        needed.add(node)
        pending += node.all_input_nodes
    interpreter = Interpreter(module)
    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        for node in sorted(needed):
            interpreter.env[node] = interpreter.run_node(node)
    return interpreter.env[result]
