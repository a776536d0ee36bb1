"""What the steps that rewrite a fusion's math have in common."""

from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.sizes import map_axes
from fusec.ir.tensor import Memory, Tensor


def has_schedule(tensor: Tensor) -> bool:
    return tensor.loop != tensor.initial_loop or bool(tensor.parallel or tensor.compute_at)


def unreduced(tensor: Tensor) -> Tensor:
    axes, order = tensor.axes, tensor.allocation and tensor.memory_order
    return tensor._replace(root=axes, logical=axes, loop=axes, allocation=order)


def add_like(fusion: Fusion, tensor: Tensor, name: str, dtype: DType) -> str:
    """Add a tensor like another, with axes of its own."""
    twin = map_axes(tensor, fusion.twin)
    name = fusion.fresh_name(name)
    memory = Memory.LOCAL if twin.segment is None else twin.memory
    fusion.put(twin._replace(name=name, dtype=dtype, memory=memory, allocation=None, strided=()))
    return name


def remove_unused(fusion: Fusion, names: list[str]) -> None:
    while names:
        results = fusion.siblings(names.pop())
        if results[0] in fusion.definitions and not any(
            fusion.is_read(each) or each in fusion.outputs for each in results
        ):
            names += fusion.producers(results[0])
            for each in results:
                fusion.remove(each)
