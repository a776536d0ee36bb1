"""Operands and elementwise ops in the short form, less the casts that its reader puts back."""

from collections.abc import Sequence
from itertools import compress

from fusec.errors import Refusal
from fusec.ir.builder import Builder
from fusec.ir.describe import is_temporary
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, ROUNDINGS, TypeRule
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Constant, Elementwise, Op, Operand
from fusec.ir.promotion import elementwise_types, operand_types, promoted_type
from fusec.symbolic import Expr
from fusec.write.short_form.phrases import (
    Phrase,
    call,
    infix,
    number,
    prefix,
    shape,
    size,
    slot,
    with_new_axes,
)

_LITERAL_TYPES = DType.BOOL, DType.INT64, DType.DOUBLE
_NAMES = {"max": "maximum", "min": "minimum"}


def cast(x: Phrase, given: DType, wanted: DType) -> Phrase:
    return x if given is wanted else call("cast", x, str(wanted))


def _is_small(operand: Operand) -> bool:
    """Whether it is a literal that no type would round."""
    return isinstance(operand, Constant) and operand.value in (-2, -1, 0, 1, 2)


class PointwiseSpeller:
    """The phrase for a value reads back with that value's type and shape."""

    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.outputs = set(fusion.outputs)
        self.reader = Builder(fusion)  # is only asked what it would do

    def temporary(self, operand: Operand) -> Op | None:
        """The op that defines `operand`, if it has no name worth keeping."""
        if isinstance(operand, str) and is_temporary(operand) and operand not in self.outputs:
            return self.fusion.definitions.get(operand)
        return None

    def uncast(self, operand: Operand, dtype: DType) -> Operand:
        """What `operand` is a temporary cast of, if it has `dtype`."""
        op = self.temporary(operand)
        is_cast = isinstance(op, Elementwise) and op.function == "cast"
        if op and is_cast and self.fusion.dtype_of(operand) is dtype:
            return op.operands[0] if self.fusion.is_tensor(op.operands[0]) else operand
        return operand

    def value(self, operand: Operand, used_as: DType | None = None) -> Phrase:
        """A literal needs no type of its own if it is at once converted to `used_as`."""
        if isinstance(operand, str):
            return slot(operand)
        if isinstance(operand, Expr):
            return size(operand)
        value, dtype = operand
        plain = number(float(value) if dtype.is_float else int(value))
        if dtype is DType.BOOL:
            return number(bool(value))
        if dtype in (*_LITERAL_TYPES, used_as) or (used_as and _is_small(operand)):
            return plain
        return call("cast", plain, str(dtype))

    def converted(self, operand: Operand, dtype: DType) -> Phrase:
        if isinstance(operand, Constant) and dtype not in _LITERAL_TYPES:
            return call("cast", self.value(operand, dtype), str(dtype))
        return cast(self.value(operand), self.fusion.dtype_of(operand), dtype)

    def stretched(self, x: Phrase, operands: Sequence[Operand], sizes: Sequence[Expr]) -> Phrase:
        """`x`, made of `operands`, with `sizes` also on axes where all have one element."""
        shapes = [self.reader.shape(each) for each in operands if self.fusion.is_tensor(each)]
        columns = zip(sizes, *shapes, strict=True)
        narrow = any(wanted != 1 and all(n == 1 for n in given) for wanted, *given in columns)
        return call("expand", x, shape(sizes)) if narrow else x

    def elementwise(self, op: Elementwise) -> Phrase:
        result, first = self.fusion[op.results[0]], op.operands[0]
        dtype, sizes = result.dtype, [axis.size for axis in result.root]
        is_filled = not result.is_scalar and not any(map(self.fusion.is_tensor, op.operands))
        if op.function == "bit_cast":
            x = call("bit_cast", self.converted(first, self.fusion.dtype_of(first)), str(dtype))
        elif FUNCTIONS[op.function].rule is not TypeRule.CONVERT:
            x = self._function(op, dtype)
        elif is_filled:
            x = self.value(first, dtype)
        else:
            x = self.converted(first, dtype)
            x = call(op.function, x) if op.function == "segmenter_set" else x
        if is_filled:
            return call("full", shape(sizes), x, str(dtype))
        return self.stretched(x, op.operands, sizes)

    def _function(self, op: Elementwise, dtype: DType) -> Phrase:
        row = FUNCTIONS[op.function]
        common = operand_types(self.fusion, op)[-1]
        if common is DType.INT64 and row.rule is not TypeRule.PREDICATE and dtype.is_integer:
            common = dtype  # the reader, too, widens for a scalar that needs it
        elif common is DType.INT64 and row.rule is TypeRule.PREDICATE:
            common = promoted_type(self.fusion, op.operands)
        types = [common] * row.arity
        types[0] = DType.BOOL if row.rule is TypeRule.SELECT else common
        aligned = self._aligned(op)
        bare = [self._bare(x, each) for x, each in zip(aligned, types, strict=True)]
        used_as = common if any(map(self.fusion.is_tensor, op.operands)) else None
        spellings = [bare]
        spellings += [[(x, None) for x in each] for each in (aligned, op.operands)]
        for spelling in spellings:
            if given := self._type_if_read(op.function, [x for x, _ in spelling], common):
                args = [phrase or self.value(x, used_as) for x, phrase in spelling]
                break
        else:
            args = [self.converted(x, each) for x, each in zip(op.operands, types, strict=True)]
            given = DType.BOOL if row.rule is TypeRule.PREDICATE else common
            if given.is_integer and not any(map(self.fusion.is_tensor, op.operands)):
                given = given if given.size == 8 else DType.INT64
        if not row.operator:
            x = call(_NAMES.get(op.function, op.function), *args)
        elif row.arity == 1:
            x = prefix(row.operator, args[0])
        else:
            x = infix(args[0], row.operator, args[1])
        return cast(x, given, dtype)

    def _bare(self, operand: Operand, dtype: DType) -> tuple[Operand, Phrase | None]:
        """`operand` less its cast to `dtype`; with a phrase, if it has new axes around that."""
        op = self.temporary(operand)
        if isinstance(op, Broadcast):
            source = self.uncast(op.operands[0], dtype)
            new = compress(self.reader.shape(operand), op.flags)
            if source != op.operands[0] and self.reader.axes(source) and all(n == 1 for n in new):
                return source, with_new_axes(self.value(source), op.flags)
        return self.uncast(operand, dtype), None

    def _type_if_read(
        self, function: str, operands: Sequence[Operand], common: DType
    ) -> DType | None:
        """The type that the reader would give the result, if it would compute in `common`."""
        fusion = self.fusion
        if function in ROUNDINGS and not fusion.dtype_of(operands[0]).is_float:
            return None
        if FUNCTIONS[function].rule is TypeRule.PREDICATE or function == "threshold":
            # A scalar or 0-d tensor that is compared would be rounded as a narrow tensor is.
            narrow = {
                t
                for t in map(fusion.dtype_of, filter(fusion.is_tensor, operands))
                if t.math is not t
            }
            rounded = [x for x in operands if not self.reader.axes(x) and not _is_small(x)]
            if narrow and any({fusion.dtype_of(x)} != narrow for x in rounded):
                return None
        try:
            operand_type, result_type = elementwise_types(self.fusion, function, operands)
        except Refusal:
            return None
        return result_type if operand_type is common else None

    def _aligned(self, op: Elementwise) -> list[Operand]:
        """The operands, less the leading axes that NumPy's broadcasting would add again."""
        shapes = {x: self.reader.shape(x) for x in op.operands if isinstance(x, str)}
        sources: dict[str, Operand] = {}
        for x in shapes:
            if isinstance(source := self.temporary(x), Broadcast):
                is_leading = list(source.flags) == sorted(source.flags, reverse=True)
                if is_leading and all(n == 1 for n in shapes[x][: sum(source.flags)]):
                    sources[x] = source.operands[0]
        whole = [sizes for x, sizes in shapes.items() if x not in sources and sizes]
        if not whole:
            return list(op.operands)
        for x, source_name in list(sources.items()):
            # Sizes that agree but have different names would get a warning about `keepdims`.
            own = self.reader.shape(source_name)[::-1]
            met = (pair for sizes in whole for pair in zip(own, sizes[::-1], strict=False))
            if any(a != b and a.names and b.names for a, b in met):
                del sources[x]
        return [sources.get(x, x) if isinstance(x, str) else x for x in op.operands]
