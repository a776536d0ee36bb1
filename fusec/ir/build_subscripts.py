"""NumPy's subscripts, for reading."""

from collections.abc import Sequence
from functools import partial, reduce
from types import EllipsisType
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.build_shapes import ShapeBuilder, element_count
from fusec.ir.build_values import Size, Value, as_operand, may_be_unit
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand
from fusec.ir.verify import MAX_AXES
from fusec.symbolic import ONE, ZERO, Call, Expr, ceil_div, is_negative, maximum, minimum, select


class Range(NamedTuple):
    start: Size | None = None
    stop: Size | None = None
    step: Size | None = None


Subscript = Size | Range | EllipsisType | None


class Picks(NamedTuple):
    """A subscript with one item for each axis."""

    items: list[Range | Operand]
    new_axes: list[bool]  # for each axis of the selection: whether a None made it
    index_shape: list[Expr]  # to which the index tensors broadcast
    place: int  # how many ranges come before the first index
    is_apart: bool  # something parts the indices, so NumPy puts their axes first

    def order(self, rank: int) -> list[int]:
        """The permutation from index axes at `place` to where NumPy has them."""
        end = self.place + len(self.index_shape)
        moved = [*range(self.place, end), *range(self.place), *range(end, rank)]
        return moved if self.is_apart else list(range(rank))


def _shortened(size: Expr, count: Expr) -> Expr:
    """`size` less `count`, or 0. It stays as small however often a size is shortened."""
    for atom in size.atoms:
        if isinstance(atom, Call) and atom.function == "min":
            for whole, gone in (atom.args, atom.args[::-1]):
                if size + Expr.of(atom) == whole:
                    return whole - minimum(gone + count, whole)
    return size - minimum(count, size)


def _clamped(bound: Expr, size: Expr) -> Expr:
    """Where a bound of a slice falls, in [0, size]. A negative one counts from the end."""
    return select(is_negative(bound), _shortened(size, -bound), minimum(bound, size))


class SubscriptBuilder(ShapeBuilder):
    def subscript(self, x: Value, items: Sequence[Subscript]) -> str:
        """`x[items]`. A negative index counts from the end, in a tensor too."""
        x = self._tensor(x)
        picks, shape = self._picks(x, items), self.shape(x)
        bounds, steps, indices = {}, {}, {}
        gone: list[int] = []
        for position, item in enumerate(picks.items):
            if isinstance(item, Range):
                steps[position] = self._step(item)
                bounds[position] = self.slice_bounds(item, steps[position], shape[position])
            elif self._is_data(item):
                indices[position - len(gone)] = item
            else:
                bounds[position] = self._element(item, shape[position])
                gone.append(position)
        x = self.slice(x, bounds)
        for position, step in steps.items():
            x = self._stepped(x, position, step)
        x = self.squeeze(x, gone)
        if indices:
            x = self._looked_up(x, indices, picks)
        return self.broadcast(x, picks.new_axes)

    def flip(self, x: Value, *, axis: int | Sequence[int] | None = None) -> str:
        x = self._tensor(x)
        for position in self._positions(range(len(self.axes(x))) if axis is None else axis, x):
            if not self.axes(x)[position].is_broadcast:
                x = self._stepped(x, position, -ONE)
        return x

    def _is_data(self, item: object) -> bool:
        """Whether it is an index that no expression of sizes gives."""
        return isinstance(item, str) and self._known_size(item) is None

    def _picks(self, x: str, given: Sequence[Subscript]) -> Picks:
        rank = len(self.axes(x))
        items = [*given, ...] if ... not in given else list(given)
        used = sum(item is not None for item in items) - 1
        if items.count(...) > 1:
            raise Refusal("a subscript may hold only one `...`")
        indices = {
            at: self._subscript_index(item)
            for at, item in enumerate(items)
            if not isinstance(item, Range | EllipsisType | None)
        }
        if used > rank:
            raise Refusal(f"{self.describe(x)} has {rank} axes, but {used} are subscripted")
        index_shape = self._common_shape(list(indices.values()))
        first = min(indices, default=0)
        is_apart = bool(indices) and max(indices) - first >= len(indices)
        picked: list[Range | Operand] = []
        new_axes, place = [False] * len(index_shape) * is_apart, 0
        for at, item in enumerate(items):
            if at == first:
                place = len(picked)
                new_axes += [False] * len(index_shape) * (not is_apart)
            if at in indices:
                picked.append(indices[at])
            elif item is None:
                new_axes.append(True)
            else:
                ranges = [item] if isinstance(item, Range) else [Range()] * (rank - used)
                picked += ranges
                new_axes += [False] * len(ranges)
        return Picks(picked, new_axes, index_shape, place, is_apart)

    def _subscript_index(self, item: Size) -> Operand:
        if self.fusion.dtype_of(as_operand(item)) is DType.BOOL:
            problem = "a bool is no subscript, as the shape would depend on the data"
            raise Refusal(f"{problem}: write where(mask, x, 0)")
        return self._index(item)

    def _common_shape(self, indices: Sequence[Operand]) -> list[Expr]:
        shape = [ONE] * max((len(self.axes(each)) for each in indices), default=0)
        for each in indices:
            for at, size in enumerate(own := self.shape(each), -len(own)):
                if may_be_unit(shape[at]) and size != 1:
                    shape[at] = size
                elif not may_be_unit(size):
                    self.require(size, "==", shape[at], "the indices of a subscript must broadcast")
        return shape

    def _looked_up(self, x: str, indices: dict[int, Operand], picks: Picks) -> str:
        """One lookup, in a view of `x` that has the indexed axes as one."""
        shape, place = self.shape(x), picks.place
        rest = [position for position in range(len(shape)) if position not in indices]
        sizes, kept = [shape[at] for at in indices], [shape[at] for at in rest]
        rank = len(picks.index_shape)
        parts = [
            self._from_start(*each, rank) for each in zip(indices.values(), sizes, strict=True)
        ]
        x = self._permuted(x, [*rest[:place], *indices, *rest[place:]])
        x = self.reshape(x, [*kept[:place], element_count(sizes), *kept[place:]])
        x = self.index_select(x, self._flat_index(parts, sizes), axis=place)
        return self._permuted(x, picks.order(len(self.axes(x))))

    def _permuted(self, x: str, order: Sequence[int]) -> str:
        return x if list(order) == sorted(order) else self.permute(x, order)

    def _from_start(self, index: Operand, size: Expr, rank: int) -> Operand:
        """`index` as an int64 of `rank` axes, with `size` added where it is negative."""
        is_signed = self.fusion.dtype_of(index).is_signed
        wide: Operand = self._as_type(self._tensor(index), DType.INT64)
        if is_signed:
            wrapped = self.elementwise("add", wide, size)
            wide = self.elementwise("where", self.elementwise("lt", wide, 0), wrapped, wide)
        own = len(self.axes(wide))
        return self.broadcast(wide, [True] * (rank - own) + [False] * own)

    def _flat_index(
        self, parts: Sequence[Operand], sizes: Sequence[Expr], trusted: Sequence[int] = ()
    ) -> Operand:
        """The row-major position, or -1 where a part that is not `trusted` is out of range."""
        if len(parts) == 1:
            return parts[0]
        flat, tests = parts[0], []
        for position, (part, size) in enumerate(zip(parts, sizes, strict=True)):
            if position:
                flat = self.elementwise("add", self.elementwise("mul", flat, size), part)
            if position not in trusted:
                tests += [self.elementwise("ge", part, 0), self.elementwise("lt", part, size)]
        if not tests:
            return flat
        return self.elementwise("where", reduce(partial(self.elementwise, "and"), tests), flat, -1)

    def _element(self, item: Size, size: Expr) -> tuple[Expr, Expr]:
        given = self.size(item)
        index = given + is_negative(given) * size
        reason = f"the subscript {given} must lie inside an axis of size {size}"
        self.require(-given, "<=", size, reason)
        self.require(given + 1, "<=", size, reason)
        return index, index + 1

    def _step(self, item: Range) -> Expr:
        return ONE if item.step is None else self.size(item.step)

    def slice_bounds(self, item: Range, step: Expr, size: Expr) -> tuple[Expr, Expr]:
        """The span from which a range takes its elements."""
        start, stop = (None if end is None else self.size(end) for end in item[:2])
        if step.range[1] < 0:  # mirror it: -1 - i counts from the other end
            first = ZERO if start is None else _clamped(-1 - start, size)
            last = size if stop is None else _clamped(-1 - stop, size)
            return size - maximum(last, first), size - first
        self.require(ONE, "<=", step, "a slice's step must be positive, or a negative constant")
        first = ZERO if start is None else _clamped(start, size)
        skipped = (start or ZERO) - (stop or ZERO)
        if (start is None or start.range[0] >= 0) and (stop is None or stop.range[1] < 0):
            return first, first + _shortened(size, skipped)
        return first, size if stop is None else maximum(_clamped(stop, size), first)

    def _stepped(self, x: str, position: int, step: Expr) -> str:
        if step == 1:
            return x
        shape = self.shape(x)
        size, backward = shape[position], step.range[1] < 0
        count = ceil_div(size, -step if backward else step)
        if backward or step.constant is None or len(shape) == MAX_AXES:
            index = self.iota(count, size - 1 if backward else 0, step)
            return self.index_select(x, index, axis=position)
        if count * step != size:
            widths = [(ZERO, ZERO)] * len(shape)
            widths[position] = ZERO, count * step - size
            x = self.pad(x, widths)
        x = self.reshape(x, [*shape[:position], count, step, *shape[position + 1 :]])
        return self.squeeze(self.slice(x, {position + 1: (ZERO, ONE)}), position + 1)
