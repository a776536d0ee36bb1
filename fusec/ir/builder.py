"""Making a fusion from Python, with the meaning that the short form gives each op.

b = Builder()
x = b.input("x", DType.FLOAT, ["M", "N"])
b.output("y", b.elementwise("sub", x, b.max(x, axis=1, keepdims=True)))
fusion = b.finish()
"""

from collections.abc import Sequence

from fusec.errors import Refusal
from fusec.ir.axes import AxisKind, Domain
from fusec.ir.build_assignments import AssignmentBuilder
from fusec.ir.build_shapes import element_count
from fusec.ir.build_subscripts import Range
from fusec.ir.build_values import Size, Value, as_operand
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Matmul, Operand, Reduce, Scan, Sort
from fusec.ir.promotion import ranked_type
from fusec.ir.sizes import open_requirements
from fusec.ir.tensor import Memory, Tensor
from fusec.ir.verify import MAX_AXES, verify
from fusec.symbolic import ONE, ZERO, symbol

__all__ = ["Builder", "Range"]

Axes = int | Sequence[int] | None


def _drop_dead(fusion: Fusion) -> None:
    """Remove what no output needs, inputs excepted."""
    live = set(fusion.upstream([*fusion.inputs, *fusion.outputs]))
    for name in [name for name in reversed(fusion.tensors) if name not in live]:
        fusion.remove(name)


class Builder(AssignmentBuilder):
    """Each op's method takes and returns operands: names, constants or expressions of sizes."""

    def input(
        self,
        name: str,
        dtype: DType,
        shape: Sequence[Size],
        order: Sequence[int] | None = None,
        strided: Sequence[int] = (),
        expanded: Sequence[int] = (),
    ) -> str:
        """A tensor input. A string in `shape` names a size, or an integer scalar input.

        An `expanded` axis has one element in memory, whatever its size.
        """
        if len(shape) > MAX_AXES:
            raise Refusal(f"{name} has {len(shape)} axes, more than the limit of {MAX_AXES}")
        named = self.fusion.tensors
        sizes = [symbol(s) if isinstance(s, str) and s not in named else s for s in shape]
        if outside := [axis for axis in expanded if not -len(shape) <= axis < len(shape)]:
            raise Refusal(f"{name} has {len(shape)} axes, and so no axis {outside[0]} to expand")
        repeated = {axis % len(shape) for axis in expanded}
        axes = tuple(
            self.fusion.new_axis(AxisKind.BROADCAST, ONE, size)
            if position in repeated and size != 1
            else self._sized(size)
            for position, size in enumerate(map(self.size, sizes))
        )
        self._add_input(Tensor.plain(name, dtype, axes, self.location))
        self._lay_out(name, order, strided)
        return name

    def _lay_out(self, name: str, order: Sequence[int] | None, strided: Sequence[int]) -> None:
        tensor = self.fusion[name]
        axes = tensor.axes
        allocation: Domain | None = None
        if order is not None:
            if len(order) != len(axes):
                raise Refusal(f"order needs all {len(axes)} axes of {name}, not {len(order)}")
            ordered = tuple(axes[position] for position in self._positions(order, name))
            if ordered != axes:
                allocation = ordered + tuple(a for a in tensor.logical if a.is_reduction)
        free = [axes[position] for position in sorted(self._positions(strided, name))]
        stored = tuple(axis for axis in free if not axis.is_broadcast)
        self.fusion.put(tensor._replace(allocation=allocation, strided=stored))

    def output(
        self,
        name: str,
        value: Value,
        dtype: DType | None = None,
        order: Sequence[int] | None = None,
        inplace: str | None = None,
        is_last: bool = False,
    ) -> Operand:
        """Store `value` as the output `name`. Returns what later ops read: the value, uncast.

        `is_last` is as for `name`.
        """
        fusion, value = self.fusion, as_operand(value)
        strided: list[int] = []
        if inplace is not None:
            target = self._overwritten(name, value, inplace)
            own = [target.axes.index(axis) for axis in target.memory_order]
            if dtype not in (None, target.dtype) or (order is not None and list(order) != own):
                raise Refusal(f"{name} is stored over {inplace}, so it has its type and order")
            dtype, order = target.dtype, own
            strided = [target.axes.index(axis) for axis in target.strided]
            fusion.inplace[name] = inplace
        if fusion.is_tensor(value) or dtype is None:
            stored: Operand = self.dense(value)
            stored = self.cast(stored, dtype or fusion.dtype_of(stored))
        else:
            stored = self.full([], value, dtype)
        self.name(stored, name, is_last and stored == value)
        fusion.put(fusion[name]._replace(memory=Memory.GLOBAL))
        if name not in fusion.inputs:
            self._lay_out(name, order, strided)
        fusion.outputs.append(name)
        return name if stored == value else value

    def _overwritten(self, name: str, value: Operand, target: str) -> Tensor:
        fusion = self.fusion
        if target not in fusion.inputs or fusion[target].is_scalar:
            choices = ", ".join(each for each in fusion.inputs if fusion.is_tensor(each)) or "none"
            raise Refusal(
                f"{name} can be stored only over a tensor input ({choices}), not {target}"
            )
        own, wanted = self.shape(value), self.shape(target)
        reason = f"{name} {own} is stored over {target} {wanted}, so it must have its shape"
        if len(own) != len(wanted):
            raise Refusal(reason)
        for left, right in zip(own, wanted, strict=True):
            self.require(left, "==", right, reason)
        return fusion[target]

    def finish(self) -> Fusion:
        """The verified fusion, without the ops that no output needs."""
        _drop_dead(self.fusion)
        self.fusion.requirements = open_requirements(self.fusion.requirements)
        verify(self.fusion)
        return self.fusion

    def _to_reduce(self, value: Value, axis: Axes) -> tuple[str, list[int], list[bool]]:
        """The operand, the axes to reduce (at least one), and the flags that put them back."""
        x = self._tensor(value)
        rank = len(self.axes(x))
        positions = sorted(self._positions(range(rank) if axis is None else axis, x))
        flags = [position in positions for position in range(rank)]
        if not positions:
            return self.broadcast(x, [*flags, True]), [rank], flags
        return x, positions, flags

    def _reduce(
        self, reducer: str, operands: Sequence[str], positions: list[int], dtypes: Sequence[DType]
    ) -> tuple[str, ...]:
        results = []
        for dtype in dtypes:
            axes = [
                self.fusion.new_axis(AxisKind.REDUCTION, axis.size)
                if position in positions
                else self._like(axis)
                for position, axis in enumerate(self.axes(operands[0]))
            ]
            results.append(self._result(dtype, axes))
        self._define(Reduce(tuple(results), tuple(operands), reducer))
        return tuple(results)

    def _accumulated(self, x: str, reducer: str) -> str:
        dtype = self.fusion[x].dtype.math
        if reducer in ("welford", "logsumexp") and not dtype.is_float:
            dtype = DType.FLOAT
        elif reducer in ("add", "mul") and not dtype.is_float and dtype.size < 8:
            dtype = DType.INT64
        return self._as_type(x, dtype)

    def reduce(self, reducer: str, x: Value, axis: Axes = None, keepdims: bool = False) -> str:
        """A reduction with one of the `REDUCERS` that have one result."""
        x, positions, flags = self._to_reduce(x, axis)
        x = self._accumulated(x, reducer)
        (result,) = self._reduce(reducer, [x], positions, [self.fusion[x].dtype])
        return self.broadcast(result, flags) if keepdims else result

    def sum(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> str:
        return self.reduce("add", x, axis, keepdims)

    def prod(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> str:
        return self.reduce("mul", x, axis, keepdims)

    def max(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> str:
        return self.reduce("max", x, axis, keepdims)

    def min(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> str:
        return self.reduce("min", x, axis, keepdims)

    def any(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> str:
        return self.reduce("or", self._as_type(self._tensor(x), DType.BOOL), axis, keepdims)

    def all(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> str:
        return self.reduce("and", self._as_type(self._tensor(x), DType.BOOL), axis, keepdims)

    def mean(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> Operand:
        x, positions, flags = self._to_reduce(x, axis)
        count = element_count([self.shape(x)[position] for position in positions])
        total = self.sum(self._accumulated(x, "welford"), axis=positions)
        return self.broadcast(self.elementwise("div", total, count), flags if keepdims else ())

    def welford(self, x: Value, axis: Axes = None) -> tuple[str, ...]:
        """The mean, the sum of squared deviations from it, and the count."""
        x, positions, _ = self._to_reduce(x, axis)
        x = self._accumulated(x, "welford")
        dtype = self.fusion[x].dtype
        return self._reduce("welford", [x], positions, [dtype, dtype, DType.INDEX])

    def var(
        self, x: Value, *, axis: Axes = None, keepdims: bool = False, correction: Value = 0
    ) -> Operand:
        variance, _, flags = self._moments(x, axis, correction)
        return self.broadcast(variance, flags if keepdims else ())

    def var_mean(self, x: Value, axis: Axes, keepdims: bool, correction: Value) -> list[str]:
        variance, mean, flags = self._moments(x, axis, correction)
        return [self.broadcast(each, flags if keepdims else ()) for each in (variance, mean)]

    def _moments(self, x: Value, axis: Axes, correction: Value) -> tuple[Operand, str, list[bool]]:
        """The variance, the mean, and the flags that put the reduced axes back."""
        x, positions, flags = self._to_reduce(x, axis)
        x = self._accumulated(x, "welford")
        count = element_count([self.shape(x)[position] for position in positions])
        freedom = self.elementwise("sub", count, self._scalar(correction, "the correction"))
        mean, squares, _ = self.welford(x, positions)
        return self.elementwise("div", squares, self.elementwise("max", freedom, 0)), mean, flags

    def argmax(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> str:
        return self._position_of("argmax", x, axis, keepdims)

    def argmin(self, x: Value, *, axis: Axes = None, keepdims: bool = False) -> str:
        return self._position_of("argmin", x, axis, keepdims)

    def _position_of(self, reducer: str, x: Value, axis: Axes, keepdims: bool) -> str:
        """Over several axes, the position is row-major among them."""
        x, positions, flags = self._to_reduce(x, axis)
        x = self._accumulated(x, reducer)
        shape = self.shape(x)
        sizes = [shape[position] for position in positions]
        self.require(ONE, "<=", element_count(sizes), f"{reducer} needs at least one element")
        index = ""
        for number, position in enumerate(positions):
            steps = self.iota(sizes[number], 0, element_count(sizes[number + 1 :]))
            part = self.broadcast(steps, [other != position for other in range(len(shape))])
            index = str(self.elementwise("add", index, part)) if index else part
        _, result = self._reduce(
            reducer, [x, index], positions, [self.fusion[x].dtype, DType.INT64]
        )
        return self.broadcast(result, flags) if keepdims else result

    def along(self, operands: Sequence[str], axis: int, dtype: DType) -> str:
        """The result of an op that keeps the shape, and stores every place on `axis`."""
        axes = self._meeting({each: each for each in operands})
        axes[axis] = self._sized(axes[axis].size) if axes[axis].is_broadcast else axes[axis]
        return self._result(dtype, axes)

    def scan(self, reducer: str, x: Value, axis: int, reverse: bool = False) -> str:
        x = self._accumulated(self._tensor(x), reducer)
        axis = self.position(axis, x)
        result = self.along([x], axis, self.fusion[x].dtype)
        return self._define(Scan((result,), (x,), reducer, axis, reverse))

    def cumsum(self, x: Value, *, axis: int, reverse: bool = False) -> str:
        return self.scan("add", x, axis, reverse)

    def cumprod(self, x: Value, *, axis: int, reverse: bool = False) -> str:
        return self.scan("mul", x, axis, reverse)

    def cummax(self, x: Value, *, axis: int, reverse: bool = False) -> str:
        return self.scan("max", x, axis, reverse)

    def cummin(self, x: Value, *, axis: int, reverse: bool = False) -> str:
        return self.scan("min", x, axis, reverse)

    def logcumsumexp(self, x: Value, *, axis: int, reverse: bool = False) -> str:
        return self.scan("logsumexp", x, axis, reverse)

    def recurrence(self, a: Value, b: Value, *, axis: int, reverse: bool = False) -> str:
        """`h[t] = a[t] * h[t - 1] + b[t]`, from 0. The operands broadcast."""
        given = [as_operand(a), as_operand(b)]
        dtype = ranked_type(self.fusion, given, among_tensors=True).math
        dtype = dtype if dtype.is_float else DType.INT64
        shapes = [self.shape(each) for each in given]
        rank = max(map(len, shapes))
        typed = (
            self._as_type(str(x), dtype) if self.fusion.is_tensor(x) else self.full([], x, dtype)
            for x in given
        )
        operands = tuple(self._with_rank(x, rank, shapes) for x in typed)
        axis = self.position(axis, operands[len(shapes[1]) == rank])
        result = self.along(operands, axis, dtype)
        return self._define(Scan((result,), operands, "recurrence", axis, reverse))

    def sort_with_indices(
        self, x: Value, *, axis: int = -1, descending: bool = False
    ) -> tuple[str, str]:
        """The values in order, and where each came from."""
        x = self._tensor(x)
        axis = self.position(axis, x)
        values, indices = (self.along([x], axis, t) for t in (self.fusion[x].dtype, DType.INT64))
        self._define(Sort((values, indices), (x,), axis, descending))
        return values, indices

    def sort(self, x: Value, *, axis: int = -1, descending: bool = False) -> str:
        return self.sort_with_indices(x, axis=axis, descending=descending)[0]

    def argsort(self, x: Value, *, axis: int = -1, descending: bool = False) -> str:
        return self.sort_with_indices(x, axis=axis, descending=descending)[1]

    def topk(self, x: Value, k: Size, *, axis: int = -1, largest: bool = True) -> tuple[str, str]:
        x, count = self._tensor(x), self.size(k)
        size = self.shape(x)[self.position(axis, x)]
        self.require(ZERO, "<=", count, "the k of topk may not be negative")
        self.require(count, "<=", size, f"topk takes no more elements than {self.describe(x)} has")
        values, indices = self.sort_with_indices(x, axis=axis, descending=largest)
        return self.narrow(values, 0, count, axis=axis), self.narrow(indices, 0, count, axis=axis)

    def matmul(self, a: Value, b: Value) -> str:
        """NumPy's. It is a sum over the last axis of a broadcast product."""
        a, b = self._factors(a, b)
        *batch, last = range(len(self.axes(b)))
        turned = self.permute(b, [*batch[:-1], last, batch[-1]]) if batch else b
        return self._contracted(a, turned, f"the rows of {self.describe(b)} {self.shape(b)}")

    def linear(self, x: Value, w: Value, bias: Value | None = None) -> Operand:
        """PyTorch's: `w` has a row for each element of the result's last axis."""
        x, w = self._factors(x, w)
        if len(self.axes(w)) > 2:
            raise Refusal(f"the weight of linear has one or two axes, not {len(self.axes(w))}")
        y = self._contracted(x, w, f"the columns of {self.describe(w)} {self.shape(w)}")
        return y if bias is None else self.elementwise("add", y, bias)

    def _factors(self, *values: Value) -> list[str]:
        factors = [as_operand(each) for each in values]
        for each in factors:
            if not self.axes(each):
                raise Refusal(f"{self.describe(each)} has no axis to contract: write a * b")
        dtype = ranked_type(self.fusion, factors, among_tensors=True).math
        if dtype is DType.BOOL:
            raise Refusal("a matrix product has no meaning on bools; cast its operands")
        wide = dtype if dtype.is_float or dtype.size == 8 else DType.INT64
        return [self._as_type(str(each), wide) for each in factors]

    def _contracted(self, a: str, b: str, others: str) -> str:
        """Over the last axis of both. `others` is what a message calls that of `b`."""
        reason = f"the columns of {self.describe(a)} {self.shape(a)} must be as many as {others}"
        self.require(self.shape(a)[-1], "==", self.shape(b)[-1], reason)
        if min(len(self.axes(a)), len(self.axes(b))) > 1:
            a, b = self.unsqueeze(a, axis=-2), self.unsqueeze(b, axis=-3)
        rank = max(len(self.axes(a)), len(self.axes(b)))
        product = self.elementwise("mul", self._with_rank(a, rank), self._with_rank(b, rank))
        total = self.sum(product, axis=-1)
        return self._define(Matmul((total,), (product,), "add"))
