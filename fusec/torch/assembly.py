"""The function that runs a graph: its regions' calls, and PyTorch's ops between them."""

import operator
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from fusec.torch.calls import Compiled, RegionCall, reinterpret
from fusec.torch.nodes import (
    aliased_by,
    aten,
    gaps_of,
    is_view,
    tensors_of,
    value_of,
    written_by,
)
from fusec.torch.reader import Reading
from fusec.torch.sizes import Origins

_DIRECT_CALLS = {  # they take less of the host's time
    aten.mm.default: torch.mm,
    aten.bmm.default: torch.bmm,
    aten.addmm.default: torch.addmm,
    aten.convolution.default: torch.convolution,
}


class Step(NamedTuple):
    reading: Reading
    compiled: Compiled


class Assembler:
    """Writes the new graph. FX then frees each tensor after its last use."""

    def __init__(
        self, module: GraphModule, origins: Origins, device: torch.device, role: str
    ) -> None:
        self._module, self._origins, self._device = module, origins, device
        self._graph = Graph()
        self._copies: dict[Node, Any] = {}
        self._sizes: dict[Any, Any] = {}
        # Those sure to have the strides that were traced: regions' results and guarded inputs.
        self._as_traced = set(module.graph.find_nodes(op="placeholder") * (role != "backward"))

    def function(self, name: str, steps: list[Node | Step]) -> Callable[[list[Any]], Any]:
        graph, numbers = self._graph, count()
        given = graph.placeholder("inputs")
        for at, node in enumerate(self._module.graph.find_nodes(op="placeholder")):
            self._copies[node] = graph.call_function(operator.getitem, (given, at))
        graph.call_method("clear", (given,))
        for step in steps:
            if isinstance(step, Step):
                self._call(f"{name}_region_{next(numbers)}", *step)
            elif not self._origins.can_compute(step):
                self._copy_of(step)
        run = GraphModule(self._module, graph).forward

        def boxed(inputs: list[Any]) -> Any:
            return run(inputs)

        boxed._boxed_call = True  # type: ignore[attr-defined]
        return boxed

    def _copy_of(self, node: Node) -> Any:
        """Views and sizes are made when they are first needed."""
        if node not in self._copies:
            if self._origins.can_compute(node):
                self._copies[node] = self._size(value_of(node).node.expr)
            else:
                # A view that leaves the graph must share its base's version counter.
                is_kept = node.op == "output" or is_view(node)
                copy = self._graph.node_copy(node, self._copy_of if is_kept else self._operand)
                copy.target = node.meta.get("call") or _DIRECT_CALLS.get(node.target, node.target)
                self._copies[node] = copy
        return self._copies[node]

    def _operand(self, node: Node) -> Any:
        """For an op of PyTorch's. A chain of views is one step, which skips the dispatcher."""
        base, view = aliased_by(node), value_of(node)
        if node in self._copies or base not in self._as_traced or not torch.is_tensor(view):
            return self._copy_of(node)
        whole = value_of(base)
        layout = view.shape, view.stride(), [view.storage_offset(), whole.storage_offset()]
        symbols = free_symbols(layout)
        is_plain = view.dtype == whole.dtype and not (view.is_conj() or view.is_neg())
        if not is_plain or self._origins.nodes(symbols) is None:
            return self._copy_of(node)
        shape, strides, offsets = (
            tuple(n if isinstance(n, int) else self._size(n.node.expr) for n in each)
            for each in layout
        )
        offset = self._graph.call_function(operator.sub, offsets) if offsets[1] else offsets[0]
        return self._graph.call_function(reinterpret, (self._copy_of(base), shape, strides, offset))

    def _size(self, expression: Any) -> Any:
        if expression not in self._sizes:
            self._sizes[expression] = self._origins.compute(expression, self._graph, self._copy_of)
        return self._sizes[expression]

    def _call(self, name: str, reading: Reading, compiled: Compiled) -> None:
        graph = self._graph
        tensors = tuple(self._copy_of(each.node) for each in reading.tensors)
        scalars = tuple(
            graph.call_method("item", (self._copy_of(each),))
            if tensors_of(each)
            else self._copy_of(each)
            for each in reading.scalars
        )
        sizes = tuple(map(self._size, reading.sizes.values()))
        call = RegionCall(name, reading, compiled, self._device)
        results = graph.call_function(call.run, (tensors, scalars, sizes))
        places = count()
        for node in sorted(reading.outputs, key=reading.heirs.__contains__):
            if targets := written_by(node):
                self._copies[node] = self._copy_of(targets[0])
            else:
                self._copies[node] = graph.call_function(operator.getitem, (results, next(places)))
                if not gaps_of(value_of(node)):
                    self._as_traced.add(node)
