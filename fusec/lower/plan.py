"""The launch plan. One plan drives the C launcher, the GPU runner and the simulator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from fusec.errors import Notice, Refusal
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.sizes import check_requirements, holds
from fusec.lower.kernel_ir import Buffer, Statement, Variable
from fusec.schedule.matrices import Gemm
from fusec.symbolic import Expr
from fusec.target import Target, usual_card

WORKSPACE_ALIGNMENT = 256


class Argument(NamedTuple):
    """An input or an output. Its global buffer has the same name unless `buffer` differs."""

    name: str
    buffer: str  # an in-place output's input; for an output that is an input, a name of its own
    dtype: DType
    is_scalar: bool
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]  # in elements; 0 along a broadcast


class Kernel(NamedTuple):
    """One launch. It is skipped if its grid is empty; a `call` has no grid or body of ours."""

    writes: tuple[str, ...]  # the tensors that it stores
    buffers: tuple[Buffer, ...]  # its global buffers: arguments and workspace
    written: frozenset[str]  # the names of those that it stores to
    scalars: tuple[Variable, ...]  # the scalar inputs that its values read
    sizes: tuple[str, ...]  # the sizes, strides and `Variant.derived` names in its indices
    shared: tuple[Buffer, ...]  # sizes may be known only at run time
    body: list[Statement]
    grid: tuple[Expr, Expr, Expr]
    block: tuple[Expr, Expr, Expr]
    cluster: tuple[int, int, int]
    index_bits: int  # 32 or 64
    resident_blocks: int | None
    overlaps: bool = False  # it may start before the stream's last kernel ends, and waits for that
    backward: bool = False  # the blocks, or clusters, that start first take the last indices
    after: frozenset[str] = frozenset()  # it must follow the kernels that store these
    computes: frozenset[str] = frozenset()  # all tensors, stored or not
    jobs: tuple[tuple[Kernel, ...], ...] = ()  # of a shared launch: the kernels of each phase
    seldom: frozenset[str] = frozenset()  # buffers that it touches only where an index repeats
    call: Gemm | None = None  # of cuBLAS

    @property
    def reads(self) -> list[str]:
        """The names of the buffers that it only reads."""
        return [buffer.name for buffer in self.buffers if buffer.name not in self.written]


class Variant(NamedTuple):
    """One way to run the fusion: kernels, in order, for the arguments that it accepts."""

    conditions: tuple[Requirement, ...]  # on the program's sizes
    derived: tuple[tuple[str, Expr], ...]  # further sizes, computed in order if those hold
    limits: tuple[Requirement, ...]  # on both: launch limits and the range of the index type
    alignment: Mapping[str, int]  # bytes, for the argument buffers that it accesses as vectors
    workspace: tuple[Buffer, ...]  # laid out in order, each at a multiple of WORKSPACE_ALIGNMENT
    kernels: tuple[Kernel, ...]
    arch: int = 0  # that it was lowered for, if it names one

    def all_sizes(self, sizes: Mapping[str, int]) -> dict[str, int]:
        known = dict(sizes)
        for name, expr in self.derived:
            known[name] = expr.evaluate(known)
        return known


def target_for(arch: int, target: Target) -> Target:
    """What a variant is lowered for, if `arch` is its own and `target` its program's."""
    if arch in (0, target.arch):
        return target
    return usual_card(arch).with_rules_of(target)


class Program(NamedTuple):
    name: str
    fusion: Fusion  # the math, before any step
    target: Target
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]  # once each
    sizes: tuple[str, ...]  # unbound, by first appearance; integer scalar inputs are not among them
    strides: tuple[str, ...]  # given at run time
    requirements: tuple[Requirement, ...]  # on sizes, strides and integer scalar inputs
    variants: tuple[Variant, ...]  # the first that accepts the arguments runs
    notices: tuple[Notice, ...]

    @property
    def arguments(self) -> list[Argument]:
        """What a caller passes: the inputs, then the outputs that are not stored over one."""
        inputs = {each.buffer for each in self.inputs}
        return [*self.inputs, *(each for each in self.outputs if each.buffer not in inputs)]

    @property
    def scalars(self) -> dict[str, DType]:
        """The inputs that are passed by value."""
        return {each.name: each.dtype for each in self.inputs if each.is_scalar}

    @property
    def calls_cublas(self) -> bool:
        return any(kernel.call for variant in self.variants for kernel in variant.kernels)

    def least_arch(self, variant: Variant) -> int:
        """Older devices pass the variant over; 0 if none does, as with those that come last."""
        return variant.arch if variant.arch > 80 and variant.arch != self.variants[-1].arch else 0

    def choose(self, sizes: Mapping[str, int], addresses: Mapping[str, int]) -> Variant:
        """The variant for these sizes, strides and integer scalars, and buffer addresses."""
        check_requirements(self.requirements, sizes)

        def misaligned(variant: Variant) -> list[str]:
            return [name for name, n in variant.alignment.items() if addresses.get(name, 0) % n]

        *choices, last = self.variants
        for variant in (each for each in choices if self.least_arch(each) <= self.target.arch):
            if all(holds(each, sizes) for each in variant.conditions) and not misaligned(variant):
                known = variant.all_sizes(sizes)
                if all(holds(each, known) for each in variant.limits):
                    return variant
        check_requirements(last.conditions, sizes)
        check_requirements(last.limits, last.all_sizes(sizes))
        for name in misaligned(last):
            raise Refusal(f"{name} must be aligned to {last.alignment[name]} bytes")
        return last
