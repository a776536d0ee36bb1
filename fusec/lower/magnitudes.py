"""How large and how small a tensor's values can be, which spares a division its scaling."""

from math import inf, log2

from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Constant, Elementwise, Operand, Rearrange, Reduce, Squeeze

Span = tuple[float, float]
"""Each value is 0, infinite or NaN, or its magnitude lies between these powers of two."""

_ANY = -inf, inf
_OF_TYPES: dict[DType, Span] = {
    DType.FLOAT: (-149, 128),
    DType.BFLOAT16: (-133, 128),
    DType.HALF: (-24, 16),
    DType.E5M2: (-16, 16),
    DType.E4M3: (-9, 9),
}
_CHOICES = ("set", "cast", "neg", "abs", "relu", "max", "min", "fmax", "fmin", "clamp", "where")
_CANCELLED = 50  # the bits that a sum can lose, even if a term is an unrounded product
_MOST_TENSORS = 64


def has_normal_reciprocal(fusion: Fusion, operand: Operand) -> bool:
    """Whether no value is denormal, or so large that its reciprocal is."""
    low, high = _Spans(fusion).of(operand)
    return low >= -124 and high <= 124  # with room for the roundings on the way


class _Spans:
    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.known: dict[str, Span] = {}

    def of(self, operand: Operand) -> Span:
        if isinstance(operand, Constant):
            size = abs(operand.value)
            return (log2(size), log2(size)) if 0 < size < inf else (inf, -inf)
        dtype = self.fusion.dtype_of(operand)
        if not dtype.is_float or not isinstance(operand, str):
            return _ANY if dtype.is_float else (0, dtype.bits)
        if operand not in self.known:
            self.known[operand] = least, most = _OF_TYPES.get(dtype, _ANY)
            if dtype.size in (2, 4) and len(self.known) < _MOST_TENSORS:
                low, high = self._computed(operand)
                self.known[operand] = max(low, least), min(high, most)
        return self.known[operand]

    def _computed(self, name: str) -> Span:
        op = self.fusion.definitions.get(name)
        picks = isinstance(op, Reduce) and op.reducer in ("max", "min")
        if op and (picks or type(op) in (Broadcast, Squeeze, Rearrange)):
            return self.of(op.operands[0])
        if not isinstance(op, Elementwise) or op.function == "bit_cast":
            return _ANY
        function, given = op.function, op.operands[op.function == "where" :]
        lows, highs = zip(*map(self.of, given), strict=True)
        constants = [each.value for each in given if isinstance(each, Constant)]
        sizes = [log2(abs(each)) for each in constants if 0 < abs(each) < inf]
        if function in _CHOICES:
            floor = given[-1 if function != "clamp" else 1]
            is_floor = isinstance(floor, Constant) and floor.value > 0
            if function == "max" and is_floor:
                return lows[-1], max(highs)
            is_floor &= function == "clamp" and len(sizes) == 2 and isinstance(given[2], Constant)
            return (min(sizes), max(sizes)) if is_floor else (min(lows), max(highs))
        if function in ("add", "sub"):
            return max(sizes, default=min(lows)) - _CANCELLED, max(highs) + 1
        if function in ("mul", "div") and len(sizes) == len(constants):
            low, high = (lows[1], highs[1]) if function == "mul" else (-highs[1], -lows[1])
            return lows[0] + low, highs[0] + high
        if function == "sqrt":
            return lows[0] / 2, highs[0] / 2
        return (-55, 11) if function in ("log", "log2") else _ANY
