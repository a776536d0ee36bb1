"""What a chain of elementwise ops does to one value, where fewer instructions can do the same."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from fusec.analysis.uses import Use
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Cat, Constant, Elementwise, Pad, Rearrange, Squeeze
from fusec.symbolic import Facts

_DEEPEST = 8  # ops that are looked through for a field
_EXACT_INTEGERS = {DType.FLOAT: 2**20, DType.HALF: 2**11, DType.BFLOAT16: 2**8}


def function_of(fusion: Fusion, use: Use) -> str | None:
    op = fusion.definitions[use.name] if use.roots is not None else None
    return op.function if isinstance(op, Elementwise) else None


def copied(fusion: Fusion, use: Use) -> Use:
    """What `use` is a mere copy of."""
    while use.roots is not None and 0 in use.operands:
        moves = isinstance(fusion.definitions[use.name], (Broadcast, Squeeze, Rearrange))
        same_type = fusion[use.name].dtype is fusion[use.operands[0].name].dtype
        if not (same_type and (moves or function_of(fusion, use) == "set")):
            break
        use = use.operands[0]
    return use


def _constants(fusion: Fusion, use: Use) -> list[float]:
    """Those among its operands after the first."""
    given = fusion.definitions[use.name].operands[1:]
    return [each.value for each in given if isinstance(each, Constant)]


def clamped(fusion: Fusion, use: Use) -> tuple[Use, float, float] | None:
    """(x, low, high), if `use` keeps the float x between constants."""
    low, high, inner = -inf, inf, None
    while (function := function_of(fusion, use := copied(fusion, use))) in ("clamp", "max", "min"):
        ends = [-inf] * (function == "min") + _constants(fusion, use) + [inf] * (function == "max")
        if len(ends) != 2 or not (ends[0] <= min(ends[1], high) and low <= ends[1]):
            break
        if any(fusion[u.name].dtype is not DType.FLOAT for u in (use, *use.operands.values())):
            break
        if 0 not in use.operands:
            break
        low, high, inner = max(ends[0], low), min(ends[1], high), use.operands[0]
        use = inner
    return (inner, low, high) if inner else None


class Field(NamedTuple):
    """Some bits of an integer in memory, plus a constant."""

    source: Use
    shift: int
    bits: int
    signed: bool
    addend: int = 0
    where: Facts = ()  # in a cat, it is taken if these hold and no earlier one is

    def fits(self, dtype: DType) -> bool:
        low = self.addend - (self.signed << self.bits - 1)
        exact = _EXACT_INTEGERS.get(dtype, 0)
        least, greatest = dtype.limits if dtype.is_integer else (-exact, exact)
        return least <= low and low + (1 << self.bits) - 1 <= greatest


def fields(fusion: Fusion, use: Use, depth: int = _DEEPEST) -> list[Field]:
    """The fields of which `use` is one, as in the unpacking of quantised weights; or none."""
    use = copied(fusion, use)
    op, dtype = fusion.definitions.get(use.name), fusion[use.name].dtype
    if use.roots is None:
        is_word = dtype.is_integer and dtype.size <= 4
        return [Field(use, 0, dtype.bits, dtype.is_signed)] * is_word
    if not depth or 0 not in use.operands:
        return []
    if isinstance(op, Cat) and len(op.operands) <= _DEEPEST:
        found = []
        for position, pad in use.operands.items():
            is_pad = pad.roots is not None and isinstance(fusion.definitions[pad.name], Pad)
            own = fields(fusion, pad.operands[0], depth // 2) if is_pad else []
            if len(own) != 1:
                return []
            found.append(own[0]._replace(where=(op.ends[position] - 1 - use.index[op.axis],)))
        return found
    function, constants = function_of(fusion, use), _constants(fusion, use)
    if function not in ("cast", "add", "sub", "rshift", "bitwise_and"):
        return []
    if function != "cast" and not (
        constants and abs(constants[0]) < 2**16 and constants[0] % 1 == 0
    ):
        return []
    given = fields(fusion, use.operands[0], depth - 1)
    changed = [_changed(each, function, int(constants[0])) if constants else each for each in given]
    kept = [each for each in changed if each and each.fits(dtype)]
    return kept if len(kept) == len(given) and all(each.fits(dtype) for each in given) else []


def _changed(field: Field, function: str, constant: int) -> Field | None:
    if function in ("add", "sub"):
        return field._replace(addend=field.addend + (constant if function == "add" else -constant))
    if field.addend or constant <= 0:
        return None
    if function == "rshift" and constant < field.bits:
        return field._replace(shift=field.shift + constant, bits=field.bits - constant)
    is_mask = function == "bitwise_and" and constant & (constant + 1) == 0
    bits = constant.bit_length()
    return field._replace(bits=bits, signed=False) if is_mask and bits <= field.bits else None
