"""The pointwise ops of `fd.ops`, with nvFuser's promotion."""

from collections.abc import Sequence

from fusec.errors import Refusal
from fusec.ir.build_values import Value, as_operand
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DTYPE_NAMES, DType, promote
from fusec.ir.elementwise import FUNCTIONS, ROUNDINGS, TypeRule
from fusec.ir.ops import Constant, Operand

_RENAMED = {
    "round": "nearbyint",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "and",
    "logical_or": "or",
    "logical_not": "not",
    "bitwise_left_shift": "lshift",
    "bitwise_right_shift": "rshift",
    "ceildiv": "ceilDiv",
}
POINTWISE = {
    name: name
    for name, row in FUNCTIONS.items()
    if row.rule is not TypeRule.CONVERT and name not in _RENAMED.values()
} | _RENAMED
"""The elementwise function for each op that is one."""

_KEEP_THE_TYPE = ("where", "clamp", "abs", "relu", "silu", "frac", *ROUNDINGS)


def typed_constant(value: bool | int | float, dtype: DType) -> Constant:
    if dtype is DType.BOOL:
        return Constant(bool(value), dtype)
    if not dtype.is_float and not dtype.limits[0] <= value <= dtype.limits[1]:
        raise Refusal(f"the type {dtype} cannot hold {value}")
    return Constant(float(value) if dtype.is_float else int(value), dtype)


class Pointwise:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.fusion = builder.fusion

    def promoted(self, operands: Sequence[Operand]) -> DType:
        """A 0-d tensor, and then a scalar, counts only if it is of a higher category."""
        ranks: list[list[DType]] = [[], [], []]
        for x in operands:
            rank = 0 if self.builder.axes(x) else 1 if self.fusion.is_tensor(x) else 2
            ranks[rank].append(self.fusion.dtype_of(x))
        return max((promote(types, []) for types in ranks if types), key=lambda t: t.category)

    def apply(self, function: str, *values: Value, least: DType | None = None) -> Operand:
        """Integers are computed as `least`, if that is given."""
        builder, row = self.builder, FUNCTIONS[function]
        operands = [as_operand(each) for each in values]
        if len(operands) != row.arity or row.rule is TypeRule.LOGICAL:
            return builder.elementwise(function, *operands)
        skipped = int(row.rule is TypeRule.SELECT)
        dtype = self.promoted(operands[skipped:])
        if not dtype.is_float and row.rule is TypeRule.FLOATING and function not in ROUNDINGS:
            least = DType.FLOAT
        dtype = least if least and not dtype.is_float else dtype
        tensors = [x for x in operands[skipped:] if self.fusion.is_tensor(x)]
        if not tensors and self.fusion.is_tensor(operands[0]):  # `where`, of two scalars
            operands[1] = builder.full([], operands[1], dtype.math)
        elif not tensors and least and row.rule is not TypeRule.FLOATING:
            operands[0] = self.cast(operands[0], DType.DOUBLE)
        casts = {x: builder.cast(x, dtype.math) for x in dict.fromkeys(tensors)}
        operands[skipped:] = [casts.get(x, x) for x in operands[skipped:]]
        result = builder.elementwise(function, *operands)
        is_kept = function in _KEEP_THE_TYPE and self.fusion.is_tensor(result)
        return builder.cast(result, dtype) if is_kept else result

    def cast(self, x: Operand, dtype: DType) -> Operand:
        is_exact = dtype in (DType.DOUBLE, DType.INT64, DType.INDEX)
        if isinstance(x, Constant) and x.dtype.is_integer and is_exact:
            return typed_constant(x.value, dtype)
        return self.builder.cast(x, dtype)

    def truediv(self, x: Operand, y: Operand) -> Operand:
        return self.apply("div", x, y, least=DType.FLOAT)

    def sign(self, x: Operand) -> Operand:
        dtype = self.fusion.dtype_of(x)
        if dtype is DType.BOOL:
            return x
        above, below = (self.builder.cast(self.apply(f, x, 0), dtype.math) for f in ("gt", "lt"))
        return self.builder.cast(self.apply("sub", above, below), dtype)

    def clamp(self, x: Operand, min: Operand | None = None, max: Operand | None = None) -> Operand:
        if min is not None and max is not None:
            return self.apply("clamp", x, min, max)
        if (bound := max if min is None else min) is None:
            return x
        result = self.apply("min" if min is None else "max", x, bound)
        return self.builder.cast(result, self.promoted([x, bound]))

    def add_alpha(self, x: Operand, y: Operand, alpha: Operand) -> Operand:
        return self._with_product("add", x, y, alpha)

    def sub_alpha(self, x: Operand, y: Operand, alpha: Operand) -> Operand:
        return self._with_product("sub", x, y, alpha)

    def addcmul(self, x: Operand, y: Operand, weight: Operand, value: Operand) -> Operand:
        return self._with_product("add", x, y, weight, value)

    def _with_product(self, function: str, x: Operand, *factors: Operand) -> Operand:
        """The factors are promoted together with `x`, so that their product does not wrap."""
        dtype = self.promoted([x, *factors]).math
        *others, product = (self.cast(f, dtype) if self.fusion.is_tensor(f) else f for f in factors)
        for factor in reversed(others):
            product = self.apply("mul", factor, product)
        return self.apply(function, x, product)

    def logical_right_shift(self, x: Operand, y: Operand) -> Operand:
        dtype = self.promoted([x, y])
        if not dtype.is_integer:
            raise Refusal(f"logical_right_shift needs integers, not {dtype}")
        unsigned = DTYPE_NAMES[f"uint{8 * dtype.size}"]
        operands = (self.builder.cast(self.builder.cast(each, dtype), unsigned) for each in (x, y))
        return self.builder.cast(self.builder.elementwise("rshift", *operands), dtype)
