"""The ops, and for each, once, how its result's axes relate to its operands'."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import copysign
from typing import ClassVar, NamedTuple, TypeVar, dataclass_transform

from fusec.ir.axes import Axis, Domain
from fusec.ir.dtypes import DType
from fusec.ir.enums import Word
from fusec.ir.reducers import REDUCERS, Reducer
from fusec.ir.tensor import Tensor
from fusec.symbolic import Expr


class Constant(NamedTuple):
    value: bool | int | float
    dtype: DType

    def __eq__(self, other: object) -> bool:
        """Unlike the numbers, 0.0 and -0.0 differ, so that no table takes one for the other."""
        if not isinstance(other, Constant) or not tuple.__eq__(self, other):
            return False
        return self.value != 0 or copysign(1, self.value) == copysign(1, other.value)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.value)


Operand = str | Constant | Expr
"""A tensor or scalar by name, a literal, or an int64 expression of sizes."""


class Relation(Word):
    SAME = "same"  # read at the result's index; the sizes agree unless the operand broadcasts
    WITHIN = "within"  # read at the result's index; the operand may be longer
    INDEXED = "indexed"  # read at a position that the index operand gives
    DROPPED = "dropped"  # a broadcast that the result lacks


Link = tuple[Relation, Axis | None]


def _same(axes: Sequence[Axis]) -> list[Link]:
    return [(Relation.SAME, axis) for axis in axes]


_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True)
def record(cls: _Class) -> _Class:
    """Frozen for the type checker alone, which takes a third of the time to define."""
    dataclass(eq=False, repr=False)(cls)
    return cls


@record
class _Op:
    """Results are named; several results (Welford's) are siblings, with one loop nest."""

    results: tuple[str, ...]
    operands: tuple[Operand, ...]

    needs_loops: ClassVar[bool] = False  # so a reader cannot compute just the element that it wants
    runs_alone: ClassVar[bool] = False  # lowering added it, with a block that suits nothing else
    verb: ClassVar[str] = ""  # for messages: what its `carried` axes are

    def links(self, position: int, result: Tensor) -> list[Link]:
        """For each of the `axes` of the tensor operand at `position`, what it is to `result`."""
        return _same(result.root)

    def carried(self, result: Tensor) -> Domain:
        """The logical axes of `result` along which it carries state from element to element."""
        return ()

    @property
    def direction(self) -> int:
        """1 or -1 if it must go along its `carried` axes upward or downward; 0 for any order."""
        return 0

    @property
    def ends_kernel(self) -> bool:
        """Whether only a later kernel can read its result."""
        return False

    @property
    def indexed_axis(self) -> int | None:
        """The axis of operand 0 along which operand 1 gives positions."""
        return None

    @property
    def base(self) -> str | None:
        """The operand that its result starts as, and of which it changes only some elements."""
        return None


@record
class Elementwise(_Op):
    """A row of `FUNCTIONS`. `full` is a `set` whose operand is a scalar."""

    function: str

    @property
    def ends_kernel(self) -> bool:
        return self.function == "segmenter_set"


@record
class Rearrange(_Op):
    """A copy whose meaning lies in the result's domains.

    `kind` is "permute", "reshape", "slice", "expand" or "repeat".
    """

    kind: str


class Pad(_Op):
    """Operands: the tensor and the scalar that fills. The widths are the result's resizes."""


@record
class Broadcast(_Op):
    flags: tuple[bool, ...]  # per result axis: whether it is new

    def links(self, position: int, result: Tensor) -> list[Link]:
        return _same([axis for axis, new in zip(result.root, self.flags, strict=True) if not new])


@record
class Squeeze(_Op):
    flags: tuple[bool, ...]  # per operand axis: whether it is removed

    def links(self, position: int, result: Tensor) -> list[Link]:
        kept = iter(_same(result.root))
        return [(Relation.DROPPED, None) if gone else next(kept) for gone in self.flags]


@record
class Cat(_Op):
    """The operands are padded to the result's size; operand k supplies [ends[k - 1], ends[k])."""

    axis: int
    ends: tuple[Expr, ...]


@record
class _Accumulation(_Op):
    """It has an operand for each part of its reducer's state, or one of plain elements."""

    reducer: str

    needs_loops = True

    @property
    def row(self) -> Reducer:
        return REDUCERS[self.reducer]


class Reduce(_Accumulation):
    """Merges states along the result's reduction axes. It has a result for each part."""

    verb = "reduced"

    def carried(self, result: Tensor) -> Domain:
        return tuple(axis for axis in result.logical if axis.is_reduction)


class Matmul(Reduce):
    """A sum that was written as a matrix product, so that the planner may give it to cuBLAS."""


@record
class Scan(_Accumulation):
    """Each element is the finished state of all up to it or, in `reverse`, of all from it on."""

    axis: int
    reverse: bool = False

    verb = "scanned"

    @property
    def direction(self) -> int:
        return -1 if self.reverse else 1

    def carried(self, result: Tensor) -> Domain:
        return (result.logical[self.axis],)


@record
class Sort(_Op):
    """A stable sort, in which NaN is the largest. Results: the values, and their int64 positions.

    Top-k is a slice of them; only as much is sorted as the slices read.
    """

    axis: int
    descending: bool = False

    needs_loops = True
    verb = "sorted"

    def carried(self, result: Tensor) -> Domain:
        return (result.logical[self.axis],)


class Iota(_Op):
    """Operands: the scalars start and step."""


class Eye(_Op):
    """1 where the two indices are equal."""


@record
class Random(_Op):
    """Operands: seed and offset, as scalars or 0-d tensors.

    `distribution` is "uniform", on [0, 1), or "normal". An element's value depends only on
    the seed, the offset and its row-major position.
    """

    distribution: str

    def links(self, position: int, result: Tensor) -> list[Link]:
        return []


@record
class _Indexing(_Op):
    axis: int

    @property
    def indexed_axis(self) -> int:
        return self.axis


@record
class Take(_Indexing):
    """NumPy's `take`, which is also `select` and `embedding`. Operands: table and index."""

    index_rank: int

    def links(self, position: int, result: Tensor) -> list[Link]:
        links, end = _same(result.root), self.axis + self.index_rank
        if position == 1:
            return links[self.axis : end]
        return [*links[: self.axis], (Relation.INDEXED, None), *links[end:]]


@record
class Gather(_Indexing):
    """Operands: table and an index of the same rank.

    `kind` is "torchGather", whose table may be longer than the index on the other axes, or
    "takeAlongAxis" or "indexSelect", in which those axes agree or broadcast.
    """

    kind: str

    def links(self, position: int, result: Tensor) -> list[Link]:
        if position == 1:
            return _same(result.root)
        relation = Relation.WITHIN if self.kind == "torchGather" else Relation.SAME
        links: list[Link] = [(relation, axis) for axis in result.root]
        links[self.axis] = Relation.INDEXED, None
        return links


@record
class Scatter(_Indexing):
    """Operands: base, index, source and, optionally, a mask. It loops over its index."""

    accumulate: str | None = None  # "add", "mul", "max" or "min"

    needs_loops = True

    @property
    def ends_kernel(self) -> bool:
        return True

    @property
    def base(self) -> str:
        return str(self.operands[0])

    def links(self, position: int, result: Tensor) -> list[Link]:
        if position == 0:
            return _same(result.root)
        relation = Relation.WITHIN if position == 2 else Relation.SAME
        return [(relation, axis) for axis in result.initial_loop]


Op = (
    Elementwise
    | Rearrange
    | Pad
    | Broadcast
    | Squeeze
    | Cat
    | Reduce
    | Scan
    | Sort
    | Iota
    | Eye
    | Random
    | Take
    | Gather
    | Scatter
)
"""Every op, so that a `match` on one can end in `assert_never`."""


def identity(reducer: str, dtypes: Sequence[DType]) -> list[Constant]:
    """The state that changes nothing."""
    return list(map(Constant, REDUCERS[reducer].start(dtypes), dtypes))
