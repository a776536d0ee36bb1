"""Compiling one functional ATen graph: its regions, the dump, and what `strict` refuses."""

from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import Any
from warnings import warn

import torch
from torch.fx import Graph, GraphModule, Node

from fusec.errors import Refusal
from fusec.pipeline import Options
from fusec.runtime import driver
from fusec.runtime.gpu import card_target
from fusec.target import Target
from fusec.torch.assembly import Assembler, Step
from fusec.torch.calls import Compiled
from fusec.torch.gradient_sums import merge_gradient_sums
from fusec.torch.library_calls import pad_products
from fusec.torch.nodes import is_item, tensors_of
from fusec.torch.options import BackendOptions
from fusec.torch.preparation import add_seed, merge_equal_nodes, write_inputs_early
from fusec.torch.reader import Reading, Unreadable, read_region
from fusec.torch.regions import Region, choose_regions
from fusec.torch.reuse import find_spare_inputs
from fusec.torch.sizes import Origins
from fusec.torch.support import Left, Support, nodes_left
from fusec.write import print_fusion, print_short

_graph_numbers = count()
_compiled: dict[tuple[str, str, Target, torch.device], Compiled] = {}


def compile_aten(
    role: str, options: BackendOptions, module: GraphModule, _: object
) -> Callable[[list[Any]], Any]:
    """`role` is "inference", "forward" or "backward". The function empties its list of inputs."""
    graph, name = module.graph, f"{role}_{next(_graph_numbers)}"
    device = _main_device(graph, options)
    graph.eliminate_dead_code()
    if role == "inference":
        merge_equal_nodes(graph, is_inference=True)
    if role == "backward":
        merge_gradient_sums(graph)
    pad_products(graph)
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
    return Assembler(module, origins, device, role).function(name, steps)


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
) -> list[Node | Step]:
    """What turns out not to compile is added to `left`, and the regions are chosen again."""

    def leave(node: Node, reason: str) -> None:
        op = node.args[0] if is_item(node) else node
        left[op] = Left.of(op, reason)
        left.update({each: Left("", True) for each in op.users if is_item(each)})

    while True:
        before, steps = len(left), choose_regions(graph, left, origins)
        find_spare_inputs(steps)
        readings = {}
        for at, region in enumerate(steps):
            try:
                if isinstance(region, Region):
                    readings[at] = read_region(region, device)
            except Unreadable as error:
                leave(error.node, error.reason)
        compiled: list[Node | Step] = list(steps)
        for at, reading in readings.items() if len(left) == before else ():
            try:
                compiled[at] = Step(reading, _compile(reading, device, options))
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
    target = target._replace(batch_invariant=options.batch_invariant)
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
    name: str, steps: list[Node | Step], left: dict[Node, Left], options: BackendOptions
) -> None:
    folder = options.dump
    assert folder is not None
    folder.mkdir(parents=True, exist_ok=True)
    readings = [step.reading for step in steps if isinstance(step, Step)]
    for number, reading in enumerate(readings):
        traced = {**reading.hints, **reading.numbers}
        binds = "".join(f" --bind {size}={value}" for size, value in traced.items())
        heading = f"# Region {number} of {name}." + f" It was traced at:{binds}" * bool(binds)
        text = f"{heading}\n{print_short(reading.fusion)}"
        (folder / f"{name}_region_{number}.fir").write_text(text)
    (folder / f"{name}_left_to_pytorch.txt").write_text(_listing(left, expected_too=True))
