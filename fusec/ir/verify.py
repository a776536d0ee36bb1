"""The verifier: what every fusion satisfies, however it was made."""

from fusec.errors import Refusal
from fusec.ir.axes import Domain, TransformKind, reached
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.ir.fusion import Fusion
from fusec.ir.ops import (
    Broadcast,
    Cat,
    Elementwise,
    Eye,
    Gather,
    Iota,
    Op,
    Pad,
    Random,
    Rearrange,
    Reduce,
    Scan,
    Scatter,
    Sort,
    Squeeze,
    Take,
)
from fusec.ir.sizes import check_requirements, size_requirements
from fusec.ir.tensor import Memory, Tensor

MAX_AXES = 16


def verify(fusion: Fusion) -> None:
    """Refuse a fusion that has no meaning, at the tensor that is wrong."""
    _interface(fusion)
    owners: dict[int, str] = {}
    seen: set[str] = set()
    inputs = set(fusion.inputs)
    for name in fusion.ordered():
        tensor, op = fusion[name], fusion.definitions.get(name)
        try:
            _expect((op is None) == (name in inputs), f"{name} must be an input or be defined")
            _domains(tensor)
            for axis in tensor.all_axes:
                if (owner := owners.setdefault(axis.number, name)) != name:
                    raise Refusal(f"axis number {axis.number} is in both {owner} and {name}")
            if op:
                _expect(seen.issuperset(fusion.producers(name)), f"{name} depends on itself")
                _shapes(fusion, op, tensor)
                _types(fusion, op, tensor)
            else:
                _expect(tensor.root == tensor.logical == tensor.axes, f"{name} must be plain axes")
        except Refusal as refusal:
            raise refusal.at(tensor.location) from None
        seen.add(name)
    check_requirements(size_requirements(fusion), {})


def _expect(condition: object, problem: str) -> None:
    if not condition:
        raise Refusal(problem)


def _interface(fusion: Fusion) -> None:
    _expect(fusion.outputs, "the fusion has no outputs")
    used = [name for result in fusion.definitions for name in fusion.producers(result)]
    for name in (*fusion.inputs, *fusion.outputs, *fusion.definitions, *used):
        _expect(name in fusion.tensors, f"{name} is not defined")
    for name in (*fusion.inputs, *fusion.outputs):
        if not fusion[name].is_scalar and fusion[name].memory is not Memory.GLOBAL:
            problem = f"{name} is an input or an output, so it must be in global memory"
            raise Refusal(problem, fusion[name].location)
    stored: dict[str, str] = {}
    for name, target in fusion.inplace.items():
        output = fusion[name]
        try:
            _expect(name in fusion.definitions, f"the input {name} cannot be stored over {target}")
            _expect(target in fusion.inputs and fusion.is_tensor(target), f"{target} is no input")
            other = stored.setdefault(target, name)
            _expect(other == name, f"{other} and {name} are both stored over {target}")
            _expect(target not in fusion.outputs, f"{name} is stored over the output {target}")
            alike = (output.dtype, len(output.axes)) == (
                fusion[target].dtype,
                len(fusion[target].axes),
            )
            _expect(alike, f"{name} is stored over {target}, so it must have its type and rank")
        except Refusal as refusal:
            raise refusal.at(output.location) from None


def _reaches(tensor: Tensor, start: Domain, goal: Domain) -> bool:
    if start == goal:
        return True
    known = reached(tensor.transforms, start, goal)
    return all(axis in known or axis.is_broadcast for axis in goal)


def _domains(tensor: Tensor) -> None:
    name = tensor.name
    rank = len(tensor.axes)
    _expect(rank <= MAX_AXES, f"{name} has {rank} axes, more than the limit of {MAX_AXES}")
    _expect(not (tensor.is_scalar and tensor.all_axes), f"the scalar {name} cannot have axes")
    for domain in (tensor.root, tensor.logical, tensor.loop, tensor.allocation or ()):
        _expect(len(set(domain)) == len(domain), f"a domain of {name} holds one axis twice")
    for axis in tensor.all_axes:
        _expect(axis.expanded is None or axis.is_broadcast, f"{name} expands a non-broadcast axis")
    _expect(
        _reaches(tensor, tensor.logical, tensor.root),
        f"no transforms lead from the root domain of {name} to its logical domain",
    )
    _expect(
        _reaches(tensor, tensor.loop, tensor.initial_loop),
        f"the loop domain of {name} does not cover all of its logical axes",
    )
    _expect(
        _reaches(tensor, tensor.initial_loop, tensor.loop),
        f"no transforms lead to some loop axis of {name} from its logical domain",
    )
    if tensor.allocation is not None:
        _expect(
            set(tensor.memory_order) == set(tensor.axes),
            f"the allocation domain of {name} must be an order of its logical axes",
        )
    _expect(
        0 <= tensor.compute_at <= len(tensor.loop),
        f"{name} has {len(tensor.loop)} loops, so ca_pos cannot be {tensor.compute_at}",
    )


def _shapes(fusion: Fusion, op: Op, tensor: Tensor) -> None:
    name, rank = tensor.name, len(tensor.root)
    tensors = [fusion.is_tensor(operand) for operand in op.operands]
    reduces = any(axis.is_reduction for axis in tensor.root)
    _expect(
        reduces == isinstance(op, Reduce), f"{name} must have r axes if, and only if, it reduces"
    )
    if isinstance(op, Elementwise):
        arity = FUNCTIONS[op.function].arity
        _expect(
            len(tensors) == arity, f"{op.function} takes {arity} operand(s), not {len(tensors)}"
        )
        _expect(not (tensor.is_scalar and any(tensors)), f"the scalar {name} cannot read a tensor")
    elif isinstance(op, Iota | Eye):
        wanted = 1 if isinstance(op, Iota) else 2
        _expect(
            rank == wanted and not any(tensors), f"{name} must have {wanted} axes, from scalars"
        )
    elif not isinstance(op, Random):
        _expect(tensors and tensors[0], f"the first operand of {name} must be a tensor")
    if isinstance(op, Broadcast):
        _expect(len(op.flags) == rank, f"{name} has {rank} axes but {len(op.flags)} flags")
        new = [axis for axis, flag in zip(tensor.root, op.flags, strict=True) if flag]
        _expect(all(axis.is_broadcast for axis in new), f"the new axes of {name} must be b axes")
    elif isinstance(op, Squeeze):
        kept = op.flags.count(False)
        _expect(kept == rank, f"{name} has {rank} axes but its flags keep {kept}")
    elif isinstance(op, Cat | Scan | Sort | Gather | Scatter):
        _expect(0 <= op.axis < rank, f"{name} has {rank} axes, and so no axis {op.axis}")
        repeated = any(axis.expanded is not None for axis in op.carried(tensor))
        _expect(not repeated, f"axis {op.axis} of {name} is {op.verb}, so it cannot stay expanded")
    elif isinstance(op, Take):
        _expect(0 <= op.axis <= rank - op.index_rank, f"{name} has too few axes for its index")
    if isinstance(op, Pad):
        _expect(not tensors[1], f"the value that pads {name} must be a scalar")
    elif isinstance(op, Cat | Gather):
        _expect(all(tensors), f"the operands of {name} must be tensors")
    elif isinstance(op, Scatter):
        _expect(
            tensors[1] and len(tensor.initial_loop) == rank, f"{name} needs an index of its rank"
        )
    elif isinstance(op, Reduce):
        _expect(op.row.reduces, f"{op.reducer} is for scans only")
        parts = len(op.row.roles(len(op.results)))
        lone = len(tensors) == 1 and len(op.row.element or ()) == parts - 1
        complete = len(op.results) == parts and (lone or len(tensors) == parts)
        _expect(complete, f"{op.reducer} has {parts} results, and an operand for each")
        kinds = {tuple(a.is_reduction for a in fusion[each].root) for each in op.results}
        _expect(len(kinds) == 1, f"{' and '.join(op.results)} must reduce the same axes")
    elif isinstance(op, Scan):
        _expect(op.row.scans, f"{op.reducer} is for reductions only")
        wanted = 1 if op.row.element else len(op.row.parts)
        _expect(len(tensors) == wanted, f"a scan with {op.reducer} takes {wanted} operand(s)")
    elif isinstance(op, Sort):
        _expect(len(op.results) == 2, "a sort has two results: the values and their positions")
    if tensor.root != tensor.logical and not isinstance(op, Reduce):
        kinds_of = {t.kind for t in tensor.structure}
        resizes = isinstance(op, Pad) or (isinstance(op, Rearrange) and op.kind == "slice")
        _expect(
            resizes or TransformKind.RESIZE not in kinds_of,
            f"only a slice or a pad can resize the root domain of {name}",
        )
    for link in fusion.links(name):
        given, taken = link.producer, link.consumer
        if taken and taken.is_broadcast and not given.is_broadcast and taken.size != 1:
            raise Refusal(
                f"{name} has an expanded axis where {op.operands[link.position]} has none"
            )


def _types(fusion: Fusion, op: Op, tensor: Tensor) -> None:
    name, dtype = tensor.name, tensor.dtype
    given = [fusion.dtype_of(operand) for operand in op.operands]
    if isinstance(op, Elementwise):
        rule = FUNCTIONS[op.function].rule
        if rule is TypeRule.INTEGER:
            floats = [each for each in (dtype, *given) if each.is_float]
            _expect(not floats, f"{op.function} needs integers or bools, but {name} has floats")
        if op.function == "bit_cast":
            _expect(given[0].bits == dtype.bits, f"bit_cast cannot turn {given[0]} into {dtype}")
    elif isinstance(op, Rearrange | Pad | Broadcast | Squeeze | Cat | Take | Gather | Scatter):
        for other in given[: len(given) if isinstance(op, Cat) else 1]:
            same = other.numpy == dtype.numpy
            _expect(same, f"{name} is {dtype} but is made of {other} elements, with no cast")
    if op.indexed_axis is not None:
        _expect(given[1].is_integer, f"the index of {name} must be an integer, not {given[1]}")
    elif isinstance(op, Random):
        _expect(dtype.is_float, f"random numbers are floating, but {name} is {dtype}")
        _expect(all(each.is_integer for each in given), "a seed or an offset must be an integer")
    elif isinstance(op, Sort):
        wanted = given[0] if name == op.results[0] else DType.INT64
        _expect(dtype.numpy == wanted.numpy, f"{name} must be {wanted}, not {dtype}")
    elif isinstance(op, Reduce | Scan) and op.row.takes == "integer":
        _expect(not dtype.is_float, f"{op.reducer} needs integers or bools, not {dtype}")
    elif isinstance(op, Reduce | Scan) and op.row.takes == "float":
        is_tally = op.row.tally and name == op.results[-1]
        _expect(dtype.is_float or is_tally, f"{op.reducer}'s {name} must be floating, not {dtype}")
    if isinstance(op, Scatter) and len(given) > 3 and fusion.is_tensor(op.operands[3]):
        _expect(given[3] is DType.BOOL, f"the mask of {name} must be bool, not {given[3]}")
