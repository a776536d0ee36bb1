"""The syntax tree, the same for both spellings, and a walk that needs no stack of calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from fusec.errors import Location, Refusal
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.ops import Constant

T = TypeVar("T")

OPERATORS = {(row.operator, row.arity): name for name, row in FUNCTIONS.items() if row.operator}
_LEVELS = ("||", "&&", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / % @")
PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
"""Of the binary operators, from 0 for the loosest. All group from the left."""

NAMED_CONSTANTS = {
    **dict.fromkeys(("true", "True"), Constant(True, DType.BOOL)),
    **dict.fromkeys(("false", "False"), Constant(False, DType.BOOL)),
    **{word: Constant(float(word), DType.DOUBLE) for word in ("inf", "nan")},
}
SCALAR_LETTERS = {"i": DType.INT64, "d": DType.DOUBLE, "f": DType.FLOAT, "b": DType.BOOL}
CAST_WORDS = {dtype: dtype.numpy for dtype in DType} | {
    DType.INDEX: "index",
    **{dtype: dtype.nvfuser.lstrip("_") for dtype in DType if dtype.is_float},
}
COUNTED_SUFFIXES = ("segment", "resident_blocks")  # fields of Tensor that hold a number or None


class Node:
    """`kind` is the name of a rule of the grammar, and `text` that of its leading token."""

    __slots__ = ("args", "grouped", "kind", "location", "text")

    def __init__(self, kind: str, text: str, args: Sequence[Node], location: Location) -> None:
        self.kind = kind
        self.text = text
        self.args = args
        self.location = location
        self.grouped = False  # written in parentheses

    def all(self, kind: str) -> list[Node]:
        return [arg for arg in self.args if arg.kind == kind]

    def first(self, kind: str) -> Node | None:
        return next((arg for arg in self.args if arg.kind == kind), None)

    def refusal(self, message: str) -> Refusal:
        return Refusal(message, self.location)


class Document(NamedTuple):
    inputs: list[Node]  # declarations
    outputs: Node | None  # the heading, with its declarations
    lines: list[Node]  # statements, and the lines of the transforms section
    steps: list[Node]
    functions: list[Node]
    location: Location

    @property
    def header(self) -> list[Node]:
        return [*self.inputs, *(self.outputs.args if self.outputs else ())]


def fold(root: Node, visit: Callable[[Node, list[T]], T], leaves: Iterable[str] = ()) -> T:
    """`visit` each node with the values of its arguments, except under the kinds in `leaves`."""
    values: list[T] = []
    stack = [(root, False)]
    while stack:
        node, entered = stack.pop()
        args = () if node.kind in leaves else node.args
        if args and not entered:
            stack.append((node, True))
            stack += [(arg, False) for arg in reversed(args)]
            continue
        start = len(values) - len(args)
        try:
            values[start:] = [visit(node, values[start:])]
        except Refusal as refusal:
            raise refusal.at(node.location) from None
    return values[0]


def walk(*roots: Node) -> Iterator[Node]:
    """The nodes under `roots`, in the order of the text."""
    stack = list(reversed(roots))
    while stack:
        yield (node := stack.pop())
        stack += node.args[::-1]


def number(text: str) -> Constant:
    digits, base = text.replace("_", ""), 16 if "x" in text.lower() else 10
    if base == 10 and not digits.isdigit():
        return Constant(float(text), DType.DOUBLE)
    if len(digits) > 20 or (value := int(digits, base)) >> 64:
        raise Refusal(f"the integer {shorten(text)} does not fit in 64 bits; write it as a float")
    return Constant(value, DType.UINT64 if value >> 63 else DType.INT64)


def implied_type(name: str) -> DType | None:
    """The type that a scalar's name gives it in a dump."""
    return SCALAR_LETTERS[name[0]] if re.fullmatch(r"[idfb]\d+", name) else None


def dtype_named(name: str, location: Location | None = None) -> DType:
    if name in DTYPE_NAMES:
        return DTYPE_NAMES[name]
    if name.startswith("complex") or name.endswith("e2m1_x2"):
        raise Refusal(f"the type {name} is outside this release", location)
    choices = ", ".join(dtype.short for dtype in DType)
    raise Refusal(f"unknown type '{shorten(name)}'; the types are {choices}", location)


def shorten(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def suggestion(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest of the `known` names, if any is near."""
    from difflib import get_close_matches

    near = get_close_matches(name[:60], list(dict.fromkeys(known)), n=3)
    return f"; did you mean {' or '.join(near)}?" if near else ""
