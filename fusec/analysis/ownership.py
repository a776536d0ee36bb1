"""Which thread or block holds an element, and whether its reader is that one.

An element's index, carried through its tensor's transforms, gives the iteration of each loop that
computes it. The reader holds the element if, for each block or thread loop, that is its own index.
Lowering places values by this proof alone. The planner lines loops up by construction, and drops
a plan that lowering refuses.
"""

from collections.abc import Iterable, Mapping

from fusec.analysis.uses import Index
from fusec.ir.axes import Axis, ParallelType, find_path, follow
from fusec.ir.tensor import Tensor
from fusec.symbolic import ZERO, Expr, Facts


def iteration_of(tensor: Tensor, index: Index, facts: Facts = ()) -> dict[Axis, Expr]:
    """For each logical and loop axis, where the element at `index` is computed, given `facts`."""
    loops = [axis for axis in tensor.loop if not (axis.is_broadcast or axis.extent == 1)]
    found = dict.fromkeys(tensor.logical, ZERO)
    found.update(zip(tensor.axes, index, strict=True))
    follow(find_path(tensor.transforms, found, loops), found, facts)
    return dict.fromkeys(loops, ZERO) | found


def crossings(
    tensor: Tensor,
    axes: Iterable[Axis],
    iteration: Mapping[Axis, Expr],
    reader: Mapping[ParallelType, Expr],
) -> list[ParallelType]:
    """The block and thread types, among the loops `axes`, along which the reader is elsewhere.

    `reader` gives its index for each type. With none the element is in its registers, and with
    only thread types in its block's shared memory. All who share a reduction hold its result.
    """
    return [
        kind
        for axis in axes
        if (kind := tensor.parallel_type(axis)).is_launched
        and not axis.is_reduction
        and iteration.get(axis, ZERO) != reader.get(kind, ZERO)
    ]
