"""What a script's expressions can stand for, besides Python's own numbers, lists and None."""

from dataclasses import dataclass
from typing import Any

from fusec.errors import Refusal
from fusec.ir.build_values import as_operand
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand
from fusec.read.script.examples import Example
from fusec.read.syntax import shorten

DATA_TYPES = {
    "Bool": DType.BOOL,
    "Byte": DType.UINT8,
    "Char": DType.INT8,
    "Short": DType.INT16,
    "Int32": DType.INT,
    "Int": DType.INT64,
    "UInt64": DType.UINT64,
    "Index": DType.INDEX,
    "Float4_e2m1fn": DType.E2M1,
    "Float8_e8m0fnu": DType.E8M0,
    "Float8_e4m3fn": DType.E4M3,
    "Float8_e5m2": DType.E5M2,
    "Half": DType.HALF,
    "BFloat16": DType.BFLOAT16,
    "Float": DType.FLOAT,
    "Double": DType.DOUBLE,
    "Null": None,
}


@dataclass(frozen=True)
class Val:
    """A tensor or a scalar of the fusion. A vector is a Python list of them."""

    operand: Operand


@dataclass(frozen=True)
class Path:
    """A name that the script imports or never defines, with attributes: `torch.randn`."""

    text: str


def noun(value: Any) -> str:
    match value:
        case Path():
            return f"{shorten(value.text)}, which is not defined"
        case Val():
            return "a value of the fusion"
        case Example():
            return "a tensor of PyTorch's"
        case list() | tuple():
            return "a list"
    return shorten(str(value))


def operand_of(value: Any) -> Operand:
    if isinstance(value, Val):
        return value.operand
    if isinstance(value, Path):
        raise Refusal(f"{shorten(value.text)} is not defined")
    if not isinstance(value, int | float):
        raise Refusal(f"expected a tensor or a scalar of the fusion, found {noun(value)}")
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        raise Refusal("an integer must fit in 64 bits")
    return as_operand(value)


def listed(value: Any, role: str) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise Refusal(f"{role} must be a list, not {noun(value)}")
    return list(value)


def integer(value: Any, role: str) -> int:
    number = getattr(value.operand, "value", None) if isinstance(value, Val) else value
    if not isinstance(number, int):
        raise Refusal(f"{role} must be a constant integer, not {noun(value)}")
    return number


def integers(value: Any, role: str) -> list[int]:
    return [integer(each, f"each of {role}") for each in listed(value, role)]


def data_type(value: Any) -> DType | None:
    if value is not None and not isinstance(value, DType):
        raise Refusal(f"dtype must be a DataType, not {noun(value)}")
    return value
