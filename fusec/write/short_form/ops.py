"""Each op in the short form."""

from collections.abc import Sequence
from typing import assert_never

from fusec.errors import Refusal
from fusec.ir.axes import sizes_of
from fusec.ir.build_values import may_be_unit
from fusec.ir.builder import Range
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import (
    Broadcast,
    Cat,
    Constant,
    Elementwise,
    Eye,
    Gather,
    Iota,
    Matmul,
    Op,
    Operand,
    Pad,
    Random,
    Rearrange,
    Reduce,
    Scan,
    Scatter,
    Sort,
    Squeeze,
    Take,
)
from fusec.ir.promotion import promoted_type
from fusec.ir.resizes import widths_of
from fusec.ir.tensor import Tensor, reduced_count
from fusec.symbolic import ONE, ZERO, Call, Expr, as_expr, maximum, product
from fusec.write.short_form.phrases import (
    Part,
    Phrase,
    call,
    infix,
    join,
    listed,
    number,
    shape,
    size,
    slot,
    subscript,
    with_new_axes,
)
from fusec.write.short_form.pointwise import PointwiseSpeller, cast

_REDUCERS = {"add": "sum", "mul": "prod", "or": "any", "and": "all", "max": "max", "min": "min"}
_SCANS = {name: "cum" + _REDUCERS[name] for name in ("add", "mul", "max", "min")}
_SCANS |= {"logsumexp": "logcumsumexp", "recurrence": "recurrence"}
_ON_BOOLS = {"bitwise_or": "or", "bitwise_and": "and"}
_OF_OPEN_SIGN = "mod", "isNegative"
_LONG = 1 << 40  # a size at which no constant bound of a slice is clamped


def _positions(flags: Sequence[bool]) -> Part:
    positions = [position for position, flag in enumerate(flags) if flag]
    return positions[0] if len(positions) == 1 else listed(positions)


def _flag(is_set: bool) -> str | None:
    return "true" if is_set else None


def _has_open_sign(*bounds: Expr) -> bool:
    """A subscript's clamps would swell a bound whose sign the reader cannot tell."""
    atoms = (each for bound in bounds for each in bound.atoms)
    return any(isinstance(each, Call) and each.function in _OF_OPEN_SIGN for each in atoms)


def _with_broadcasts(x: Phrase, resized: Tensor) -> Phrase:
    """A dump may say that a resized axis is a broadcast, where the widths alone do not."""
    rows = zip(resized.root, widths_of(resized), resized.shape, strict=True)
    ones = [n == 1 and not may_be_unit(axis.size + sum(widths)) for axis, widths, n in rows]
    return subscript(x, [":1" if is_one else ":" for is_one in ones]) if any(ones) else x


class Speller(PointwiseSpeller):
    def __init__(self, fusion: Fusion) -> None:
        super().__init__(fusion)
        self.lacking: list[Refusal] = []  # for each phrase that is only fit for people to read

    def spell(self, name: str) -> Phrase:
        tensor, op = self.fusion[name], self.fusion.definitions[name]
        x = self._at_root(op, tensor)
        if tensor.root == tensor.logical or isinstance(op, Reduce | Pad):
            return x
        if isinstance(op, Rearrange) and op.kind == "slice":
            return _with_broadcasts(self._slice(x, tensor), tensor)
        if set(tensor.root) == set(tensor.logical):
            return call("permute", x, listed(map(tensor.root.index, tensor.logical)))
        return call("reshape", x, shape(tensor.shape))

    def top_k(self, name: str) -> tuple[tuple[str, ...], Phrase] | None:
        """If `name` is one of two slices that are the first values and indices of a sort."""
        fusion = self.fusion
        sort = self.temporary("".join(fusion.producers(name)[:1]))
        if not isinstance(sort, Sort) or not all(map(self.temporary, sort.results)):
            return None
        users = [fusion.consumers(each) for each in sort.results]
        if any(len(each) != 1 for each in users):
            return None
        names, sizes = tuple(each[0] for each in users), fusion[sort.results[0]].shape
        k = fusion[name].shape[sort.axis] if len(fusion[name].shape) == len(sizes) else ZERO
        widths = [(ZERO, k - n if at == sort.axis else ZERO) for at, n in enumerate(sizes)]
        for each in names:
            op = fusion.definitions[each]
            if (
                not isinstance(op, Rearrange)
                or op.kind != "slice"
                or widths_of(fusion[each]) != widths
            ):
                return None
        x, largest = self._spanning(sort.operands[0], sizes), None if sort.descending else "false"
        return names, call("topk", x, size(k), axis=sort.axis, largest=largest)

    def _lacks(self, what: str, tensor: Tensor) -> None:
        problem = f"the short form cannot say {tensor.name}, which is {what}"
        self.lacking.append(Refusal(problem, tensor.location))

    def _spanning(self, operand: Operand, sizes: Sequence[Expr]) -> Phrase:
        return self.stretched(self.value(operand), [operand], sizes)

    def _at_root(self, op: Op, result: Tensor) -> Phrase:
        dtype, sizes = result.dtype, sizes_of(result.root)
        match op:
            case Elementwise():
                return self._statistic(op, False) or self.elementwise(op)
            case Rearrange():
                return self._spanning(op.operands[0], sizes)
            case Pad():
                widths = listed(map(shape, widths_of(result)))
                fill = op.operands[1]
                is_zero = isinstance(fill, Constant) and str(fill.value) in ("0", "0.0", "False")
                value = None if is_zero else self.value(fill, dtype)
                x = call("pad", self._spanning(op.operands[0], sizes), widths, value=value)
                return _with_broadcasts(x, result)
            case Broadcast():
                return self._broadcast(op, sizes)
            case Squeeze():
                return self._squeeze(op)
            case Cat():
                return self._cat(op)
            case Reduce():
                return self._reduction(op, result, False)
            case Scan():
                return self._scan(op, result)
            case Sort():
                function = "argsort" if op.results.index(result.name) else "sort"
                x = self._spanning(op.operands[0], sizes)
                return call(function, x, axis=op.axis, descending=_flag(op.descending))
            case Iota():
                start, step = (self.value(each, dtype) for each in op.operands)
                args = [start, step] if (str(start), str(step)) != ("0", "1") else []
                kinds = [dtype, *map(self.fusion.dtype_of, op.operands)]
                is_default = all(each is DType.INT64 for each in kinds)
                return call("iota", size(sizes[0]), *args, dtype=None if is_default else str(dtype))
            case Eye():
                return call("eye", size(sizes[0]), str(dtype))
            case Random():
                function = "rand" if op.distribution == "uniform" else "randn"
                named = None if dtype is DType.FLOAT else str(dtype)
                return call(function, shape(sizes), *map(self.value, op.operands), dtype=named)
            case Take():
                return call("index_select", *map(self.value, op.operands), axis=op.axis)
            case Gather():
                return self._gather(op, sizes)
            case Scatter():
                return self._scatter(op, result)
        assert_never(op)

    def _broadcast(self, op: Broadcast, sizes: Sequence[Expr]) -> Phrase:
        operand, x = op.operands[0], None
        source = self.temporary(operand)
        if source and len(self.fusion.consumers(str(operand))) == 1:
            if isinstance(source, Reduce) and self.fusion[str(operand)].reduced == op.flags:
                x = self._reduction(source, self.fusion[str(operand)], True)
            elif isinstance(source, Elementwise):
                total = self.fusion.tensors.get(str(source.operands[0]))
                x = self._statistic(source, True) if total and total.reduced == op.flags else None
        x = x or with_new_axes(self.value(operand), op.flags)
        is_expanded = any(n != 1 for n, new in zip(sizes, op.flags, strict=True) if new)
        return call("expand", x, shape(sizes)) if is_expanded else x

    def _squeeze(self, op: Squeeze) -> Phrase:
        operand = self.fusion[str(op.operands[0])]
        source = self.temporary(operand.name)
        x, gone = slot(operand.name), [n for n, f in zip(operand.shape, op.flags, strict=True) if f]
        if (
            isinstance(source, Rearrange)
            and source.kind == "slice"
            and set(gone) == {ONE}
            and not _has_open_sign(*(bound for pair in widths_of(operand) for bound in pair))
        ):
            items = self._ranges(operand)
            for position, (left, _) in enumerate(widths_of(operand)):
                if op.flags[position]:
                    from_end = -left - operand.root[position].size
                    counts_back = left.constant is None and from_end.constant is not None
                    items[position] = size(from_end if counts_back else -left)
            return subscript(self._spanning(source.operands[0], sizes_of(operand.root)), items)
        if any(axis.expanded for axis, flag in zip(operand.axes, op.flags, strict=True) if flag):
            return subscript(x, [0 if flag else ":" for flag in op.flags])
        return call("squeeze", x, axis=_positions(op.flags)) if gone else x

    def _slice(self, x: Phrase, tensor: Tensor) -> Phrase:
        items, is_subscripted = self._ranges(tensor), False
        for position, (left, right) in enumerate(widths_of(tensor)):
            if _has_open_sign(left, right):
                length = tensor.root[position].size + left + right
                x, items[position] = (
                    call("narrow", x, size(-left), size(length), axis=position),
                    ":",
                )
            else:
                is_subscripted |= (left, right) != (ZERO, ZERO)
        return subscript(x, items) if is_subscripted else x

    def _ranges(self, tensor: Tensor) -> list[Part]:
        return [
            self._range(-left, axis.size + right, axis.size)
            for axis, (left, right) in zip(tensor.root, widths_of(tensor), strict=True)
        ]

    def _range(self, start: Expr, stop: Expr, length: Expr) -> Phrase:
        """As `1:-1`, if the reader's clamping made the bounds of constants like those."""
        far = dict.fromkeys(start.names | stop.names | length.names, _LONG)

        def plain(bound: Expr) -> Expr:
            if bound.constant is None and length.constant is None:
                for guess in (bound.evaluate(far), bound.evaluate(far) - length.evaluate(far)):
                    if abs(guess) < _LONG >> 10:
                        return as_expr(guess)
            return bound

        ends = [None if start == 0 else start, None if stop == length else stop]
        guessed = [end and plain(end) for end in ends]
        if guessed != ends:
            clamped = self.reader.slice_bounds(Range(*guessed), ONE, length)
            counted = [end + length if end and end.range[1] < 0 else end for end in guessed]
            ends = guessed if clamped == (start, stop) or counted == ends else ends
        first, last = ("" if end is None else size(end) for end in ends)
        return join(first, ":", last)

    def _cat(self, op: Cat) -> Phrase:
        parts = []
        for operand, start, end in zip(op.operands, (ZERO, *op.ends), op.ends, strict=False):
            padded = self.fusion[str(operand)]
            pad, widths = self.fusion.definitions.get(padded.name), widths_of(padded)
            left, _ = widths.pop(op.axis)
            is_part = (left, padded.root[op.axis].size) == (start, end - start)
            if isinstance(pad, Pad) and is_part and set(widths) <= {(ZERO, ZERO)}:
                parts.append(self.value(pad.operands[0]))
            else:
                span = self._range(start, end, padded.shape[op.axis])
                parts.append(subscript(slot(padded.name), [*":" * op.axis, span]))
        return call("cat", listed(parts), axis=op.axis)

    def _accumulated(self, operand: Operand, result: Tensor, reducer: str) -> tuple[Phrase, DType]:
        """The operand of a reduction or a scan, and the type that the reader combines it in."""

        def widened(dtype: DType) -> DType:
            is_narrow = not dtype.is_float and dtype.size < 8
            if reducer == "welford" and not dtype.is_float:
                return DType.FLOAT
            if reducer in ("or", "and"):
                return DType.BOOL
            return DType.INT64 if is_narrow and reducer in ("add", "mul") else dtype.math

        wanted = result.dtype.math
        bare = self.uncast(operand, wanted)
        if widened(self.fusion.dtype_of(bare)) is wanted:
            x = self.value(bare)
        else:
            x = self.converted(operand, wanted)
        return self.stretched(x, [operand], sizes_of(result.root)), widened(wanted)

    def _scan(self, op: Scan, result: Tensor) -> Phrase:
        args, types = zip(
            *(self._accumulated(x, result, op.reducer) for x in op.operands), strict=True
        )
        reducer, dtype = op.reducer.removeprefix("f"), types[0]
        if reducer != op.reducer and dtype.is_float:  # it passes over NaN
            args = (call(op.reducer, *args, number(dtype.limits[reducer == "min"])),)
        if reducer not in _SCANS:
            self._lacks(f"a scan with {reducer}", result)
        x = call(_SCANS.get(reducer, reducer), *args, axis=op.axis, reverse=_flag(op.reverse))
        return cast(x, dtype, result.dtype)

    def _statistic(self, op: Elementwise, keepdims: bool) -> Phrase | None:
        """A division that is `mean` or `var`."""
        source = self.temporary(op.operands[0]) if op.function == "div" else None
        if not isinstance(source, Reduce) or len(source.operands) != 1:
            return None
        total, divisor = self.fusion[str(op.operands[0])], op.operands[1]
        if isinstance(divisor, Constant) and divisor.dtype.is_integer:
            divisor = as_expr(int(divisor.value))
        dtype = self.fusion[op.results[0]].dtype
        is_plain = total.root == total.logical and len(self.fusion.consumers(total.name)) == 1
        if not is_plain or total.dtype is not dtype or dtype not in (DType.FLOAT, DType.DOUBLE):
            return None
        x, _ = self._accumulated(source.operands[0], total, "welford")
        axis, kept = _positions(total.reduced), _flag(keepdims)
        if source.reducer == "add" and divisor == reduced_count(total):
            return call("mean", x, axis=axis, keepdims=kept)
        if source.reducer == "welford" and total.name == source.results[1]:
            for correction in (0, 1):
                if divisor == maximum(reduced_count(total) - correction, 0):
                    return call("var", x, axis=axis, keepdims=kept, correction=correction or None)
        return None

    def _reduction(self, op: Reduce, result: Tensor, keepdims: bool) -> Phrase:
        if isinstance(op, Matmul) and not keepdims and (product := self._matmul(op, result)):
            return product
        first, part = self.fusion[op.results[0]], op.results.index(result.name)
        reducer = _ON_BOOLS.get(op.reducer, op.reducer) if first.dtype is DType.BOOL else op.reducer
        x, dtype = self._accumulated(op.operands[0], first, reducer)

        def over(function: str, *args: Phrase, keep: bool = keepdims) -> Phrase:
            axis = _positions(result.reduced)
            return call(function, *args, axis=axis, keepdims=_flag(keep))

        is_position = reducer in ("argmax", "argmin") and self._counts(op.operands[1], result)
        if result.root != result.logical or (len(op.operands) > 1 and not is_position):
            self._lacks("a stage of a reduction that a schedule has divided", result)
            return over(_REDUCERS.get(reducer, reducer), *map(self.value, op.operands))
        if reducer in ("fmax", "fmin"):
            least = number(dtype.limits[reducer == "fmin"])
            value = over(reducer[1:], call(reducer, x, least) if dtype.is_float else x)
        elif is_position:
            value, dtype = (
                (over(reducer, x), DType.INT64) if part else (over(reducer[3:], x), dtype)
            )
        elif reducer == "welford" and part == 2:
            sizes = [ONE if a.is_reduction else a.size for a in result.logical]
            count = size(reduced_count(result))
            return call(
                "full", shape(sizes if keepdims else result.shape), count, str(result.dtype)
            )
        elif reducer == "welford":
            value = (
                infix(over("var", x), "*", size(reduced_count(result))) if part else over("mean", x)
            )
        elif reducer in _REDUCERS:
            value = over(_REDUCERS[reducer], x)
        else:
            self._lacks(f"a reduction with {reducer}", result)
            value = over(reducer, x)
        return cast(value, dtype, result.dtype)

    def _matmul(self, op: Matmul, result: Tensor) -> Phrase | None:
        """As `linear` or `@`, if its factors still are as the builder made them."""
        fusion, terms = self.fusion, self.temporary(op.operands[0])
        is_plain = result.root == result.logical and result.reduced[:-1] == (False,) * len(
            result.axes
        )
        if not (is_plain and isinstance(terms, Elementwise) and terms.function == "mul"):
            return None
        factors, places = [], []
        for name in map(str, terms.operands):
            kept = list(range(-len(result.logical), 0))
            while isinstance(made := self.temporary(name), Broadcast):
                kept = [place for place, new in zip(kept, made.flags, strict=True) if not new]
                name = str(made.operands[0])
            if not fusion.is_tensor(name) or fusion[name].dtype is not result.dtype:
                return None
            factors.append(name)
            places.append(kept)
        is_vector = min(map(len, places)) == 1
        if max(map(len, places)) + (not is_vector) != len(result.logical):
            return None  # both factors lack a leading axis, which the result would lose
        skipped = (0, 0) if is_vector else (-2, -3)
        for kept, gap in zip(places, skipped, strict=True):
            if not kept or kept != [n for n in range(-len(kept) - bool(gap), 0) if n != gap]:
                return None
        rank, b = len(places[1]), factors[1]
        turn = [*range(rank - 2), rank - 1, rank - 2]
        made = self.temporary(b)
        is_turned = isinstance(made, Rearrange) and rank > 1
        is_turned &= is_turned and fusion[b].logical == tuple(fusion[b].root[n] for n in turn)
        factors[1] = str(made.operands[0]) if made and is_turned else b
        bare = [self.uncast(each, result.dtype) for each in factors]
        is_implied = result.dtype.is_float and promoted_type(fusion, bare).math is result.dtype
        x, y = map(self.value, bare if is_implied else factors)
        if not is_turned and rank < 3:
            return call("linear", x, y)
        return call("matmul", x, y if is_turned else call("permute", y, listed(turn)))

    def _counts(self, index: Operand, result: Tensor) -> bool:
        """Whether `index` is the row-major position among the axes that `result` reduces."""
        steps: dict[int, Phrase] = {}
        waiting = [index]
        while waiting:
            op = self.fusion.definitions.get(name := str(waiting.pop()))
            if isinstance(op, Elementwise) and op.function == "add":
                waiting += op.operands
                continue
            position = (
                op.flags.index(False) if isinstance(op, Broadcast) and not all(op.flags) else 0
            )
            source = op.operands[0] if isinstance(op, Broadcast) else name
            iota = self.fusion.definitions.get(str(source))
            if not isinstance(iota, Iota) or str(self.value(iota.operands[0])) != "0":
                return False
            if position in steps:
                return False
            steps[position] = self.value(iota.operands[1])
        reduced = [(at, axis.size) for at, axis in enumerate(result.logical) if axis.is_reduction]
        return steps == {
            at: size(product(n for _, n in reduced[place + 1 :]))
            for place, (at, _) in enumerate(reduced)
        }

    def _gather(self, op: Gather, sizes: Sequence[Expr]) -> Phrase:
        table, index = map(str, op.operands)
        source = self.fusion.definitions.get(index)
        own = self.fusion[table].shape
        x = self._spanning(table, [*sizes[: op.axis], own[op.axis], *sizes[op.axis + 1 :]])
        others = tuple(position != op.axis for position in range(len(sizes)))
        if op.kind != "torchGather" and isinstance(source, Broadcast) and source.flags == others:
            return call("index_select", x, self.value(source.operands[0]), axis=op.axis)
        return call("gather", x, self._spanning(index, sizes), axis=op.axis)

    def _scatter(self, op: Scatter, result: Tensor) -> Phrase:
        base, index, source, *mask = op.operands
        return call(
            "scatter" if op.accumulate in (None, "add") else f"scatter_{op.accumulate}",
            self._spanning(base, result.shape),
            self._spanning(index, sizes_of(result.initial_loop)),
            self.value(self.uncast(source, result.dtype), result.dtype),
            axis=op.axis,
            accumulate=_flag(op.accumulate == "add"),
            mask=self.value(mask[0]) if mask else None,
        )
