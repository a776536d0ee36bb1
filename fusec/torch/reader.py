"""From a region of an ATen graph to a fusion."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.torch.nodes import (
    DTYPES,
    aten,
    gaps_of,
    is_item,
    is_view,
    memory_order,
    packet_of,
    shape_and_strides,
    tensors_of,
    value_of,
)
from fusec.torch.regions import Region
from fusec.torch.reuse import heirs_of
from fusec.torch.support import is_host_scalar
from fusec.torch.table import Context, row_of
from fusec.torch.table.indexing import inner_steps, is_assignment, takes_its_own_arguments
from fusec.torch.table.shapes import ALIASES, RESHAPES

_KEEP_THEIR_MEMORY = {*RESHAPES, *ALIASES, aten.permute.default}


class Unreadable(Exception):
    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node, self.reason = node, reason


class TensorInput(NamedTuple):
    node: Node
    order: list[int]  # of the node's axes in memory
    is_dense: bool  # if so, the fusion may declare a reshape or a permutation of it


class Reading(NamedTuple):
    """A fusion, and how to call it. Its inputs are the tensors, the scalars, then the rest."""

    fusion: Fusion
    tensors: list[TensorInput]
    scalars: list[Node]  # Python's floats and bools, and 0-d tensors on the host
    numbers: dict[str, int]
    sizes: dict[str, Any]  # each name's SymPy expression
    hints: dict[str, int]
    outputs: list[Node]
    heirs: dict[Node, str]  # the outputs that take over a spare input's memory


def read_region(
    region: Region, device: torch.device, names: Mapping[Node, str] | None = None
) -> Reading:
    """Names depend only on the region, so that each layer of a model gives the same fusion."""
    return _Reader(region, device, names or {}).read()


class _Reader:
    def __init__(self, region: Region, device: torch.device, names: Mapping[Node, str]) -> None:
        self._region, self._device, self._given_names = region, device, names
        self._context = context = Context(self._read)
        context.put_off = inner_steps(region.nodes, region.outputs)
        self._builder, self._values = context.builder, context.values
        self._counts: Counter[str] = Counter()
        self._users: dict[Node, list[Node]] = {}
        for node in region.nodes:
            for each in node.all_input_nodes:
                self._users.setdefault(each, []).append(node)
        self._tensors: dict[str, TensorInput] = {}
        self._scalars: dict[str, Node] = {}
        self._heirs: dict[Node, str] = {}

    def read(self) -> Reading:
        region, context = self._region, self._context
        first_use = {node: at for at, node in enumerate(self._users)}
        for node in sorted(region.inputs, key=lambda each: first_use.get(each, -1)):
            self._declare(node)
        context.sizes.declaring = False
        for node in region.nodes:
            try:
                if node not in context.put_off:
                    self._read(node)
            except Refusal as refusal:
                raise Unreadable(context.node, refusal.message) from None
        fusion = self._builder.fusion
        rest = [name for name in fusion.inputs if name not in {**self._tensors, **self._scalars}]
        fusion.inputs = [*self._tensors, *self._scalars, *rest]
        fusion.notices.clear()  # they advise people who write the short form
        return Reading(
            self._builder.finish(),
            list(self._tensors.values()),
            list(self._scalars.values()),
            context.numbers,
            context.sizes.sources,
            context.sizes.hints,
            region.outputs,
            self._heirs,
        )

    def _name(self, node: Node, stem: str) -> str:
        if node in self._given_names:
            return self._given_names[node]
        taken = self._given_names.values()
        while (name := f"{stem}_{self._counts[stem]}") in taken:
            self._counts[stem] += 1
        self._counts[stem] += 1
        return name

    def _declare(self, node: Node) -> None:
        builder, value = self._builder, value_of(node)
        name = self._name(node, "in")
        builder.begin(name)
        if not isinstance(value, torch.Tensor):
            is_bool = isinstance(value, bool | torch.SymBool)
            self._values[node] = builder.scalar_input(name, DType.BOOL if is_bool else DType.DOUBLE)
            self._scalars[name] = node
        elif is_host_scalar(value) and value.device != self._device:
            dtype = DTYPES[value.dtype]
            self._values[node] = builder.full([], builder.scalar_input(name, dtype), dtype)
            self._scalars[name] = node
        else:
            self._declare_tensor(node, name)

    def _declare_tensor(self, node: Node, name: str) -> None:
        is_dense = not gaps_of(value_of(node))
        seen = self._as_it_is_read(node) if is_dense and node not in self._given_names else node
        tensor = value_of(seen)
        shape = [self._context.sizes.of(size) for size in tensor.shape]
        strides, gaps = shape_and_strides(tensor)[1], gaps_of(tensor)
        expanded = [at for at in gaps if not strides[at]]
        self._values[seen] = self._builder.input(
            name, DTYPES[tensor.dtype], shape, memory_order(tensor), gaps, expanded
        )
        self._tensors[name] = TensorInput(node, memory_order(value_of(node)), is_dense)
        if is_dense and node in self._region.spare:
            free = [each for each in heirs_of(seen, self._region) if each not in self._heirs]
            self._heirs |= dict.fromkeys(free[-1:], name)

    def _as_it_is_read(self, node: Node) -> Node:
        """If the region reads an input through one reshape alone, that is what it declares."""
        while len(users := self._users.get(node, [])) == 1:
            if users[0].target not in _KEEP_THEIR_MEMORY or users[0] in self._region.outputs:
                break
            self._values[node], node = None, users[0]
        return node

    def _read(self, node: Node) -> None:
        if node in self._values:  # declared as an input
            return
        context, builder = self._context, self._builder
        op = node.args[0] if is_item(node) else node
        name = self._name(node, packet_of(op).__name__.strip("_"))
        builder.begin(name)
        context.node = node
        if is_item(node):
            value = context.value(op)[node.args[1]]
        else:
            row = row_of(node)
            assert row is not None
            value = row(
                context, *(() if takes_its_own_arguments(node) else context.arguments(node))
            )
        if not isinstance(value_of(node), torch.Tensor):
            self._values[node] = value
            return
        # Each op rounds as it does in eager, so no result depends on where a region ends.
        value = context.expand(builder.cast(value, context.dtype), context.shape)
        if node in self._region.outputs:
            is_write = node.target is aten.copy_.default
            target = self._values[node.args[0]] if is_write else self._heirs.get(node)
            order = None if target else memory_order(tensors_of(node)[0])
            value = builder.output(name, value, context.dtype, order, target)
        elif value.startswith(f"{name}.") and not is_view(node) and not is_assignment(node):
            value = builder.name(value, name)  # the builder merges assignments by its own names
        self._values[node] = value
