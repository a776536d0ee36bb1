"""The ops, and for each, once, how its result's axes relate to its operands'."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeVar, dataclass_transform

from fusec.ir.axes import Axis
from fusec.ir.dtypes import DType
from fusec.ir.tensor import Tensor
from fusec.symbolic import Expr


class Constant(NamedTuple):
    value: bool | int | float
    dtype: DType


Operand = str | Constant | Expr
"""A tensor or scalar by name, a literal, or an int64 expression of sizes."""


class Relation(Enum):
    SAME = "same"  # read at the result's index; the sizes agree unless the operand broadcasts
    WITHIN = "within"  # read at the result's index; the operand may be longer
    INDEXED = "indexed"  # read at a position that the index operand gives
    DROPPED = "dropped"  # a broadcast that the result lacks


Link = tuple[Relation, Axis | None]


def _same(axes: Sequence[Axis]) -> list[Link]:
    return [(Relation.SAME, axis) for axis in axes]


_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True)
def _record(cls: _Class) -> _Class:
    """Frozen for the type checker alone, which takes a third of the time to define."""
    dataclass(eq=False, repr=False)(cls)
    return cls


@_record
class Op:
    """Results are named; several results (Welford's) are siblings, with one loop nest."""

    results: tuple[str, ...]
    operands: tuple[Operand, ...]

    def links(self, position: int, result: Tensor) -> list[Link]:
        """For each of the `axes` of the tensor operand at `position`, what it is to `result`."""
        return _same(result.root)


@_record
class Elementwise(Op):
    """A row of `FUNCTIONS`. `full` is a `set` whose operand is a scalar."""

    function: str


@_record
class Rearrange(Op):
    """A copy whose meaning lies in the result's domains.

    `kind` is "permute", "reshape", "slice", "expand" or "repeat".
    """

    kind: str


class Pad(Op):
    """Operands: the tensor and the scalar that fills. The widths are the result's resizes."""


@_record
class Broadcast(Op):
    flags: tuple[bool, ...]  # per result axis: whether it is new

    def links(self, position: int, result: Tensor) -> list[Link]:
        return _same([axis for axis, new in zip(result.root, self.flags, strict=True) if not new])


@_record
class Squeeze(Op):
    flags: tuple[bool, ...]  # per operand axis: whether it is removed

    def links(self, position: int, result: Tensor) -> list[Link]:
        kept = iter(_same(result.root))
        return [(Relation.DROPPED, None) if gone else next(kept) for gone in self.flags]


@_record
class Cat(Op):
    """The operands are padded to the result's size; operand k supplies [ends[k - 1], ends[k])."""

    axis: int
    ends: tuple[Expr, ...]


@_record
class Reduce(Op):
    """Reduces the result's reduction axes; see `REDUCERS` for results and operands."""

    reducer: str


@_record
class Scan(Op):
    """An inclusive scan with a reducer of one result."""

    reducer: str
    axis: int


class Iota(Op):
    """Operands: the scalars start and step."""


class Eye(Op):
    """1 where the two indices are equal."""


@_record
class Random(Op):
    """Operands: seed and offset, as scalars or 0-d tensors.

    `distribution` is "uniform", on [0, 1), or "normal". An element's value depends only on
    the seed, the offset and its row-major position.
    """

    distribution: str

    def links(self, position: int, result: Tensor) -> list[Link]:
        return []


@_record
class Take(Op):
    """NumPy's `take`, which is also `select` and `embedding`. Operands: table and index."""

    axis: int
    index_rank: int

    def links(self, position: int, result: Tensor) -> list[Link]:
        links, end = _same(result.root), self.axis + self.index_rank
        if position == 1:
            return links[self.axis : end]
        return [*links[: self.axis], (Relation.INDEXED, None), *links[end:]]


@_record
class Gather(Op):
    """Operands: table and an index of the same rank.

    `kind` is "torchGather", whose table may be longer than the index on the other axes, or
    "takeAlongAxis" or "indexSelect", in which those axes agree or broadcast.
    """

    axis: int
    kind: str

    def links(self, position: int, result: Tensor) -> list[Link]:
        if position == 1:
            return _same(result.root)
        relation = Relation.WITHIN if self.kind == "torchGather" else Relation.SAME
        links: list[Link] = [(relation, axis) for axis in result.root]
        links[self.axis] = Relation.INDEXED, None
        return links


@_record
class Scatter(Op):
    """Operands: base, index, source and, optionally, a mask. It loops over its index."""

    axis: int
    accumulate: str | None = None  # "add", "mul", "max" or "min"

    def links(self, position: int, result: Tensor) -> list[Link]:
        if position == 0:
            return _same(result.root)
        relation = Relation.WITHIN if position == 2 else Relation.SAME
        return [(relation, axis) for axis in result.initial_loop]


REDUCERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("add", "mul", "max", "min", "fmax", "fmin", "and", "or"), ("",)),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), ("",)),
    "welford": ("Avg", "Var", "Count"),  # Var is the sum of squared deviations
    "argmax": ("Value", "Index"),  # NaN beats numbers, and the lower index wins a tie
    "argmin": ("Value", "Index"),
    "max_and_sum": ("Max", "Sum"),  # max(x) and sum(exp(x - max(x))); see below
}
"""Each reducer's state: one result per part.

A reduction has one operand per part and merges those states. Welford and max-and-sum may
instead have one operand, of plain elements. A state whose Max is -inf has Sum 0.
"""


def identity(reducer: str, dtypes: Sequence[DType]) -> list[Constant]:
    """The state that changes nothing."""
    least, greatest = dtypes[0].limits
    first: dict[str, bool | int | float] = {
        **dict.fromkeys(("max", "fmax", "argmax", "max_and_sum"), least),
        **dict.fromkeys(("min", "fmin", "argmin"), greatest),
        **dict.fromkeys(("mul", "and"), 1),
        "bitwise_and": -1 if dtypes[0].is_signed else greatest,
    }
    rest = dtypes[-1].limits[1] if reducer in ("argmax", "argmin") else 0
    return [Constant(first.get(reducer, 0), dtypes[0]), *(Constant(rest, t) for t in dtypes[1:])]
