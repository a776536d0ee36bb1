"""The cheapest instructions for an elementwise function, given what is known of its operands.

Note [Division by a reciprocal]. Where many values share a divisor d, its reciprocal r is made
once. Then q = a * r is near the quotient, a - q * d is exact in one fused multiply-add, and
q + r * (a - q * d) is the correctly rounded quotient, unless that remainder underflows: for
|a| < 2^-102, or a denormal quotient, it may be off in the last place. A divisor near either end
of the range is first scaled by a power of two, so that r is a normal float.
"""

from __future__ import annotations

import struct
from math import frexp, inf

from fusec.ir.dtypes import DType
from fusec.ir.elementwise import ALL_FUNCTIONS, FUNCTIONS
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant, Elementwise, Reduce, Scan, Sort
from fusec.lower.code import Code, Placed
from fusec.lower.kernel_ir import Apply, Value
from fusec.lower.titles import noun
from fusec.target import Target

FLOAT = DType.FLOAT
_USERS_SEEN = 100


def tolerant_tensors(fusion: Fusion, target: Target) -> set[str]:
    """The tensors that may use approximate instructions.

    By default they reach only floats of 16 bits or fewer, and through continuous ops.
    """
    if target.exact_math or target.fast_math:
        return set(fusion.tensors) if target.fast_math else set()
    tolerant: set[str] = set()
    outputs = set(fusion.outputs)

    def is_continuous(name: str) -> bool:
        op = fusion.definitions[name]
        if isinstance(op, Elementwise):
            return FUNCTIONS[op.function].continuous
        if isinstance(op, (Reduce, Scan)):
            return op.row.tally != "position"
        return not isinstance(op, Sort)

    for name in reversed(fusion.ordered()):
        dtype = fusion[name].dtype
        # A count is exact whatever the values are, and an unused one reaches no output.
        users = [
            user
            for user in fusion.consumers(name)
            if fusion[user].dtype.is_float or len(fusion.siblings(user)) != 3
        ]
        narrow = name not in outputs or dtype.size < 4
        narrow &= dtype not in (DType.E2M1, DType.E8M0)  # so coarse that their rounding is a step
        if dtype.is_float and narrow and all(u in tolerant and is_continuous(u) for u in users):
            tolerant.add(name)
    return tolerant


def _is_stored_whole(fusion: Fusion, name: str) -> bool:
    """Whether a tensor's last bits may reach an output, and not only a sum or a narrower type."""
    found = [name]
    for each in found:
        dtype = fusion[each].dtype
        if len(found) > _USERS_SEEN or (each in fusion.outputs and dtype in (FLOAT, DType.DOUBLE)):
            return True
        users = (user for user in fusion.consumers(each) if user not in found)
        found += [user for user in users if not isinstance(fusion.definitions[user], Reduce)]
    return False


def constant(value: bool | int | float, dtype: DType) -> Placed:
    return Placed(Constant(value, dtype), 0)


def _role(value: Value) -> str:
    return noun(value.function) if isinstance(value, Apply) else "part"


class Arithmetic:
    """Builds the value of the tensor `name`."""

    def __init__(self, code: Code, name: str, tolerant: bool) -> None:
        self.code, self.name, self.tolerant = code, name, tolerant

    def named(self, placed: Placed, role: str = "") -> Placed:
        """With a `role`, it is a part of the tensor's value and not all of it."""
        name = f"{self.name.partition('.')[0]}.{role}" if role else self.name
        return placed._replace(value=self.code.let(name, placed.value, placed.depth), size=0)

    def apply(self, function: str, *operands: Placed, dtype: DType | None = None) -> Placed:
        """`function`, with the type of its last operand unless given one."""
        depth = max(operand.depth for operand in operands)
        # What an outer loop can compute gets a name there.
        parts = [
            self.named(each, _role(each.value)) if each.size > 1 and each.depth < depth else each
            for each in operands
        ]
        dtype, row = dtype or operands[-1].value.dtype, ALL_FUNCTIONS.get(function)
        approximate = self.tolerant and dtype is FLOAT and bool(row and row.approximate)
        value = Apply(function, tuple(part.value for part in parts), dtype, approximate)
        return Placed(value, depth, 1 + sum(part.size for part in parts))

    def quotient(self, dividend: Placed, divisor: Placed, shared: bool, normal: bool) -> Placed:
        """See Note [Division by a reciprocal]. With `shared`, some loop repeats the divisor; a
        `normal` one needs no scaling.
        """
        given = divisor.value
        if given.dtype is not FLOAT or self.code.launch.target.exact_math:
            return self.apply("div", dividend, divisor)
        if isinstance(given, Constant):
            if not 1e-37 < abs(given.value) < 1e37:
                return self.apply("div", dividend, divisor)
            (single,) = struct.unpack("f", struct.pack("f", given.value))
            if self.tolerant or abs(frexp(single)[0]) == 0.5:
                return self.apply("mul", dividend, constant(1 / single, FLOAT))
            return self.apply("quotient", dividend, divisor, constant(1 / single, FLOAT))
        launch = self.code.launch
        if not (shared or launch.target.batch_invariant or (normal and self.tolerant)):
            # Wide outputs leave time for the correctly rounded quotient, and its branch.
            is_plain = self.tolerant or _is_stored_whole(launch.fusion, self.name)
            return self.apply("div" if is_plain else "close_div", dividend, divisor)
        divisor = self.named(divisor, "divisor")
        if normal:
            return self._by_reciprocal(dividend, divisor)
        scale = self._once("scale", "divisor_scale", divisor)
        scaled = self._once("scaled", "mul", divisor, scale)
        return self.apply("mul", self._by_reciprocal(dividend, scaled), scale)

    def _by_reciprocal(self, dividend: Placed, divisor: Placed) -> Placed:
        reciprocal = self._once("reciprocal", "normal_reciprocal", divisor)
        if self.tolerant:
            return self.apply("mul", dividend, reciprocal)
        return self.apply("quotient", dividend, divisor, reciprocal)

    def _once(self, role: str, function: str, *operands: Placed) -> Placed:
        placed = self.apply(function, *operands)
        known = self.code.frames[placed.depth].values
        if placed.value not in known:
            known[placed.value] = self.named(placed, role)
        return known[placed.value]

    def sigmoid(self, placed: Placed) -> Placed:
        """Beside the error of `exp`, an exact reciprocal is not worth its branch."""
        plain = self.tolerant or self.code.launch.target.exact_math
        is_float = placed.value.dtype is FLOAT
        return self.apply("close_sigmoid" if is_float and not plain else "sigmoid", placed)

    def power(self, base: Placed, exponent: Placed) -> Placed:
        """Small constant exponents are products and roots, which round no worse than `pow`."""
        dtype = base.value.dtype
        if dtype.is_float and base.value == Constant(2, dtype):
            return self.apply("exp2", exponent)
        times = exponent.value.value if isinstance(exponent.value, Constant) else None
        if not dtype.is_float or times not in (-1, -0.5, 0.5, 1, 1.5, 2, 3, 4):
            return self.apply("pow", base, exponent)
        if times in (1, -1):
            return base if times == 1 else self.apply("reciprocal", base)
        base = self.named(base, "base")
        if times in (2, 3, 4):
            square = self.apply("mul", base, base)
            if times == 4:
                square = base = self.named(square, "square")
            return square if times == 2 else self.apply("mul", square, base)
        root = self.apply("sqrt" if times > 0 else "rsqrt", base)
        # Unlike a root, the power has no sign at -0, and is a number at -inf.
        root = self.apply("abs", self.apply("mul", root, base) if times == 1.5 else root)
        is_least = self.apply("eq", base, constant(-inf, dtype), dtype=DType.BOOL)
        return self.apply("where", is_least, constant(inf if times > 0 else 0, dtype), root)

    def saturated(self, placed: Placed, low: float, high: float, dtype: DType) -> Placed | None:
        """`cast(clamp(placed, low, high), dtype)`, if a saturating cast does part of the clamp."""
        least, greatest = dtype.finite_limits
        if dtype.saturates:
            function = "cast"
        elif dtype.is_integer and dtype.bits == 8 and least - 1 < low <= high < greatest + 1:
            function = "saturate"
        else:
            return None
        if low > least:
            placed = self.apply("max", placed, constant(low, FLOAT))
        if high < greatest:
            placed = self.apply("min", placed, constant(high, FLOAT))
        return self.apply(function, placed, dtype=dtype)
