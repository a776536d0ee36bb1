"""The builder's ops that make, rearrange and index tensors. All keep their operand's type."""

from collections.abc import Sequence
from functools import partialmethod

from fusec.errors import Refusal
from fusec.ir import transforms
from fusec.ir.axes import Axis, AxisKind, Transform, TransformKind
from fusec.ir.build_values import Size, Value, ValueBuilder, as_operand, may_be_unit
from fusec.ir.dtypes import DType, promote
from fusec.ir.ops import (
    Cat,
    Constant,
    Elementwise,
    Eye,
    Gather,
    Iota,
    Operand,
    Pad,
    Random,
    Rearrange,
    Scatter,
    Take,
)
from fusec.ir.size_arithmetic import apply_to_sizes
from fusec.ir.verify import MAX_AXES
from fusec.symbolic import (
    ONE,
    ZERO,
    Expr,
    ceil_div,
    exact_quotient,
)


def element_count(sizes: Sequence[Expr]) -> Expr:
    count: Expr | None = ONE
    for size in sizes:
        count = count and apply_to_sizes("mul", [count, size])
    if count is None:
        raise Refusal("the number of elements is too large or too involved an expression")
    return count


def remaining(old: list[Expr], given: list[Expr]) -> Expr:
    """The size that -1 stands for."""
    if ZERO in given:
        raise Refusal("beside a size of 0, -1 could stand for any size: write it out")
    left = list(old)
    unmatched: list[Expr] = []
    for size in given:
        (left.remove if size in left else unmatched.append)(size)
    count, divisor = element_count(left), element_count(unmatched)
    return exact_quotient(count, divisor) or ceil_div(count, divisor)


class ShapeBuilder(ValueBuilder):
    def _shape(self, shape: Sequence[Size]) -> list[Axis]:
        return [self._sized(self.size(size)) for size in shape]

    def _scalar(self, value: Value, role: str) -> Operand:
        if self.fusion.is_tensor(operand := as_operand(value)):
            raise Refusal(f"{role} must be a scalar, but {self.describe(operand)} is a tensor")
        return operand

    def full(self, shape: Sequence[Size], value: Value, dtype: DType = DType.FLOAT) -> str:
        value = as_operand(value)
        if self.fusion.is_tensor(value):
            return self.expand(self.cast(value, dtype), shape)
        return self._define(
            Elementwise((self._result(dtype, self._shape(shape)),), (value,), "set")
        )

    def iota(
        self, size: Size, start: Value = 0, step: Value = 1, dtype: DType | None = None
    ) -> str:
        operands = self._scalar(start, "iota's start"), self._scalar(step, "iota's step")
        dtype = dtype or promote([DType.INT64], list(map(self.fusion.dtype_of, operands)))
        return self._define(Iota((self._result(dtype, self._shape([size])),), operands))

    def eye(self, size: Size, dtype: DType = DType.FLOAT) -> str:
        return self._define(Eye((self._result(dtype, self._shape([size, size])),), ()))

    def rand(
        self, shape: Sequence[Size], seed: Value, offset: Value = 0, dtype: DType = DType.FLOAT
    ) -> str:
        return self._random("uniform", shape, dtype, seed, offset)

    def randn(
        self, shape: Sequence[Size], seed: Value, offset: Value = 0, dtype: DType = DType.FLOAT
    ) -> str:
        return self._random("normal", shape, dtype, seed, offset)

    def _random(self, distribution: str, shape: Sequence[Size], dtype: DType, *state: Value) -> str:
        if not dtype.is_float:
            raise Refusal(f"random numbers are floating, and {dtype} is not")
        operands = tuple(map(as_operand, state))
        for each in operands:
            if self.axes(each) or not self.fusion.dtype_of(each).is_integer:
                wanted = "a seed or an offset is an integer scalar or 0-d tensor"
                raise Refusal(f"{wanted}, which {self.describe(each)} is not")
        result = self._result(dtype, self._shape(shape))
        return self._define(Random((result,), operands, distribution))

    def permute(self, x: Value, order: Sequence[int]) -> str:
        x = self._tensor(x)
        root = [self._like(axis) for axis in self.axes(x)]
        if len(order) != len(root):
            raise Refusal(
                f"permute needs all {len(root)} axes of {self.describe(x)}, not {len(order)}"
            )
        logical = [root[position] for position in self._positions(order, x)]
        result = self._result(self.fusion[x].dtype, logical, root)
        return self._define(Rearrange((result,), (x,), "permute"))

    def expand(self, x: Value, shape: Sequence[Size]) -> str:
        """Stretch axes of size 1 without copying; -1 keeps an axis's size."""
        sizes = [self.size(size) for size in shape]
        x = self._with_rank(self._tensor(x), len(sizes), [sizes])
        axes = []
        for axis, size in zip(self.axes(x), sizes, strict=True):
            size = axis.size if size == -1 else size
            if axis.size != 1:
                self.require(axis.size, "==", size, "expand stretches only axes of size 1")
            if axis.is_broadcast and size != 1:
                axes.append(self.fusion.new_axis(AxisKind.BROADCAST, ONE, size))
            else:
                axes.append(self._like(axis))
        return self._define(Rearrange((self._result(self.fusion[x].dtype, axes),), (x,), "expand"))

    def dense(self, x: Value) -> str:
        """`x` with every element of its expanded axes stored."""
        x = self._tensor(x)
        if all(axis.expanded is None for axis in self.axes(x)):
            return x
        result = self._result(self.fusion[x].dtype, self._shape(self.shape(x)))
        return self._define(Rearrange((result,), (x,), "repeat"))

    def reshape(self, x: Value, shape: Sequence[Size]) -> str:
        x = self._tensor(x)
        old, new = self.shape(x), [self.size(size) for size in shape]
        if len(new) > MAX_AXES:
            raise Refusal(f"this needs {len(new)} axes, more than the limit of {MAX_AXES}")
        if new.count(-ONE) > 1 or any(size.range[1] < -1 for size in new):
            raise Refusal(f"the shape {new} may hold one -1, and no other negative size")
        if -ONE in new:
            new[new.index(-ONE)] = remaining(old, [size for size in new if size != -1])
        if old == new:
            return x
        reason = f"a reshape from {old} to {new} must keep the number of elements"
        count = element_count(new)
        self.require(element_count(old), "==", count, reason)
        kept = [size for size in new if size != 1]
        # An axis of at most 1 may be empty, so it goes only if the others make up the count.
        spare = element_count([size for size in old if not may_be_unit(size)]) == count != 0
        units = [at for at, size in enumerate(old) if size == 1 or (spare and may_be_unit(size))]
        x = self.squeeze(x, units if kept else range(len(old)))
        if kept and kept != self.shape(x):
            x = self._with_rank(x, max(1, len(self.axes(x))))
            root, logical, steps = transforms.reshape(self.fusion, self.shape(x), kept)
            result = self._result(self.fusion[x].dtype, logical, root, steps)
            x = self._define(Rearrange((result,), (x,), "reshape"))
        return self.broadcast(x, [size == 1 for size in new])

    def unsqueeze(self, x: Value, *, axis: int) -> str:
        x = self._tensor(x)
        rank = len(self.axes(x)) + 1
        if not -rank <= axis < rank:
            raise Refusal(f"a new axis of {self.describe(x)} goes at {-rank} to {rank - 1}")
        return self.broadcast(x, [position == axis % rank for position in range(rank)])

    def _resized(self, x: str, widths: Sequence[tuple[Expr, Expr]]) -> str:
        root, logical, steps = [], [], []
        for axis, (left, right) in zip(self.axes(x), widths, strict=True):
            if left == 0 and right == 0:
                root.append(self._like(axis))
                logical.append(root[-1])
                continue
            root.append(self.fusion.new_axis(AxisKind.ITERATION, axis.size, rfactor=True))
            logical.append(self._sized(axis.size + left + right, rfactor=True))
            steps.append(
                Transform(TransformKind.RESIZE, (root[-1],), (logical[-1],), (left, right))
            )
        return self._result(self.fusion[x].dtype, logical, root, steps)

    def pad(self, x: Value, widths: Sequence[Sequence[Size]], value: Value = 0) -> str:
        x = self._tensor(x)
        if len(widths) != len(self.axes(x)) or any(len(pair) != 2 for pair in widths):
            rank = len(self.axes(x))
            raise Refusal(
                f"pad needs one [before, after] for each of the {rank} axes of {self.describe(x)}"
            )
        fill = self._scalar(value, "the value of a pad")
        self._note_if_changed(fill, self.fusion[x].dtype)
        result = self._resized(x, [(self.size(low), self.size(high)) for low, high in widths])
        return self._define(Pad((result,), (x, fill)))

    def slice(self, x: str, bounds: dict[int, tuple[Expr, Expr]]) -> str:
        """Keep [start, stop) of the given axes, which must lie inside them."""
        widths = [(ZERO, ZERO)] * len(self.axes(x))
        for position, (start, stop) in bounds.items():
            widths[position] = -start, stop - self.shape(x)[position]
        if all(pair == (ZERO, ZERO) for pair in widths):
            return x
        return self._define(Rearrange((self._resized(x, widths),), (x,), "slice"))

    def narrow(self, x: Value, start: Size, length: Size, *, axis: int) -> str:
        """A slice that is refused, not clamped, if it does not lie inside `x`."""
        x, first = self._tensor(x), self.size(start)
        return self.slice(x, {self.position(axis, x): (first, first + self.size(length))})

    def cat(self, parts: Sequence[Value], *, axis: int = 0) -> str:
        tensors = [self._tensor(part) for part in parts]
        if not tensors:
            raise Refusal("cat needs at least one tensor")
        axis, shape = self.position(axis, tensors[0]), self.shape(tensors[0])
        ends = [ZERO]
        for part in tensors:
            if len(own := self.shape(part)) != len(shape):
                first, other = self.describe(tensors[0]), self.describe(part)
                ranks = f"{first} has {len(shape)} axes and {other} has {len(own)}"
                raise Refusal(f"cat needs tensors of one rank, but {ranks}")
            for position, (size, wanted) in enumerate(zip(own, shape, strict=True)):
                if position != axis:
                    self.require(size, "==", wanted, f"cat's parts must agree on axis {position}")
            ends.append(ends[-1] + own[axis])
        if len(tensors) == 1:
            return tensors[0]
        dtype = promote([self.fusion[part].dtype for part in tensors], [])
        padded = []
        for part, start, end in zip(tensors, ends, ends[1:], strict=False):
            widths = [(ZERO, ZERO)] * len(shape)
            widths[axis] = start, ends[-1] - end
            padded.append(self.pad(self._as_type(part, dtype), widths, Constant(0, dtype)))
        axes = [self._like(*column) for column in zip(*map(self.axes, padded), strict=True)]
        axes[axis] = self._sized(ends[-1])
        return self._define(Cat((self._result(dtype, axes),), tuple(padded), axis, tuple(ends[1:])))

    def _index(self, value: Value, like: str | None = None) -> Operand:
        index = as_operand(value)
        if not (dtype := self.fusion.dtype_of(index)).is_integer:
            problem = f"{self.describe(index)} is {dtype}"
            raise Refusal(f"an index must be of an integer type, but {problem}")
        if like and len(self.axes(index)) != len(self.axes(like)):
            own, wanted = (f"{self.describe(x)} has {len(self.axes(x))}" for x in (index, like))
            raise Refusal(f"an index has the rank of what it indexes, but {own} axes and {wanted}")
        return index

    def index_select(self, x: Value, index: Value, *, axis: int) -> str:
        """NumPy's `take`."""
        x, index = self._tensor(x), self._index(index)
        axis, old = self.position(axis, x), self.axes(x)
        axes = [self._like(each) for each in (*old[:axis], *self.axes(index), *old[axis + 1 :])]
        result = self._result(self.fusion[x].dtype, axes)
        return self._define(Take((result,), (x, index), axis, len(self.axes(index))))

    def _covers(self, x: str, index: Operand, skipped: int | None) -> None:
        for position, axis in enumerate(self.axes(x)):
            if position != skipped and axis.size == 1:  # the op would let it broadcast
                reason = f"{self.describe(x)} must be as long as the index on axis {position}"
                self.require(self.shape(index)[position], "<=", ONE, reason)

    def gather(self, x: Value, index: Value, *, axis: int) -> str:
        x = self._tensor(x)
        axis, index = self.position(axis, x), self._index(index, x)
        self._covers(x, index, axis)
        axes = [
            # An index of size 1 picks the first of a longer table: that is no broadcast.
            self._sized(size)
            if position == axis or table.is_broadcast
            else self.fusion.new_axis(AxisKind.ITERATION, size)
            for position, (table, size) in enumerate(
                zip(self.axes(x), self.shape(index), strict=True)
            )
        ]
        result = self._result(self.fusion[x].dtype, axes)
        return self._define(Gather((result,), (x, index), axis, "torchGather"))

    def scatter(
        self,
        x: Value,
        index: Value,
        src: Value,
        *,
        axis: int,
        accumulate: bool | str = False,
        mask: Value | None = None,
    ) -> str:
        x = self._tensor(x)
        axis, index = self.position(axis, x), self._index(index, x)
        dtype, rank = self.fusion[x].dtype, len(self.axes(x))
        self._note_if_changed(src := as_operand(src), dtype)
        is_cut = self.fusion.dtype_of(src).is_float and not dtype.is_float
        if accumulate and is_cut and not isinstance(src, Constant):
            problem = f"{self.describe(src)} is cast to {dtype} before it is accumulated"
            advice = f"cast {self.describe(x)} to keep its fractions"
            self.fusion.note(f"{problem}: {advice}", self.location)
        operands = [x, index]
        for value, wanted in [(src, dtype)] + ([] if mask is None else [(mask, DType.BOOL)]):
            each = as_operand(value)
            if isinstance(each, str) and self.fusion.is_tensor(each):
                each = self._with_rank(self._as_type(each, wanted), rank)
            operands.append(each)
        result = self._result(dtype, self._shape(self.shape(x)))
        loop = tuple(self.fusion.new_axis(AxisKind.ITERATION, size) for size in self.shape(index))
        self.fusion.put(self.fusion[result]._replace(loop=loop, scatter_loop=loop))
        combine = accumulate if isinstance(accumulate, str) else "add" if accumulate else None
        return self._define(Scatter((result,), tuple(operands), axis, combine))

    scatter_max = partialmethod(scatter, accumulate="max")
    scatter_min = partialmethod(scatter, accumulate="min")
    scatter_mul = partialmethod(scatter, accumulate="mul")
