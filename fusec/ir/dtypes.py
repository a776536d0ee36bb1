"""Element types, their spellings and their promotion."""

from functools import cached_property

from fusec.ir.enums import Word


class DType(Word):
    """Each value is (short-form name, nvFuser's name, NumPy's name, kind, bits)."""

    BOOL = "bool", "bool", "bool", "b", 8
    UINT4 = "uint4", "uint4_t", "uint4", "u", 4
    INT4 = "int4", "int4_t", "int4", "i", 4
    UINT8 = "uint8", "uint8_t", "uint8", "u", 8
    INT8 = "int8", "int8_t", "int8", "i", 8
    UINT16 = "uint16", "uint16_t", "uint16", "u", 16
    INT16 = "int16", "int16_t", "int16", "i", 16
    UINT32 = "uint32", "uint32_t", "uint32", "u", 32
    INT = "int", "int", "int32", "i", 32
    UINT64 = "uint64", "uint64_t", "uint64", "u", 64
    INDEX = "index", "nvfuser_index_t", "int64", "i", 64
    INT64 = "int64", "int64_t", "int64", "i", 64
    E2M1 = "float4_e2m1", "__e2m1", "float4_e2m1fn", "f", 4
    E8M0 = "float8_e8m0", "__e8m0", "float8_e8m0fnu", "f", 8
    E4M3 = "float8_e4m3", "__e4m3", "float8_e4m3fn", "f", 8
    E5M2 = "float8_e5m2", "__e5m2", "float8_e5m2", "f", 8
    HALF = "half", "__half", "float16", "f", 16
    BFLOAT16 = "bfloat16", "__bfloat", "bfloat16", "f", 16
    FLOAT = "float", "float", "float32", "f", 32
    DOUBLE = "double", "double", "float64", "f", 64

    def __init__(self, short: str, nvfuser: str, numpy: str, kind: str, bits: int) -> None:
        self.short = short
        self.nvfuser = nvfuser
        self.numpy = numpy
        self.bits = bits  # in a kernel's memory, where 4-bit elements pair up, low half first
        self.size = -(-bits // 8)  # the bytes of one alone, as NumPy holds it
        self.is_float = kind == "f"
        self.is_integer = kind in "iu"
        self.is_signed = kind in "if"
        self.category = 2 if self.is_float else int(self.is_integer)  # bool, integer, floating

    def __str__(self) -> str:
        return self.short

    @cached_property
    def math(self) -> "DType":
        """The type in which arithmetic on this one is done."""
        if self.is_float:
            return DType.FLOAT if self.size < 4 else self
        return DType.INT8 if self.bits < 8 else self

    @cached_property
    def limits(self) -> tuple[int | float, int | float]:
        """The least and the greatest value."""
        if self.is_float:
            return float("-inf"), float("inf")
        if self is DType.BOOL:
            return False, True
        count = 1 << self.bits
        return (-count // 2, count // 2 - 1) if self.is_signed else (0, count - 1)

    @property
    def saturates(self) -> bool:
        """Whether a cast takes a value past its range to its nearest finite one."""
        return self in _GREATEST

    @property
    def finite_limits(self) -> tuple[int | float, int | float]:
        """`limits`, or where a cast saturates."""
        return (-_GREATEST[self], _GREATEST[self]) if self.saturates else self.limits

    def elements_in(self, size: int) -> int:
        """How many fit in `size` bytes."""
        return 8 * size // self.bits

    def bytes_of(self, count: int) -> int:
        """What so many elements take in a kernel's memory."""
        return -(-count * self.bits // 8)

    def holds(self, low: int | float, high: int | float) -> bool:
        """Whether it holds every index in this range, which is infinite where sizes are open."""
        least, greatest = self.limits
        return self in (DType.INT64, DType.INDEX) or (least <= low and high <= greatest)


_GREATEST = {DType.E2M1: 6.0, DType.E4M3: 448.0, DType.E5M2: 57344.0}

DTYPE_NAMES = {name: dtype for dtype in DType for name in dtype.value[:3]}
DTYPE_NAMES |= {"int32_t": DType.INT, "bool_": DType.BOOL}


def _join(a: DType, b: DType) -> DType:
    if a.category != b.category:
        return a if a.category > b.category else b
    if a is b:
        return a
    if a.is_float:
        return max(a.math, b.math, key=lambda dtype: dtype.size)
    # A signed type holds an unsigned one only if it is twice as wide.
    signed = a.is_signed or b.is_signed
    bits = min(64, max(t.bits * (1 + (signed and not t.is_signed)) for t in (a, b)))
    return DTYPE_NAMES[f"{'' if signed else 'u'}int{bits}"]


def promote(tensors: list[DType], scalars: list[DType]) -> DType:
    """PyTorch's rule: a scalar counts only if it is of a higher category than every tensor."""
    result, *others = tensors or scalars
    for other in others:
        result = _join(result, other)
    for scalar in scalars:
        if scalar.category > result.category:
            result = DType.FLOAT if scalar.is_float else DType.INT64
    return result


def holds_all(wide: DType, narrow: DType) -> bool:
    """Whether `wide` is a floating type that has every value of `narrow`."""
    if wide is narrow or not wide.is_float or wide.size < 2:
        return wide is narrow
    if narrow.size == 1:
        return narrow is not DType.E8M0 or wide is not DType.HALF
    return wide.size > narrow.size
