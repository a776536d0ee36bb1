"""Tensors (nvFuser's TensorViews): a type, four domains and a schedule."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from fusec.errors import Location
from fusec.ir.axes import Axis, Domain, ParallelType, Transform, find_path, sizes_of
from fusec.ir.dtypes import DType
from fusec.ir.enums import Word
from fusec.symbolic import ONE, ZERO, Expr, product, symbol


class Memory(Word):
    LOCAL = "l"
    SHARED = "s"
    GLOBAL = "g"


class Tensor(NamedTuple):
    """An immutable record. A scalar is a tensor with no axes that is passed by value."""

    name: str
    dtype: DType
    root: Domain  # lines up with the operands; is `logical` unless the op reshapes
    logical: Domain  # what consumers see, less its reduction axes
    loop: Domain  # the loop nest, outermost first
    transforms: tuple[Transform, ...] = ()  # all that connect the domains, in either direction
    allocation: Domain | None = None  # the logical axes in memory order, outermost first
    strided: Domain = ()  # logical axes whose stride is given at run time
    scatter_loop: Domain | None = None  # a scatter's own axes for its index tensor
    is_scalar: bool = False
    location: Location | None = None

    # The rest, with `loop`, is the schedule.
    memory: Memory = Memory.LOCAL
    parallel: Mapping[Axis, ParallelType] = MappingProxyType({})  # Serial axes are left out
    compute_at: int = 0  # ca_pos: how many loops it shares with its consumers
    recomputed: bool = False  # consumers compute it where they read it; only an output is stored
    segment: int | None = None  # the kernel that was chosen for a global tensor
    cluster: Axis | None = None  # a block axis whose blocks form one cluster
    prefetch: Axis | None = None  # a serial loop whose loads run one iteration ahead
    resident_blocks: int | None = None  # blocks that must fit on one SM together

    @staticmethod
    def plain(name: str, dtype: DType, axes: Domain, location: Location | None = None) -> Tensor:
        """One whose domains are all the same."""
        return Tensor(name, dtype, axes, axes, axes, location=location)

    @staticmethod
    def scalar(name: str, dtype: DType, location: Location | None = None) -> Tensor:
        return Tensor(name, dtype, (), (), (), is_scalar=True, location=location)

    def with_axes(self, axes: Domain) -> Tensor:
        return self._replace(root=axes, logical=axes, loop=axes)

    @property
    def axes(self) -> Domain:
        """The logical axes that consumers see."""
        return tuple([axis for axis in self.logical if not axis.is_reduction])

    @property
    def shape(self) -> tuple[Expr, ...]:
        return sizes_of(self.axes)

    @property
    def reduced(self) -> tuple[bool, ...]:
        """For each logical axis, whether it is a reduction."""
        return tuple([axis.is_reduction for axis in self.logical])

    @property
    def initial_loop(self) -> Domain:
        """The loop domain before any step: the logical one, except for a scatter."""
        return self.logical if self.scatter_loop is None else self.scatter_loop

    @property
    def structure(self) -> list[Transform]:
        """The transforms from root to logical: part of the math, not of the schedule."""
        if self.root == self.logical:
            return []
        return [transform for transform, _ in find_path(self.transforms, self.root, self.logical)]

    @property
    def all_axes(self) -> Domain:
        if not self.transforms and self.root == self.logical == self.initial_loop == self.loop:
            return self.root
        linked = [axis for each in self.transforms for axis in each.inputs + each.outputs]
        domains = (*self.root, *self.logical, *self.initial_loop, *linked, *self.loop)
        return tuple(dict.fromkeys(domains))

    @property
    def memory_order(self) -> Domain:
        """`axes`, outermost in memory first."""
        return tuple(axis for axis in self.allocation or self.logical if not axis.is_reduction)

    @property
    def strides(self) -> tuple[Expr, ...]:
        """For each of `axes`, its stride in elements in global memory; 0 for a broadcast."""
        axes = self.axes
        strides = dict.fromkeys(axes, ZERO)
        stride = ONE
        for axis in reversed(self.memory_order):
            if not axis.is_broadcast:
                if axis in self.strided:
                    stride = symbol(f"{self.name}.stride{axes.index(axis)}")
                strides[axis] = stride
                stride = stride * axis.extent
        return tuple(strides.values())

    def unscheduled(self, memory: Memory) -> Tensor:
        structure = self.structure
        kept = tuple([each for each in self.transforms if each in structure])
        domains = self.root, self.logical, self.initial_loop, kept
        layout = self.allocation, self.strided, self.scatter_loop, self.is_scalar
        return Tensor(self.name, self.dtype, *domains, *layout, self.location, memory)

    def parallel_type(self, axis: Axis) -> ParallelType:
        return self.parallel.get(axis, ParallelType.Serial)


def reduced_count(tensor: Tensor) -> Expr:
    """How many elements each of its own is a reduction of."""
    return product(axis.size for axis in tensor.root if axis.is_reduction)
