"""The steps that say whether and where a tensor is kept."""

from dataclasses import replace

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise
from fusec.ir.tensor import Memory, Tensor
from fusec.schedule.replay import copy_loops
from fusec.schedule.step import name_for, read_tensor, step


def _is_argument(fusion: Fusion, name: str) -> bool:
    return name not in fusion.definitions or name in fusion.outputs


@step("T,local|shared|global")
def set_memory(fusion: Fusion, name: str, spelling: str) -> tuple[str, ...]:
    """Keep a tensor in registers, in shared memory or in global memory."""
    tensor, memory = read_tensor(fusion, name), Memory.__members__.get(spelling.upper())
    if memory is None:
        raise Refusal(f"`{spelling}` is no memory type; the types are local, shared, global")
    if memory is not Memory.GLOBAL and _is_argument(fusion, tensor.name):
        role, cure = (
            ("output", "before") if tensor.name in fusion.definitions else ("input", "after")
        )
        raise Refusal(
            f"{tensor.name} is an {role}, so it stays global; "
            f"`cache-{cure} {tensor.name}` makes a copy that can be {memory.name.lower()}"
        )
    for each in map(fusion.__getitem__, fusion.siblings(tensor.name)):
        if not _is_argument(fusion, each.name):
            segment = each.segment if memory is Memory.GLOBAL else None
            each = each._replace(memory=memory, segment=segment)
        fusion.put(each._replace(recomputed=False))
    return fusion.siblings(tensor.name)


@step("[T...]")
def recompute(fusion: Fusion, *names: str) -> list[str]:
    """Compute tensors wherever they are read, with no loops or storage; by default, all that can.

    recompute t:  for i: t[i] = f(x[i]); for i: y[i] = t[i + 1]  ->  for i: y[i] = f(x[i + 1])
    """

    def can_be(name: str) -> bool:
        return name in fusion.definitions and not fusion.definitions[name].needs_loops

    chosen = [read_tensor(fusion, name) for name in names]
    for tensor in chosen:
        if not can_be(tensor.name):
            raise Refusal(
                f"{tensor.name} cannot be recomputed: inputs and the results of a reduction, "
                "scan, sort or scatter are always kept; any other tensor can be"
            )
    chosen = chosen or [t for t in fusion.tensors.values() if can_be(t.name) and not t.is_scalar]
    for tensor in chosen:
        fusion.put(tensor._replace(recomputed=True))
    return [tensor.name for tensor in chosen]


@step("T...")
def segment(fusion: Fusion, *names: str) -> list[str]:
    """Store tensors in global memory from the next kernel, counting in the order of these steps."""
    chosen = [each for name in names for each in fusion.siblings(read_tensor(fusion, name).name)]
    for name in chosen:
        if name not in fusion.definitions:
            raise Refusal(f"{name} is an input, which no kernel writes; name a computed tensor")
        tensor = fusion[name]._replace(segment=fusion.next_segment, memory=Memory.GLOBAL)
        fusion.put(tensor._replace(recomputed=tensor.recomputed and name in fusion.outputs))
    fusion.next_segment += 1
    return chosen


def _copy_of(fusion: Fusion, tensor: Tensor, name: str) -> tuple[Tensor, dict[Axis, Axis]]:
    """A tensor of the same shape that loops like `tensor`, and its axis for each of `axes`."""
    twins = {
        axis: fusion.new_axis(
            AxisKind.ITERATION if axis.kind is AxisKind.GATHER_SCATTER else axis.kind,
            axis.extent,
            axis.expanded,
        )
        for axis in tensor.axes
    }
    axes = tuple(twins.values())
    copy = Tensor.plain(name, tensor.dtype, axes, tensor.location)
    return copy_loops(fusion, tensor, copy, twins), twins


@step("T[,as=NAME]")
def cache_after(fusion: Fusion, name: str, new_name: str | None = None) -> list[str]:
    """Copy a tensor, and have its consumers read the copy, which starts with the same loops.

    cache-after x:  y = f(x)  ->  x.cache = x; y = f(x.cache)
    """
    tensor = read_tensor(fusion, name)
    users = dict.fromkeys(fusion.definitions[each] for each in fusion.consumers(tensor.name))
    if not users:
        raise Refusal(f"nothing reads {tensor.name}; to cache an output, use cache-before")
    cache = name_for(fusion, new_name, tensor.name, "cache")
    fusion.put(_copy_of(fusion, tensor, cache)[0])
    for op in users:
        operands = tuple([cache if each == tensor.name else each for each in op.operands])
        fusion.define(replace(op, operands=operands))
    fusion.define(Elementwise((cache,), (tensor.name,), "set"))
    return [tensor.name, cache]


@step("T[,as=NAME]")
def cache_before(fusion: Fusion, name: str, new_name: str | None = None) -> list[str]:
    """Compute a tensor in a new one with the same loops, and copy it from there.

    cache-before y:  y = f(x)  ->  y.cache = f(x); y = y.cache
    """
    tensor = read_tensor(fusion, name)
    op = fusion.definitions.get(tensor.name)
    if op is None:
        raise Refusal(f"{tensor.name} is an input, which nothing computes; use cache-after")
    if not fusion.consumers(tensor.name) and tensor.name not in fusion.outputs:
        raise Refusal(f"nothing reads or stores {tensor.name}; cache a result that is in use")
    cache = name_for(fusion, new_name, tensor.name, "cache")
    copy, twins = _copy_of(fusion, tensor, tensor.name)
    fusion.put(
        copy._replace(
            allocation=tensor.allocation and tuple(twins[axis] for axis in tensor.memory_order),
            strided=tuple(twins[axis] for axis in tensor.strided if axis in twins),
            memory=tensor.memory,
            recomputed=tensor.recomputed,
            segment=tensor.segment,
        )
    )
    computed = tensor._replace(name=cache, allocation=None, strided=(), memory=Memory.LOCAL)
    fusion.put(computed._replace(recomputed=False, segment=None, compute_at=copy.compute_at))
    results = tuple(cache if each == tensor.name else each for each in op.results)
    if isinstance(op, Elementwise) and op.ends_kernel:  # the cut stays at what is stored
        fusion.define(Elementwise(results, op.operands, "set"))
        fusion.define(replace(op, operands=results))
    else:
        fusion.define(replace(op, results=results))
        fusion.define(Elementwise((tensor.name,), (cache,), "set"))
    return [tensor.name, cache]
