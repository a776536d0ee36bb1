"""Global memory: which buffer holds each tensor, and at what address."""

from collections.abc import Iterable

from fusec.analysis.in_place import Read
from fusec.analysis.uses import Index, Use, bounds
from fusec.ir.tensor import Tensor
from fusec.lower.kernel_ir import Buffer, Space
from fusec.lower.runs import Access
from fusec.lower.storage import Storage
from fusec.symbolic import ONE, ZERO, Expr, product, recombine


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

    def __init__(self, storage: Storage, stored: list[str], reads: Iterable[Read]) -> None:
        self.fusion, self.storage = storage.fusion, storage
        self.stored, self.written = set(stored), frozenset(map(storage.owner, stored))
        self.needed = {(read.name, read.at): read.facts for read in reads}

    def changed_by(self, uses: list[Use]) -> tuple[Use, int] | None:
        """An operand of a `where` among the uses: a store is needed only where it is taken."""
        found = self.storage.changing_operand(uses[-1].name)
        selects = [use for use in uses if found and use.name == found[0] and use.roots is not None]
        return (selects[0], found[1]) if found and len(selects) == 1 else None

    def access(self, name: str, index: Index) -> Access:
        owner = self.fusion[self.storage.owner(name)]
        buffer = Buffer(owner.name, owner.dtype, span(owner), Space.GLOBAL)
        steady = owner.name not in self.written
        conditions = bounds(self.fusion[name], index)
        if owner.strided and steady:
            # The span of an empty strided tensor says nothing of what may be read.
            extents = [axis.extent for axis in owner.axes if not axis.is_broadcast]
            conditions += tuple(extent - 1 for extent in extents)
        if (not steady or name in self.storage.sparse) and name not in self.stored:
            # An element that is not needed may be another thread's to write, or hold nothing.
            conditions += self.needed.get((name, index), (-ONE,))
        return Access(buffer, address(owner, self.storage.place(name, index)), conditions, steady)
