"""`fusec.from_torch`: a whole function as one fusion, in the short form."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._functorch.aot_autograd import aot_function
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_leaves, tree_unflatten

from fusec.errors import Refusal
from fusec.torch.decompositions import decompositions
from fusec.torch.nodes import aten, operands_of, tensors_of, value_of, written_by
from fusec.torch.preparation import add_seed
from fusec.torch.reader import Unreadable, read_region
from fusec.torch.regions import Region
from fusec.torch.sizes import Origins
from fusec.torch.support import Support, nodes_left
from fusec.write import print_short

_DEVICE = torch.device("cpu")


class _Captured(BaseException):
    """Ends the tracing, with the graph. AOTAutograd would log an `Exception`."""


def short_form_of(
    function: Callable[..., Any], examples: Sequence[Any], named: Mapping[str, Any]
) -> str:
    if not callable(function):
        raise Refusal(f"from_torch takes a function or a module, not a {type(function).__name__}")
    module, names = _traced(function, examples, named)
    graph = module.graph
    graph.eliminate_dead_code()
    given = dict(zip(graph.find_nodes(op="placeholder"), names, strict=True))
    for node in graph.find_nodes(op="get_attr"):
        given[node] = _unused("constant", given)
        _spell_out(module, node, given)
    if seed := add_seed(graph, _DEVICE):
        given[seed] = _unused("seed", given)
    inputs, outputs = list(given), _outputs(graph, given)
    nodes = [node for node in graph.nodes if node not in inputs and node.op != "output"]
    left = nodes_left(graph, Support(_DEVICE, Origins(graph), all_products=True))
    try:
        for node in nodes:
            if node in left and (tensors_of(node) or operands_of(node)) and node.users:
                raise Unreadable(node, left[node].reason or "it is computed by Python")
        region = Region([node for node in nodes if node not in left], inputs, outputs)
        fusion = read_region(region, _DEVICE, given).fusion
    except Unreadable as error:
        advice = 'torch.compile(..., backend="fusec") leaves such ops to PyTorch'
        raise Refusal(f"{error.node.target} has no short form: {error}; {advice}") from None
    order = [given[node] for node in inputs]
    fusion.inputs = order + [name for name in fusion.inputs if name not in order]
    fusion.outputs = [given[node] for node in outputs]
    return print_short(fusion)


def _traced(
    function: Callable[..., Any], examples: Sequence[Any], named: Mapping[str, Any]
) -> tuple[GraphModule, list[str]]:
    """The functional graph, and a name for each of its inputs. A module's state comes last."""
    is_module = isinstance(function, torch.nn.Module)
    net: Any = function
    try:
        signature = inspect.signature(net.forward if is_module else function)
    except ValueError:  # PyTorch's own functions have none
        signature = inspect.signature(lambda *x, **named: None)
    try:
        bound = signature.bind(*examples, **named)
    except TypeError as error:
        raise Refusal(f"the examples do not fit the function: {error}") from None
    state = dict([*net.named_parameters(), *net.named_buffers()]) if is_module else {}
    paths, tree = tree_flatten_with_path((dict(bound.arguments), state))
    leaves = [leaf for _, leaf in paths]
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    names: dict[int, str] = {}
    for at in places:
        name = "_".join(re.findall(r"\w+", keystr(paths[at][0][1:])))
        names[at] = _unused(name if name.isidentifier() else f"x{name}", names)

    def flat(*tensors: torch.Tensor) -> Any:
        given = dict(zip(places, tensors, strict=True))
        values = [given.get(at, leaf) for at, leaf in enumerate(leaves)]
        arguments, weights = tree_unflatten(values, tree)
        call = inspect.BoundArguments(signature, arguments)
        if is_module:
            results = torch.func.functional_call(function, weights, call.args, call.kwargs)
        else:
            results = function(*call.args, **call.kwargs)
        # A view of an input would be left for AOTAutograd's wrapper to make.
        return [x.clone() for x in tree_leaves(results) if isinstance(x, torch.Tensor)]

    def capture(module: GraphModule, _: object) -> None:
        raise _Captured(module)

    with FakeTensorMode(allow_non_fake_inputs=True):
        fakes = [
            torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=_DEVICE)
            for x in (leaves[at] for at in places)
        ]
    options = {"decompositions": decompositions(), "keep_inference_input_mutations": True}
    try:
        with torch.no_grad():
            aot_function(flat, capture, **options)(*fakes)
    except _Captured as captured:
        return captured.args[0], list(names.values())
    except RuntimeError as error:
        raise Refusal(f"PyTorch cannot trace the function: {error}") from error
    raise AssertionError("AOTAutograd compiled nothing")


def _unused(name: str, taken: Mapping[Any, str]) -> str:
    candidates = (name, *(f"{name}{n}" for n in range(2, len(taken) + 2)))
    return next(each for each in candidates if each not in taken.values())


def _spell_out(module: GraphModule, node: Node, given: dict[Node, str]) -> None:
    """A constant of one element, as in `x[0] = 1`, is a literal. Any other stays an input."""
    constant = getattr(module, node.target)
    if constant.numel() == 1 and not constant.is_meta:
        node.op, node.target = "call_function", aten.full.default
        node.args = list(constant.shape), constant.item()
        del given[node]


def _outputs(graph: Graph, given: dict[Node, str]) -> list[Node]:
    """The results, then the inputs that change. Their names are added to `given`."""
    results = list(graph.output_node().args[0])
    for number, node in enumerate(results):
        (source,) = node.args  # of the clone
        if source not in given and str(value_of(source).stride()) == str(value_of(node).stride()):
            results[number] = node = source
        given[node] = _unused("out" if len(results) == 1 else f"out{number}", given)
    changes = [node for node in graph.nodes if written_by(node)]
    for node in changes:
        given[node] = _unused(f"new_{given.get(node.args[0])}", given)
    if not results + changes:
        raise Refusal("the function neither returns a tensor nor changes one")
    return results + changes
