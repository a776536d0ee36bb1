"""Element types, their spellings and their promotion."""

from enum import Enum


class DType(Enum):
    """Each value is (short-form name, nvFuser's name, NumPy's name, kind, bytes)."""

    BOOL = "bool", "bool", "bool", "b", 1
    UINT8 = "uint8", "uint8_t", "uint8", "u", 1
    INT8 = "int8", "int8_t", "int8", "i", 1
    UINT16 = "uint16", "uint16_t", "uint16", "u", 2
    INT16 = "int16", "int16_t", "int16", "i", 2
    UINT32 = "uint32", "uint32_t", "uint32", "u", 4
    INT = "int", "int", "int32", "i", 4
    UINT64 = "uint64", "uint64_t", "uint64", "u", 8
    INDEX = "index", "nvfuser_index_t", "int64", "i", 8
    INT64 = "int64", "int64_t", "int64", "i", 8
    E4M3 = "float8_e4m3", "__e4m3", "float8_e4m3fn", "f", 1
    E5M2 = "float8_e5m2", "__e5m2", "float8_e5m2", "f", 1
    HALF = "half", "__half", "float16", "f", 2
    BFLOAT16 = "bfloat16", "__bfloat", "bfloat16", "f", 2
    FLOAT = "float", "float", "float32", "f", 4
    DOUBLE = "double", "double", "float64", "f", 8

    def __init__(self, short: str, nvfuser: str, numpy: str, kind: str, size: int) -> None:
        self.short = short
        self.nvfuser = nvfuser
        self.numpy = numpy
        self.size = size
        self.bits = 8 * size
        self.is_float = kind == "f"
        self.is_integer = kind in "iu"
        self.is_signed = kind in "if"

    def __str__(self) -> str:
        return self.short

    @property
    def math(self) -> "DType":
        """The type in which arithmetic on this one is done."""
        return DType.FLOAT if self.is_float and self.size < 4 else self

    @property
    def limits(self) -> tuple[int | float, int | float]:
        """The least and the greatest value."""
        if self.is_float:
            return float("-inf"), float("inf")
        if self is DType.BOOL:
            return False, True
        count = 1 << 8 * self.size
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


_GREATEST = {DType.E4M3: 448.0, DType.E5M2: 57344.0}

DTYPE_NAMES = {name: dtype for dtype in DType for name in dtype.value[:3]}
DTYPE_NAMES |= {"int32_t": DType.INT, "bool_": DType.BOOL}


def _category(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype.is_integer)


def _join(a: DType, b: DType) -> DType:
    if _category(a) != _category(b):
        return max(a, b, key=_category)
    if a is b:
        return a
    if a.is_float:
        return max(a.math, b.math, key=lambda dtype: dtype.size)
    # A signed type holds an unsigned one only if it is twice as wide.
    signed = a.is_signed or b.is_signed
    size = min(8, max(t.size * (1 + (signed and not t.is_signed)) for t in (a, b)))
    return DTYPE_NAMES[f"{'' if signed else 'u'}int{8 * size}"]


def promote(tensors: list[DType], scalars: list[DType]) -> DType:
    """PyTorch's rule: a scalar counts only if it is of a higher category than every tensor."""
    result, *others = tensors or scalars
    for other in others:
        result = _join(result, other)
    for scalar in scalars:
        if _category(scalar) > _category(result):
            result = DType.FLOAT if scalar.is_float else DType.INT64
    return result
