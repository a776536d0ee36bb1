"""The values of kernel IR as C++ expressions. Each has exactly the C++ type of its DType."""

import math
import re
import struct
from functools import cache
from typing import assert_never

from fusec.cuda.indices import Indices
from fusec.cuda.layout import (
    AND,
    BITS,
    CHOICE,
    COMPARISON,
    OR,
    PRIMARY,
    PRODUCT,
    SUM,
    UNARY,
    Code,
    call,
    number,
    operand,
)
from fusec.cuda.names import TYPES
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import ALL_FUNCTIONS, TypeRule
from fusec.ir.ops import Constant
from fusec.lower.kernel_ir import (
    Apply,
    Buffer,
    Holds,
    IndexValue,
    Load,
    Shuffle,
    Space,
    Value,
    Variable,
)
from fusec.symbolic import Expr, floor_div, mod

_LEVELS = {"?": CHOICE, "||": OR, "&&": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT}
_ON_INTEGERS = {
    **{name: f"wrapping_{name}({{0}}, {{1}})" for name in ("add", "sub", "mul")},
    "neg": "wrapping_neg({0})",
    "div": "trunc_div({0}, {1})",
}
_WITHOUT_SHORT_CIRCUIT = {
    "where": "either({0}, {1}, {2})",
    "and": "either({0}, {1}, false)",
    "or": "either({0}, true, {1})",
}
_FLOAT8_FORMATS = {DType.E4M3: "__NV_E4M3", DType.E5M2: "__NV_E5M2"}
_SHIFTS = {"lshift": "{0} << {1}", "rshift": "{0} >> {1}"}
_SUFFIXES = {"int": "", "unsigned": "u", "int64": "ll", "uint64": "ull"}
_INTRINSIC_NAMES = {"int": "int", "unsigned": "uint", "int64": "ll", "uint64": "ull"}


def _is_narrow(dtype: DType) -> bool:
    return dtype.math is not dtype


def cast(code: Code, source: DType, target: DType) -> Code:
    if TYPES[source] == TYPES[target]:
        return code
    if _is_narrow(source):
        widen = {DType.BFLOAT16: "widen", DType.HALF: "__half2float"}.get(source)
        return cast(call(widen or TYPES[source.math], code), source.math, target)
    if source.is_integer and source.size < 4 and target.math is DType.FLOAT:
        return cast(call("small_float", code), DType.FLOAT, target)
    if not _is_narrow(target):
        return call(TYPES[target], code)
    if target.is_integer:
        return call(TYPES[target], cast(code, source, target.math))
    if target in (DType.E2M1, DType.E8M0) and source is not DType.FLOAT:
        code, source = call("rounded_to_odd", cast(code, source, DType.DOUBLE)), DType.FLOAT
    if not source.is_float and (target.size == 1 or source.size < 4):
        # A float holds these integers exactly, up to where the target saturates.
        code, source = call("float", code), DType.FLOAT
    if target.size == 1:
        return call(TYPES[target], code)
    if (source, target) == (DType.FLOAT, DType.BFLOAT16):
        return call("narrow", code)
    if source.is_float:
        return call(f"__{source.short}2{target.short}", code)
    return call(f"__{_INTRINSIC_NAMES[TYPES[source]]}2{target.short}_rn", code)


def _single(value: float) -> float:
    """The nearest float."""
    if abs(value) >= 2.0**128 - 2.0**103:
        return math.copysign(math.inf, value)
    return float(struct.unpack("f", struct.pack("f", value))[0])


def literal(value: bool | int | float, dtype: DType) -> Code:
    if dtype is DType.BOOL:
        return str(bool(value)).lower(), PRIMARY
    if dtype.is_integer:
        low, count = int(dtype.limits[0]), 1 << dtype.bits
        whole = (int(value) - low) % count + low
        suffix = _SUFFIXES.get(TYPES[dtype])
        if suffix is None:
            return call(TYPES[dtype], number(whole))
        if whole == low < 0:
            return f"{whole + 1}{suffix} - 1", SUM
        return number(f"{whole}{suffix}")
    real = float(value)
    if _is_narrow(dtype):
        if repr(real) == "0.0" and dtype is not DType.E8M0:
            return call(TYPES[dtype])
        through = DType.FLOAT if _single(real) == real or math.isnan(real) else DType.DOUBLE
        return cast(literal(real, through), through, dtype)
    if dtype is DType.FLOAT:
        real = _single(real)
    if not math.isfinite(real):
        name = "not_a_number()" if math.isnan(real) else "-infinity()"[real > 0 :]
        return cast(number(name), DType.FLOAT, dtype)
    if dtype is DType.DOUBLE:
        return number(repr(real))
    shortest = (float(f"{real:.{digits}g}") for digits in range(1, 18))
    return number(f"{next(each for each in shortest if _single(each) == real)!r}f")


@cache
def _levels(template: str) -> tuple[int, tuple[int, ...]]:
    """The level of a spelling's outermost operator, and the level that each operand needs."""
    if template[0] in "-!":
        return UNARY, (PRIMARY,)
    found = re.match(r"(\{0\}|1) (\S+) ", template)
    if not found:
        return PRIMARY, (CHOICE,) * 3
    level = _LEVELS.get(found[2], BITS if found[2] in ("&", "|", "^", "<<", ">>") else COMPARISON)
    if level in (SUM, PRODUCT):
        return level, (level + (found[1] == "1"), level + 1)
    return level, ({BITS: UNARY, COMPARISON: SUM}.get(level, COMPARISON),) * 3


class Values:
    def __init__(self, indices: Indices) -> None:
        self.indices = indices
        self.names = indices.names
        self.widened: set[str] = set()  # scalar inputs of a narrow type, which arrive in a wider
        self.has_odd_constants = False  # such as x / 0, which nvcc would warn of

    def code(self, value: Value) -> Code:
        if isinstance(value, Variable):
            name = self.names.of("value", value.name), PRIMARY
            return cast(name, value.dtype.math, value.dtype) if value.name in self.widened else name
        if isinstance(value, Apply):
            return self._apply(value)
        if isinstance(value, Load):
            element = self.element(value.buffer, value.at), PRIMARY
            if not value.guard:
                return element
            guard, zero = self.indices.guard(value.guard), literal(0, value.dtype)
            return f"{guard[0]} ? {element[0]} : {zero[0]}", CHOICE
        if isinstance(value, Constant):
            return literal(value.value, value.dtype)
        if isinstance(value, IndexValue):
            if value.expr.constant is not None:
                return literal(value.expr.constant, value.dtype)
            code = self.indices.code(value.expr)
            if _is_narrow(value.dtype):
                return cast(call("int64", code), DType.INT64, value.dtype)
            return call(TYPES[value.dtype], code)
        if isinstance(value, Holds):
            return cast(self.indices.guard(value.guard), DType.BOOL, value.dtype)
        if isinstance(value, Shuffle):
            return self._shuffle(value)
        assert_never(value)

    def converted(self, value: Value, dtype: DType) -> Code:
        if isinstance(value, IndexValue) and TYPES[value.dtype] == "int64" and dtype.is_float:
            return self.code(value._replace(dtype=dtype))
        if isinstance(value, Constant) and value.dtype.is_float and dtype is not value.dtype:
            self.has_odd_constants |= dtype.is_integer or not 1e-37 < abs(value.value) < 1e38
        is_packed = isinstance(value, Load) and value.buffer.packed and not value.guard
        if is_packed and dtype is DType.FLOAT and value.dtype in _FLOAT8_FORMATS:
            assert isinstance(value, Load)
            place = self.indices.code(mod(value.at, value.buffer.packed), False)
            vector = self.vector(value.buffer, value.at), PRIMARY
            return call(f"float8_at<{_FLOAT8_FORMATS[value.dtype]}>", vector, place)
        return cast(self.code(value), value.dtype, dtype)

    def name(self, buffer: Buffer) -> str:
        return self.names.of(buffer.space, buffer.name)

    def element(self, buffer: Buffer, at: Expr) -> str:
        if is_paired(buffer):
            return f"load_nibble({self.name(buffer)}, {self.indices.text(at)})"
        if buffer.space is not Space.REGISTER:
            return f"{self.name(buffer)}[{self.indices.text(at)}]"
        if buffer.packed:
            return f"{self.vector(buffer, at)}[{self.indices.text(mod(at, buffer.packed), False)}]"
        name = self.name(buffer)
        return name if buffer.size in (0, 1) else f"{name}[{self.indices.text(at, False)}]"

    def vector(self, buffer: Buffer, at: Expr) -> str:
        """The vector of a packed buffer that holds an element."""
        if vectors_in(buffer) == 1:
            return self.name(buffer)
        return f"{self.name(buffer)}[{self.indices.text(floor_div(at, buffer.packed), False)}]"

    def address(self, buffer: Buffer, at: Expr) -> str:
        if is_paired(buffer):
            return f"&{self.name(buffer)}[{self.indices.text(floor_div(at, 2))}]"
        return f"&{self.element(buffer, at)}" if at != 0 or buffer.size == 1 else self.name(buffer)

    def _shuffle(self, value: Shuffle) -> Code:
        code = self.converted(value.value, value.dtype)
        if value.dtype.size < 4:
            code = call("unsigned", call("bits_of", code))
        code = call("__shfl_xor_sync", number("~0u"), code, self.converted(value.amount, DType.INT))
        return call(f"from_bits<{TYPES[value.dtype]}>", code) if value.dtype.size < 4 else code

    def _apply(self, value: Apply) -> Code:
        name, operands = value.function, value.operands
        if name.startswith("random_"):
            return self._random(value)
        row = ALL_FUNCTIONS[name]
        if name == "bit_cast":
            bits = call("bits_of", self.code(operands[0]))
            return call(f"from_bits<{TYPES[value.dtype]}>", bits)
        if name == "bit_field":
            return self._bit_field(*operands)
        if name == "saturate":
            return call(f"saturated<{TYPES[value.dtype]}>", self.code(operands[0]))
        if row.rule is TypeRule.CONVERT:
            return self.converted(operands[0], value.dtype)
        working = operands[-1].dtype if name == "where" else operands[-1].dtype.math
        codes = [
            self.converted(each, DType.BOOL if name == "where" and not position else working)
            for position, each in enumerate(operands)
        ]
        template = row.cuda
        if not (working.is_float or (_wraps(working) and name in ("add", "sub", "mul"))):
            template = _ON_INTEGERS.get(name, template)
        elif value.approximate and working is DType.FLOAT:
            template = row.approximate or template
        if name in _SHIFTS and _is_plain_shift(name, *operands):
            template = _SHIFTS[name]
        # Behind `?:` or `&&` a shuffle would diverge, and arithmetic would become a branch.
        if name in _WITHOUT_SHORT_CIRCUIT and any("(" in text for text, _ in codes[1:]):
            template = _WITHOUT_SHORT_CIRCUIT[name]
        level, needs = _levels(template)
        constants = [each.value for each in operands if isinstance(each, Constant)]
        if constants and PRIMARY > level > CHOICE:
            is_pointless = level == COMPARISON and not working.is_signed
            suspect = 0 in constants and (name == "div" or is_pointless)
            self.has_odd_constants |= suspect or len(constants) == len(operands)
        suffix = "f" if working is DType.FLOAT else ""
        code = template.format(*map(operand, codes, needs), f=suffix), level
        if value.unfused and working.is_float:
            code = _unfused(name, codes, code, working)
        if row.rule in (TypeRule.PREDICATE, TypeRule.LOGICAL):
            working = DType.BOOL
        elif level == BITS and working.size < 4:
            working = DType.INT  # C++ promotes
        return cast(code, working, value.dtype)

    def _bit_field(self, source: Value, *numbers: Value) -> Code:
        shift, bits, signed, addend = (int(n.value) for n in numbers if isinstance(n, Constant))
        if isinstance(source, Load) and source.buffer.packed and not source.guard:
            first = mod(source.at, source.buffer.packed) * source.dtype.bits + shift
            index = self.indices.text(floor_div(first, 32), False)
            word = f"{self.vector(source.buffer, source.at)}.word[{index}]", PRIMARY
            place = self.indices.code(mod(first, 32), False)
        else:
            word, place = call("bits_of", self.code(source)), number(shift)
        function = f"bit_field<{bits}, {str(bool(signed)).lower()}>"
        return call(function, word, place, *[number(addend)] * bool(addend))

    def _random(self, value: Apply) -> Code:
        seed, offset, position = value.operands
        distribution, working = value.function.removeprefix("random_"), value.dtype.math
        count = 16 // working.size // (2 if distribution == "normal" else 1)  # from one Philox
        if isinstance(position, IndexValue):
            block, part = (self.indices.code(f(position.expr, count)) for f in (floor_div, mod))
        else:
            whole = operand(self.code(position), UNARY)
            block = f"{whole} >> {count.bit_length() - 1}", BITS
            part = f"{whole} & {count - 1}", BITS
        bits = call("philox", self.code(seed), self.code(offset), block)
        code = call(f"{distribution}_{working.short}", *([bits, part] if count > 1 else [bits]))
        return cast(code, working, value.dtype)


def _unfused(function: str, operands: list[Code], plain: Code, dtype: DType) -> Code:
    """Any other function may end in a product, which one more, by 1, keeps apart."""
    letter = "f" if dtype is DType.FLOAT else "d"
    if function in ("add", "sub", "mul"):
        return call(f"__{letter}{function}_rn", *operands)
    return call(f"__{letter}mul_rn", plain, number(1))


def _wraps(dtype: DType) -> bool:
    """Whether C++'s own operators do; it widens the narrower unsigned types to `int`."""
    return dtype in (DType.UINT32, DType.UINT64)


def _is_plain_shift(function: str, value: Value, count: Value, *_: Value) -> bool:
    """Whether C++ defines it: the count is in range, and no signed value overflows."""
    if isinstance(count, Constant):
        low, high = int(count.value), int(count.value)
    elif isinstance(count, IndexValue):
        low, high = (int(min(max(end, -1), 64)) for end in count.expr.range)
    else:
        return False
    if not value.dtype.is_integer or not 0 <= low <= high < value.dtype.bits:
        return False
    is_small = (
        isinstance(value, Constant) and 0 <= int(value.value) << high <= value.dtype.limits[1]
    )
    return function == "rshift" or is_small or _wraps(value.dtype)


def is_paired(buffer: Buffer) -> bool:
    """Whether each byte holds two elements."""
    return buffer.dtype.bits == 4 and buffer.space is not Space.REGISTER


def vectors_in(buffer: Buffer) -> int:
    return max(1, -(-(buffer.size.constant or 0) // buffer.packed))
