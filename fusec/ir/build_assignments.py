"""NumPy's subscripts, for assigning. Each gives a new tensor.

With slices alone it is a cat of old and new parts, which fuses like any elementwise op. With an
index from data it is one scatter, whose work follows the elements written.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from math import gcd
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.build_shapes import element_count
from fusec.ir.build_subscripts import Picks, Range, Subscript, SubscriptBuilder
from fusec.ir.build_values import Value, as_operand, may_be_unit
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand
from fusec.symbolic import ONE, ZERO, Expr, as_expr, ceil_div, exact_quotient, is_nonnegative

_MOST_JOINED = 8


class _Span(NamedTuple):
    """Where an item's elements lie on its axis. A negative step starts from the last."""

    start: Expr
    stop: Expr
    step: Expr = ONE

    @property
    def stride(self) -> Expr:
        return -self.step if self.step.range[1] < 0 else self.step

    @property
    def length(self) -> Expr:
        """How many elements it takes."""
        return ceil_div(self.stop - self.start, self.stride)


class _Write(NamedTuple):
    spans: list[_Span]
    positions: str  # on the scattered axis
    source: str


class _Scattering(NamedTuple):
    """Writes to one view of a tensor."""

    view: str
    axis: int
    outer: list[Expr]  # the sources' sizes before the axis
    inner: list[Expr]
    accumulate: bool
    writes: tuple[_Write, ...]


def _are_disjoint(one: Sequence[_Span], other: Sequence[_Span]) -> bool:
    pairs = zip(one, other, strict=True)
    return any(
        is_nonnegative(b.start - a.stop) or is_nonnegative(a.start - b.stop) for a, b in pairs
    )


def _run_length(span: _Span, size: Expr) -> Expr:
    """The longest aligned runs of which both the span and its axis are made."""
    ends = span.start, span.length, size
    if span.step != 1:
        return ONE
    if span.length != 0 and all(exact_quotient(each, span.length) is not None for each in ends):
        return span.length if span.length.range[0] >= 0 else ONE
    return as_expr(gcd(*[scale for each in ends for _, scale in each.terms]) or 1)


class AssignmentBuilder(SubscriptBuilder):
    @cached_property
    def _scatterings(self) -> dict[str, _Scattering]:
        """By the tensor that each gave."""
        return {}

    def assign(
        self, x: Value, items: Sequence[Subscript], value: Value, accumulate: bool | str = False
    ) -> str:
        """`x` after `x[items] = value` or `+=`; `accumulate` may name another function.

        "add" and "sub" count once for each time that an index occurs.
        """
        x, value = self._tensor(x), as_operand(value)
        function = "add" if accumulate is True else accumulate or ""
        dtype, is_sum = self.fusion[x].dtype, function in ("add", "sub")
        if is_sum and self.fusion.dtype_of(value).is_float and not dtype.is_float:
            raise Refusal(f"{self.describe(x)} is {dtype}, so floats cannot be added to it")
        if not function:
            self._note_if_changed(value, dtype)
            value = value if self.fusion.is_tensor(value) else self.full([], value, dtype)
        match items:
            case [str(mask)] if self.axes(mask) and self.fusion[mask].dtype is DType.BOOL:
                return self._masked(x, mask, value, function)
        if is_sum:
            value = self._addend(value, dtype.math, is_negated=function == "sub")
        elif function:
            value = self.elementwise(function, self.subscript(x, items), value)
        picks = self._picks(x, items)
        spans = [self._span(*each) for each in zip(picks.items, self.shape(x), strict=True)]
        source = self._selected(value, picks, spans)
        if any(map(self._moves, picks.items)):
            return self._scattered(x, picks, spans, self._as_type(source, dtype), is_sum)
        source = self.broadcast(source, [not isinstance(item, Range) for item in picks.items])
        return self._spliced(x, spans, source, is_sum)

    def _addend(self, value: Operand, dtype: DType, is_negated: bool) -> Operand:
        given, is_scalar = self.fusion.dtype_of(value), not self.fusion.is_tensor(value)
        if is_negated:  # an integer's negative may wrap in its own type, unless that is a size's
            is_safe = given.is_float or (is_scalar and given is DType.INT64)
            value = self.elementwise("neg", value if is_safe else self.cast(value, dtype))
        return self.full([], value, dtype) if is_scalar else value

    def _moves(self, item: Range | Operand) -> bool:
        """Whether it is an index that the caller gives, in a tensor or a scalar."""
        if isinstance(item, Range):
            return False
        return self._is_data(item) or not self.size(item).names.isdisjoint(self.fusion.inputs)

    def _masked(self, x: str, mask: str, value: Operand, function: str) -> str:
        shape, own = self.shape(x), self.shape(mask)
        if len(own) > len(shape) or len(self.axes(value)) > len(shape) - len(own):
            problem = "a mask covers the first axes, and what is assigned under it only the others"
            raise Refusal(f"{problem}: write where(mask, new, old)")
        for size, wanted in zip(own, shape, strict=False):
            self.require(
                size, "==", wanted, "a mask must have the sizes of the axes that it covers"
            )
        mask = self.broadcast(mask, [at >= len(own) for at in range(len(shape))])
        new = self._fitted(value, shape) if self.fusion.is_tensor(value) else value
        new = self.elementwise(function, x, new) if function else new
        new = self._as_type(str(new), self.fusion[x].dtype)
        return self._as_type(str(self.elementwise("where", mask, new, x)), self.fusion[x].dtype)

    def _span(self, item: Range | Operand, size: Expr) -> _Span:
        if isinstance(item, Range):
            step = self._step(item)
            return _Span(*self.slice_bounds(item, step, size), step)
        return _Span(ZERO, size) if self._is_data(item) else _Span(*self._element(item, size))

    def _selected(self, value: Operand, picks: Picks, spans: Sequence[_Span]) -> str:
        """`value` in the selection's shape, less its None axes, with the index's axes in place."""
        pairs = zip(picks.items, spans, strict=True)
        shape = [span.length for item, span in pairs if isinstance(item, Range)]
        shape[picks.place : picks.place] = picks.index_shape
        order = picks.order(len(shape))
        sizes = (shape[position] for position in order)
        source = self._fitted(value, [ONE if new else next(sizes) for new in picks.new_axes])
        source = self.squeeze(source, [at for at, new in enumerate(picks.new_axes) if new])
        return self._permuted(source, [order.index(at) for at in range(len(order))])

    def _fitted(self, value: Operand, shape: Sequence[Expr]) -> str:
        source, own = self._tensor(value), self.shape(value)
        reason = (
            f"{self.describe(value)} {own} must broadcast to the {list(shape)} that it replaces"
        )
        for size, wanted in zip_longest(own[::-1], shape[::-1], fillvalue=ONE):
            if not may_be_unit(size):
                self.require(size, "==", wanted, reason)
        source = self.squeeze(source, range(len(own) - len(shape)))
        return source if self.shape(source) == list(shape) else self.expand(source, shape)

    def _spliced(self, x: str, spans: Sequence[_Span], source: str, accumulate: bool) -> str:
        """A cat along each axis that is not whole, the outermost axis outside."""
        shape, nested = self.shape(x), [x]
        for position, span in enumerate(spans):
            nested.append(self.slice(nested[-1], {position: (span.start, span.stop)}))
        masks = []
        for position, span in enumerate(spans):
            if span.stride != 1:
                source = self._spread(source, position, span)
                masks.append(self._on_step(position, spans))
            if span.stride != span.step:
                source = self.flip(source, axis=position)
        result = str(self.elementwise("add", nested[-1], source)) if accumulate else source
        result = self._as_type(result, self.fusion[x].dtype)
        for mask in masks:
            kept = self.elementwise("where", mask, result, nested[-1])
            result = self._as_type(str(kept), self.fusion[x].dtype)
        for position, (start, stop, _) in reversed(list(enumerate(spans))):
            before, after = (
                [self.slice(nested[position], {position: bounds})] if bounds[0] != bounds[1] else []
                for bounds in ((ZERO, start), (stop, shape[position]))
            )
            result = self.cat([*before, result, *after], axis=position)
        return result

    def _spread(self, source: str, position: int, span: _Span) -> str:
        """Each element repeated up to the next one's place."""
        shape = self.shape(source)
        outer, count, inner = shape[:position], shape[position], shape[position + 1 :]
        source = self.unsqueeze(source, axis=position + 1)
        source = self.expand(source, [*outer, count, span.stride, *inner])
        source = self.reshape(source, [*outer, count * span.stride, *inner])
        return self.slice(source, {position: (ZERO, span.stop - span.start)})

    def _on_step(self, position: int, spans: Sequence[_Span]) -> str:
        span = spans[position]
        length = span.stop - span.start
        steps = self.iota(length) if span.step == span.stride else self.iota(length, length - 1, -1)
        hits = self.elementwise("eq", self.elementwise("mod", steps, span.stride), 0)
        return self.broadcast(hits, [at != position for at in range(len(spans))])

    def _scattered(
        self, x: str, picks: Picks, spans: list[_Span], source: str, accumulate: bool
    ) -> str:
        """The axes from the first to the last that a scatter's own loops cannot walk become one."""
        shape = self.shape(x)
        merged = [
            at
            for at, (item, span) in enumerate(zip(picks.items, spans, strict=True))
            if not isinstance(item, Range) or (span.start, span.step) != (ZERO, ONE)
        ]
        first, end = merged[0], merged[-1] + 1
        sizes, walked = shape[first:end], spans[first:end]
        outer, inner = ([span.length for span in part] for part in (spans[:first], spans[end:]))
        view = [*shape[:first], ONE, *shape[end:]]
        # A last slice keeps an axis of its own as far as it can, so that stores stay vectors.
        if isinstance(picks.items[end - 1], Range):
            run = _run_length(walked[-1], sizes[-1])
            start, count, sizes[-1] = (
                exact_quotient(each, run) or ZERO
                for each in (walked[-1].start, walked[-1].length, sizes[-1])
            )
            if run != 1:
                walked[-1] = _Span(start, start + count)
                inner.insert(0, run)
                view.insert(first + 1, run)
        view[first] = element_count(sizes)
        index = self._positions_written(picks, first, walked, sizes)
        source = self.reshape(source, [*outer, *self.shape(index), *inner])
        write = _Write(spans, index, source)
        new = _Scattering("", first, outer, inner, accumulate, (write,))
        old = self._scatterings.get(x)
        # Writes that cannot meet need no order, so they share a launch.
        if (
            old
            and (self.shape(old.view), old[1:5]) == (view, new[1:5])
            and len(old.writes) < _MOST_JOINED
            and not self.fusion.is_read(x)
            and (accumulate or all(_are_disjoint(each.spans, spans) for each in old.writes))
        ):
            new = old._replace(writes=(*old.writes, write))
        else:
            new = new._replace(view=self.reshape(x, view))
        result = self.reshape(self._scatter_of(new), shape)
        self._scatterings[result] = new
        return result

    def _positions_written(
        self, picks: Picks, first: int, spans: Sequence[_Span], sizes: Sequence[Expr]
    ) -> str:
        """Row-major among the axes of `sizes`, from `first` on: one for each source element."""
        items, own = picks.items[first : first + len(sizes)], len(picks.index_shape)
        rank = own + sum(isinstance(item, Range) for item in items)
        place = picks.place - first
        axes = iter([*range(place), *range(place + own, rank)])
        parts: list[Operand] = []
        for item, span, size in zip(items, spans, sizes, strict=True):
            if isinstance(item, Range):
                start = span.start if span.step == span.stride else span.stop - 1
                steps, axis = self.iota(span.length, start, span.step), next(axes)
                parts.append(self.broadcast(steps, [at != axis for at in range(rank)]))
            elif self._is_data(item):
                flags = [not place <= at < place + own for at in range(rank)]
                parts.append(self.broadcast(self._from_start(item, size, own), flags))
            else:
                parts.append(as_operand(span.start))
        trusted = [at for at, item in enumerate(items) if not self._is_data(item)]
        flat = self._flat_index(parts, sizes, trusted)
        return self.reshape(flat, [element_count(self.shape(flat))])

    def _scatter_of(self, each: _Scattering) -> str:
        index = self.cat([write.positions for write in each.writes])
        source = self.cat([write.source for write in each.writes], axis=each.axis)
        shape = [*each.outer, *self.shape(index), *each.inner]
        index = self.broadcast(index, [at != each.axis for at in range(len(shape))])
        index = index if self.shape(index) == shape else self.expand(index, shape)
        return self.scatter(each.view, index, source, axis=each.axis, accumulate=each.accumulate)
