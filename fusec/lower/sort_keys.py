"""Elements as unsigned keys that differ from each other, and back.

From its highest bits down, a key holds the element's place in the order, its position, and for a
float its sign, which the order lacks since -0 equals 0. So any sort of the keys is stable.
"""

from typing import NamedTuple

from fusec.ir.axes import Axis, AxisKind
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Constant, Elementwise, Iota, Operand
from fusec.ir.tensor import Tensor
from fusec.symbolic import ONE

_MOST_POSITIONS = 2**31 - 4  # which a sort's requirements ensure


class Recipe:
    """Adds tensors that are shaped like one, and are computed where they are read."""

    def __init__(self, fusion: Fusion, like: Tensor) -> None:
        self.fusion, self.like = fusion, like

    def tensor(self, dtype: DType, axes: list[Axis] | None = None) -> str:
        fusion, like = self.fusion, self.like
        own = tuple(fusion.new_axis(a.kind, a.extent, a.expanded) for a in axes or like.axes)
        name = fusion.fresh_name(f"{like.name}.key")
        fusion.put(Tensor(name, dtype, own, own, own, location=like.location, recomputed=True))
        return name

    def __call__(self, function: str, dtype: DType, *operands: Operand | int) -> str:
        """A number has the type of the last tensor."""
        own = [self.fusion[each].dtype for each in operands if isinstance(each, str)][-1]
        given = tuple(Constant(each, own) if isinstance(each, int) else each for each in operands)
        name = self.tensor(dtype)
        self.fusion.define(Elementwise((name,), given, function))
        return name

    def positions(self, place: int, dtype: DType) -> str:
        axes, one = list(self.like.axes), self.fusion.new_axis(AxisKind.BROADCAST, ONE)
        steps = self.tensor(dtype, [axes[place]])
        self.fusion.define(Iota((steps,), (Constant(0, dtype), Constant(1, dtype))))
        name = self.tensor(dtype, [one if k != place else axis for k, axis in enumerate(axes)])
        self.fusion.define(
            Broadcast((name,), (steps,), tuple(k != place for k in range(len(axes))))
        )
        return name


class KeyFormat(NamedTuple):
    dtype: DType  # the elements as they are packed
    length: int | float  # of a row, at most
    descending: bool

    @classmethod
    def of(cls, values: Tensor, place: int, descending: bool) -> "KeyFormat":
        dtype = values.dtype
        if dtype.size < 2:  # each of these holds all values of the smallest types
            dtype = DType.BFLOAT16 if dtype.is_float else DType.INT16
        return cls(dtype, values.shape[place].range[1], descending)

    def low_bits(self, positions: int | float) -> int:
        """Of the position and the sign."""
        # Every key must be less than those that fill idle iterations. No float has the last place
        # in the order; an integer may, so then the last positions stay unused.
        last = int(min(positions, _MOST_POSITIONS)) - 1
        return max(0, last).bit_length() + 1 if self.dtype.is_float else (last + 3).bit_length()

    @property
    def bits(self) -> int:
        return 8 * self.dtype.size

    @property
    def words(self) -> list[DType]:
        """The types of a key's parts, the highest first."""
        total = self.bits + self.low_bits(self.length)
        return [DType.UINT32] if total <= 32 else [DType.UINT64, DType.UINT32][: 1 + (total > 64)]

    @property
    def _order(self) -> DType:
        return DType.UINT64 if self.bits > 32 else DType.UINT32

    def _flipped(self, f: Recipe, order: str) -> str:
        """Turns a float's place, or an integer's bits, into a key's place, and back."""
        sign = 1 << self.bits - 1
        mask = (2 * sign - 1) * self.descending
        mask ^= sign * (self.dtype.is_integer and self.dtype.is_signed)
        return f("bitwise_xor", self._order, order, mask) if mask else order

    def pack(self, f: Recipe, x: str, place: int) -> list[str]:
        kind, small, sign = self._order, DType.UINT32, 1 << self.bits - 1
        x = f("cast", self.dtype, x)
        order = bits = f("cast", kind, f("bit_cast", DTYPE_NAMES[f"uint{self.bits}"], x))
        low = f.positions(place, small)
        if self.dtype.is_float:
            size = f("bitwise_and", kind, bits, sign - 1)
            below, above = f("sub", kind, sign, size), f("add", kind, sign, size)
            order = f("where", kind, f("ge", DType.BOOL, bits, sign), below, above)
            order = f("where", kind, f("isnan", DType.BOOL, x), 2 * sign - 2, order)
            is_negative = f("cast", small, f("rshift", kind, bits, self.bits - 1))
            low = f("bitwise_or", small, f("lshift", small, low, 1), is_negative)
        order, (word, *second) = self._flipped(f, order), self.words
        if second:
            return [order, low]
        high = f("lshift", word, f("cast", word, order), 8 * word.size - self.bits)
        return [f("bitwise_or", word, high, f("cast", word, low))]

    def unpack(self, f: Recipe, words: list[str]) -> tuple[str, str]:
        """The elements, and their positions."""
        kind, small, sign = self._order, DType.UINT32, 1 << self.bits - 1
        order, word = words[0], self.words[0]
        if len(words) == 1:
            order = f("cast", kind, f("rshift", word, order, 8 * word.size - self.bits))
        mask = (1 << self.low_bits(self.length)) - 1
        low = f("bitwise_and", small, f("cast", small, words[-1]), mask)
        bits = self._flipped(f, order)
        if self.dtype.is_float:
            below, above = f("sub", kind, sign, bits), f("sub", kind, bits, sign)
            size = f("where", kind, f("lt", DType.BOOL, bits, sign), below, above)
            is_negative = f("cast", kind, f("bitwise_and", small, low, 1))
            bits = f("bitwise_or", kind, size, f("lshift", kind, is_negative, self.bits - 1))
            low = f("rshift", small, low, 1)
        return f("bit_cast", self.dtype, f("cast", DTYPE_NAMES[f"uint{self.bits}"], bits)), low
