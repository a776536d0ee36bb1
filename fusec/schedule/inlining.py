"""The steps that place a tensor inside its consumers' loops."""

from fusec.errors import Refusal
from fusec.ir.axes import ParallelType
from fusec.ir.fusion import Fusion
from fusec.schedule.step import read_position, read_tensor, step


@step("T,POS")
def inline(fusion: Fusion, name: str, position: str) -> tuple[str, ...]:
    """Place one tensor inside its consumers' loops that determine its first POS axes.

    inline t,1:  for i, j: t; for i, j: y  ->  for i: (for j: t; for j: y)
    """
    tensor = read_tensor(fusion, name)
    count = read_position(tensor, position)
    if count and tensor.name not in fusion.definitions:
        raise Refusal(f"{tensor.name} is an input, which has no loops; inline a cache-after of it")
    for place, axis in enumerate(tensor.loop[:count]):
        if axis.is_reduction or tensor.parallel_type(axis) is ParallelType.Vectorize:
            state = "reduced" if axis.is_reduction else "vectorized"
            raise Refusal(
                f"axis {place} of {tensor.name} is {state}, so no consumer can share it; "
                f"the valid positions are 0 to {place}"
            )
    for each in fusion.siblings(tensor.name):
        fusion.put(fusion[each]._replace(compute_at=count))
    return fusion.siblings(tensor.name)
