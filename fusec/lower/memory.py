"""Global memory: which buffer holds each tensor, and at what address."""

from collections.abc import Iterable, Mapping

from fusec.analysis.uses import Index, bounds
from fusec.ir.fusion import Fusion
from fusec.ir.tensor import Tensor
from fusec.lower.kernel_ir import Buffer, Space
from fusec.lower.runs import Access
from fusec.symbolic import ONE, ZERO, Expr, Facts, product, recombine


def address(tensor: Tensor, index: Index) -> Expr:
    at = ZERO
    for position, stride in zip(index, tensor.strides, strict=True):
        at += position * stride
    return recombine(at)


def span(tensor: Tensor) -> Expr:
    """The elements from a tensor's first to its last."""
    stored = [
        (a, s) for a, s in zip(tensor.axes, tensor.strides, strict=True) if not a.is_broadcast
    ]
    if not tensor.strided:
        return product(axis.extent for axis, _ in stored)
    return sum(((axis.extent - 1) * stride for axis, stride in stored), ONE)


class GlobalMemory:
    """Global memory as one kernel sees it."""

    def __init__(self, fusion: Fusion, owners: Mapping[str, str], stored: list[str]) -> None:
        self.fusion = fusion
        self.owners = owners  # tensors that live in another's buffer
        self.written = frozenset(self.owner(name).name for name in stored)

    def owner(self, name: str) -> Tensor:
        while name in self.owners:
            name = self.owners[name]
        return self.fusion[name]

    def access(self, name: str, index: Index, facts: Facts = ()) -> Access:
        """`facts` hold wherever the element is needed."""
        owner = self.owner(name)
        buffer = Buffer(owner.name, owner.dtype, span(owner), Space.GLOBAL)
        steady = owner.name not in self.written
        conditions = bounds(self.fusion[name], index)
        if owner.strided and steady:
            # The span of an empty strided tensor says nothing of what may be read.
            extents = [axis.extent for axis in owner.axes if not axis.is_broadcast]
            conditions += tuple(extent - 1 for extent in extents)
        if not steady:  # an element that is not needed may be another thread's to write
            names = _varying(index)
            conditions += tuple(each for each in facts if _varying([each]) <= names)
        return Access(buffer, address(owner, index), conditions, steady)


def _varying(indices: Iterable[Expr]) -> set[str]:
    return {each.name for index in indices for each in index.symbols if each.varies}
