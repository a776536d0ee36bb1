"""The types in which elementwise ops compute: as the builder chooses them, and in a finished op."""

from collections.abc import Sequence

from fusec.errors import Refusal
from fusec.ir.dtypes import DType, promote
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant, Elementwise, Operand
from fusec.symbolic import Expr

_ON_BOOLS = ("add", "mul", "max", "min", "fmax", "fmin", "abs", "relu", "clamp", "threshold")


def _needs_exact_operands(function: str) -> bool:
    """Whether it matters that an integer operand wraps. In a sum, the result would wrap alike."""
    is_modular = function in ("add", "sub", "mul")
    return FUNCTIONS[function].rule in (TypeRule.PREDICATE, TypeRule.ARITHMETIC) and not is_modular


def _is_count(operand: Operand) -> bool:
    """Whether it is a size or an int64 literal, and not negative."""
    if isinstance(operand, Constant):
        return operand.dtype is DType.INT64 and operand.value >= 0
    return isinstance(operand, Expr) and operand.range[0] >= 0


def promoted_type(fusion: Fusion, operands: Sequence[Operand]) -> DType:
    tensors = [fusion.dtype_of(each) for each in operands if fusion.is_tensor(each)]
    return promote(tensors, _scalar_types(fusion, operands))


def _scalar_types(fusion: Fusion, operands: Sequence[Operand]) -> list[DType]:
    """Of the scalars among them. Beside a uint64, a literal or a size counts as one too."""
    scalars = [each for each in operands if not fusion.is_tensor(each)]
    if any(fusion.dtype_of(each) is DType.UINT64 for each in scalars):
        scalars = [x for x in scalars if not _is_count(x)]
    return [fusion.dtype_of(each) for each in scalars]


def operand_types(fusion: Fusion, op: Elementwise) -> list[DType]:
    """What each operand is converted to before the function is applied.

    The function's value is then converted to the result's type.
    """
    rule, result = FUNCTIONS[op.function].rule, fusion[op.results[0]].dtype
    if rule is TypeRule.CONVERT:
        return [fusion.dtype_of(op.operands[0])]
    if rule is TypeRule.SELECT:
        return [DType.BOOL, result, result]
    common = result
    if rule is TypeRule.LOGICAL:
        common = DType.BOOL
    elif rule is TypeRule.PREDICATE:
        common = promoted_type(fusion, op.operands)
    elif rule is TypeRule.FLOATING and not result.is_float:
        common = DType.DOUBLE
    exact = _needs_exact_operands(op.function)
    if exact and common.is_integer and any(_exceeds(fusion, x, common) for x in op.operands):
        common = DType.INT64
    return [common.math] * len(op.operands)


def _exceeds(fusion: Fusion, operand: Operand, dtype: DType) -> bool:
    """Whether a scalar may wrap in `dtype`. One given at run time is trusted to fit 32 bits."""
    if dtype.size == 8 or fusion.is_tensor(operand):
        return False
    if isinstance(operand, Constant):
        return not dtype.limits[0] <= operand.value <= dtype.limits[1]
    own = fusion.dtype_of(operand)
    return own is not dtype and (dtype.size < 4 or own.is_signed != dtype.is_signed)


def _mixes_signs(fusion: Fusion, operands: Sequence[Operand], common: DType) -> bool:
    """Whether a uint64 meets what it has no common type with, so that one would wrap."""
    if not common.is_integer or DType.UINT64 not in map(fusion.dtype_of, operands):
        return False
    signed = (each for each in operands if fusion.dtype_of(each).is_signed)
    return common is not DType.UINT64 or not all(map(_is_count, signed))


def ranked_type(fusion: Fusion, operands: Sequence[Operand], among_tensors: bool) -> DType:
    """PyTorch's three ranks: tensors with axes, then 0-d tensors, then scalars."""
    scalars = _scalar_types(fusion, operands)
    given = [fusion[str(x)] for x in operands if fusion.is_tensor(x)]
    tensors = [each.dtype for each in given if each.axes]
    small = [each.dtype for each in given if not each.axes]
    if tensors and small:
        best = promote(tensors, [])
        small = [each for each in small if promote([best], [each]) is not best]
    return promote(tensors + small or [DType.BOOL] * among_tensors, scalars)


def elementwise_types(
    fusion: Fusion, function: str, operands: Sequence[Operand]
) -> tuple[DType, DType]:
    """The type of the operands, and that of the result."""
    row = FUNCTIONS[function]
    if row.rule is TypeRule.LOGICAL:
        return DType.BOOL, DType.BOOL
    tensors = any(map(fusion.is_tensor, operands))
    common = ranked_type(fusion, operands[row.rule is TypeRule.SELECT :], tensors).math
    spelling = f"`{row.operator}`" if row.operator else function
    if row.rule is TypeRule.FLOATING and not common.is_float:
        common = DType.FLOAT if tensors else DType.DOUBLE
    if row.rule is TypeRule.INTEGER and common.is_float:
        raise Refusal(f"{spelling} needs integers or bools, not {common}; cast its operands")
    if common is DType.BOOL and row.is_numeric and function not in _ON_BOOLS:
        raise Refusal(f"{spelling} has no meaning on bools; cast its operands, or use ! or ^")
    if _needs_exact_operands(function) and _mixes_signs(fusion, operands, common):
        problem = f"{spelling} would wrap an operand, as no type holds a uint64 and the other"
        raise Refusal(f"{problem}; cast them to one type")
    if not tensors and row.rule is TypeRule.ARITHMETIC and common.is_integer:
        common = common if common.size == 8 else DType.INT64  # as an expression of sizes is
    return common, DType.BOOL if row.rule is TypeRule.PREDICATE else common
