"""From a functional ATen graph to a function that runs its regions and PyTorch's other ops."""

import operator
from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple
from warnings import warn

import torch
from torch.fx import Graph, GraphModule, Node

from fusec.errors import Refusal
from fusec.pipeline import Options
from fusec.runtime import driver
from fusec.runtime.gpu import card_target
from fusec.target import Target
from fusec.torch.calls import Compiled, RegionCall
from fusec.torch.gradient_sums import merge_gradient_sums
from fusec.torch.nodes import is_item, tensors_of, value_of, written_by
from fusec.torch.options import BackendOptions
from fusec.torch.preparation import add_seed, write_inputs_early
from fusec.torch.reader import Reading, Unreadable, read_region
from fusec.torch.regions import Region, choose_regions
from fusec.torch.sizes import Origins
from fusec.torch.support import Left, Support, nodes_left
from fusec.write import print_fusion, print_short

_graph_numbers = count()
_compiled: dict[tuple[str, str, Target, torch.device], Compiled] = {}


class _Step(NamedTuple):
    reading: Reading
    compiled: Compiled


def compile_aten(
    role: str, options: BackendOptions, module: GraphModule, _: object
) -> Callable[[list[Any]], Any]:
    """`role` is "inference", "forward" or "backward". The function empties its list of inputs."""
    graph, name = module.graph, f"{role}_{next(_graph_numbers)}"
    device = _main_device(graph, options)
    graph.eliminate_dead_code()
    if role == "backward":
        merge_gradient_sums(graph)
    write_inputs_early(graph, role == "inference")
    seed = add_seed(graph, device)
    origins = Origins(graph)
    left = nodes_left(graph, Support(device, origins))
    if seed is not None:
        left[seed] = Left("it draws the seed of the random ops", True)
    steps = _compiled_steps(graph, left, origins, device, options)
    if options.dump:
        _dump(name, steps, left, options)
    if options.strict and (unexpected := _listing(left, expected_too=False)):
        raise Refusal(f'with "strict", these ops may not be left to PyTorch:\n{unexpected}')
    return _Assembler(module, origins, device).function(name, steps)


def _main_device(graph: Graph, options: BackendOptions) -> torch.device:
    """The GPU with the most tensors. What a graph computes elsewhere is left to PyTorch."""
    if options.device == "sim":
        return torch.device("cpu")
    places = Counter(each.device for node in graph.nodes for each in tensors_of(node))
    gpus = [place for place, _ in places.most_common() if place.type == "cuda"]
    return gpus[0] if gpus else torch.device("cuda", 0)


def _compiled_steps(
    graph: Graph,
    left: dict[Node, Left],
    origins: Origins,
    device: torch.device,
    options: BackendOptions,
) -> list[Node | _Step]:
    """What turns out not to compile is added to `left`, and the regions are chosen again."""

    def leave(node: Node, reason: str) -> None:
        op = node.args[0] if is_item(node) else node
        left[op] = Left.of(op, reason)
        left.update({each: Left("", True) for each in op.users if is_item(each)})

    while True:
        before, steps = len(left), choose_regions(graph, left, origins)
        readings = {}
        for at, region in enumerate(steps):
            try:
                if isinstance(region, Region):
                    readings[at] = read_region(region, device)
            except Unreadable as error:
                leave(error.node, error.reason)
        compiled: list[Node | _Step] = list(steps)
        for at, reading in readings.items() if len(left) == before else ():
            try:
                compiled[at] = _Step(reading, _compile(reading, device, options))
            except Refusal as refusal:
                warn(f"fusec leaves a region to PyTorch: {refusal.message}", stacklevel=2)
                for node in steps[at].nodes:
                    leave(node, f"its region was refused: {refusal.message}")
        if len(left) == before:
            return compiled


def _compile(reading: Reading, device: torch.device, options: BackendOptions) -> Compiled:
    target = Target()
    if device.type == "cuda":
        with driver.on_device(device.index):
            target = card_target()
    target = target.with_math(options.exact_math, options.fast_math)
    key = print_fusion(reading.fusion), str(reading.hints), target, device
    if key not in _compiled:
        _compiled[key] = Compiled(reading.fusion, Options(hints=reading.hints, target=target))
        if device.type == "cuda":
            _compiled[key].build_ahead()
    return _compiled[key]


def _listing(left: dict[Node, Left], expected_too: bool) -> str:
    counts = Counter(
        f"{node.target}: {why.reason}"
        for node, why in left.items()
        if why.reason and (expected_too or not why.is_expected)
    )
    return "".join(f"{line}{f' ({n} times)' * (n > 1)}\n" for line, n in counts.items())


def _dump(
    name: str, steps: list[Node | _Step], left: dict[Node, Left], options: BackendOptions
) -> None:
    folder = options.dump
    assert folder is not None
    folder.mkdir(parents=True, exist_ok=True)
    readings = [step.reading for step in steps if isinstance(step, _Step)]
    for number, reading in enumerate(readings):
        traced = {**reading.hints, **reading.numbers}
        binds = "".join(f" --bind {size}={value}" for size, value in traced.items())
        heading = f"# Region {number} of {name}." + f" It was traced at:{binds}" * bool(binds)
        text = f"{heading}\n{print_short(reading.fusion)}"
        (folder / f"{name}_region_{number}.fir").write_text(text)
    (folder / f"{name}_left_to_pytorch.txt").write_text(_listing(left, expected_too=True))


class _Assembler:
    """Writes the new graph. FX then frees each tensor after its last use."""

    def __init__(self, module: GraphModule, origins: Origins, device: torch.device) -> None:
        self._module, self._origins, self._device = module, origins, device
        self._graph = Graph()
        self._copies: dict[Node, Any] = {}
        self._sizes: dict[Any, Any] = {}

    def function(self, name: str, steps: list[Node | _Step]) -> Callable[[list[Any]], Any]:
        graph, numbers = self._graph, count()
        given = graph.placeholder("inputs")
        for at, node in enumerate(self._module.graph.find_nodes(op="placeholder")):
            self._copies[node] = graph.call_function(operator.getitem, (given, at))
        graph.call_method("clear", (given,))
        for step in steps:
            if isinstance(step, _Step):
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
                self._copies[node] = self._graph.node_copy(node, self._copy_of)
        return self._copies[node]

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
        for node in reading.outputs:
            if targets := written_by(node):
                self._copies[node] = self._copy_of(targets[0])
            else:
                self._copies[node] = graph.call_function(operator.getitem, (results, next(places)))
