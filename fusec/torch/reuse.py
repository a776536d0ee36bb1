"""Which results are stored over a library's result that nothing else reads, to save memory."""

import torch
from torch.fx import Node

from fusec.torch.nodes import aliased_by, aten, bytes_of, packet_of, prims, tensors_of
from fusec.torch.regions import Region

_FRESH = aten.mm, aten.addmm, aten.bmm, aten.convolution  # their results alias nothing
_LEAST_BYTES = 1 << 20


def find_spare_inputs(steps: list[Node | Region]) -> None:
    """An input is spare if one region alone reads its memory, and by one name."""
    readers: dict[Node, list[tuple[Node | Region, Node]]] = {}
    for step in steps:
        for node in step.inputs if isinstance(step, Region) else step.all_input_nodes:
            readers.setdefault(aliased_by(node), []).append((step, node))
    for base, ((step, node), *others) in readers.items():
        is_fresh = node is base and packet_of(base) in _FRESH and bytes_of(base) >= _LEAST_BYTES
        if is_fresh and not others and isinstance(step, Region):
            step.spare.append(base)


def heirs_of(source: Node, region: Region) -> list[Node]:
    """The outputs that lie as it does, if each of its elements is read only in its own place."""
    reached = {source}
    for node in region.nodes:
        if not reached.isdisjoint(node.all_input_nodes):
            if not _is_pointwise(node) or _shape(node) != _shape(source):
                return []
            reached.add(node)
    return [each for each in region.outputs if each in reached and _layout(each) == _layout(source)]


def _shape(node: Node) -> str:
    """As text, since comparing symbolic sizes would add guards."""
    return str([each.shape for each in tensors_of(node)])


def _layout(node: Node) -> str:
    return str([(each.dtype, each.stride()) for each in tensors_of(node)])


def _is_pointwise(node: Node) -> bool:
    is_cast = packet_of(node) in (aten._to_copy, prims.convert_element_type)
    return is_cast or torch.Tag.pointwise in getattr(node.target, "tags", ())
