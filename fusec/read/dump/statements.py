"""The statements of a dump in one shape, whatever their age."""

import re
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.read.syntax import CAST_WORDS, OPERATORS, Node, dtype_named

_HEAD = re.compile(r"(.+)_([gls])(?:_(__[a-z0-9_]+|[a-z][a-z0-9_]*))?\s*\[")
_CAST_TYPES = {word: dtype for dtype, word in CAST_WORDS.items()}
_CAST_TYPES |= {"int": DType.INT64, "uint": DType.UINT64}
_COPIES = ("Set", "CpAsync", "CpAsyncCa", "CpAsyncCg")
_RENAMED = {
    **dict.fromkeys(_COPIES, "set"),
    "SegmenterSet": "segmenter_set",
    **{f"{name}.Permute": "permute" for name in (*_COPIES, "SegmenterSet")},
    "logical_not": "not",
    **{name + "f": name for name, row in FUNCTIONS.items() if row.suffixed},
    **{name + "f": name for name in ("pow", "fmax", "fmin", "nextafter", "remainder")},
    "fabs": "abs",
    "view": "reshape",
}
_BEFORE_SEPTEMBER_2025 = {
    "transpose": "permute",
    "index_select": "indexSelect",
    "torch_gather": "torchGather",
    "take_along_axis": "takeAlongAxis",
}


class Head(NamedTuple):
    """What a tensor's spelling says before its bracket."""

    name: str
    memory: str
    dtype: str | None


def head_of(mention: Node) -> Head:
    match = _HEAD.fullmatch(mention.text)
    assert match
    return Head(*match.groups())


def name_of(node: Node) -> str:
    return head_of(node).name if node.kind == "tensor" else node.text


def cast_types(node: Node) -> tuple[DType | None, DType] | None:
    """The types from and to which `node` casts, if it is a cast."""
    if node.kind == "cast":
        return None, dtype_named(node.text.strip("()").strip(), node.location)
    if node.kind != "call" or not node.text.startswith("__"):
        return None
    if node.text.startswith("__to_"):
        word = node.text[5:]
        return None, _CAST_TYPES.get(word) or dtype_named(word, node.location)
    for source, dtype in _CAST_TYPES.items():
        target = _CAST_TYPES.get(node.text.removeprefix(f"__{source}2"))
        if target:
            return None if source in ("int", "uint") else dtype, target
    return None


def function_of(node: Node) -> str:
    """Today's name for what `node` does; a bare operand is a `set`."""
    if cast_types(node):
        return "cast"
    if node.kind == "call" and node.text not in DTYPE_NAMES:
        return _RENAMED.get(node.text) or _BEFORE_SEPTEMBER_2025.get(node.text, node.text)
    if node.kind in ("unary", "binary"):
        if node.text == "@":
            return "matmul"
        return OPERATORS.get((node.text, len(node.args)), "set")
    return "set"


class Statement:
    """`results = function(args, options)`."""

    def __init__(self, line: Node) -> None:
        value = line.args[-1]
        self.line, self.value = line, value
        self.results = [head_of(mention).name for mention in line.args[0].all("tensor")]
        if [role.text.strip("( \n)") for role in line.args[0].all("role")][:2] == ["Var", "Avg"]:
            self.results[:2] = self.results[1::-1]  # the oldest Welford
        self.function = function_of(value)
        called = value.kind in ("unary", "binary", "cast") or (
            value.kind == "call" and value.text not in DTYPE_NAMES
        )
        given = value.args if called else [value]
        self.args = [arg for arg in given if arg.kind != "keyword"]
        self.options = {arg.text.split()[0]: arg.args[0] for arg in given if arg.kind == "keyword"}

    def arguments(self, count: int) -> list[Node]:
        if len(self.args) != count:
            raise Refusal(f"{self.function} takes {count} operand(s), not {len(self.args)}")
        return self.args

    def option(self, *names: str) -> Node:
        for name in names:
            if name in self.options:
                return self.options[name]
        raise Refusal(f"{self.function} needs `{names[0]} = ...`")

    @property
    def extremum(self) -> str | None:
        """Which of max, min, fmax and fmin it applies, as spelled."""
        word = self.options.get("op") or self.options.get("op_type")
        name = word.text if word else self.function
        return name if name in ("max", "min", "fmax", "fmin") else None

    @property
    def is_old(self) -> bool:
        """Whether it is spelled as it last was before September 2025."""
        return (
            self.value.text in _BEFORE_SEPTEMBER_2025
            or "self" in self.options
            or (self.function == "expand" and len(self.args) > 1)
            or (self.function in ("broadcast", "squeeze") and "flags" not in self.options)
        )
