"""The statements of a dump in one shape, whatever their age, and the types that they reveal."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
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


def _constant_type(node: Node | None) -> DType | None:
    if node is None:
        return None
    if node.kind == "name" and node.text in ("true", "false"):
        return DType.BOOL
    cast = cast_types(node)
    return cast[1] if cast else DTYPE_NAMES.get(node.text) if node.kind != "tensor" else None


def _start_of_sum(statement: Statement) -> DType | None:
    options = statement.options
    is_sum = "op" in options and options["op"].text == "add"
    return _constant_type(options.get("initial")) if is_sum else None


_Clue = tuple[int, list[Node | str], DType | None]
"""How weak it is (0 is certain), tensors that have one type, and perhaps that type."""


def _clues(statement: Statement, typed_starts: bool) -> Iterator[_Clue]:
    function, args, options = statement.function, statement.args, statement.options
    results: list[Node | str] = [*statement.results]
    row = FUNCTIONS.get(function)
    if cast := cast_types(statement.value):
        yield 0, results, cast[1]
        yield 0, [*args], cast[0]
        if statement.value.text.startswith("__int2"):
            yield 1, [*args], DType.INT64
    elif row and row.rule is TypeRule.PREDICATE:
        yield 0, results, DType.BOOL
        yield 0, [*args], None
    elif row and row.rule is TypeRule.LOGICAL:
        yield 0, results, DType.BOOL
        yield 1, [*args], DType.BOOL
    elif row and row.rule is TypeRule.SELECT:
        yield 0, [*args[:1]], DType.BOOL
        yield 0, [*results, *args[1:]], None
    elif row and function != "bit_cast":
        suffixed = statement.value.text == function + "f"
        yield 0, [*results, *args], DType.FLOAT if suffixed else None
        if row.suffixed and not suffixed and row.rule is TypeRule.FLOATING:
            yield 1, results, DType.DOUBLE
        elif row.rule is TypeRule.INTEGER:
            yield 2, results, DType.INT64
    elif function == "Welford":
        yield 0, [*results[:2], *(part.args[0] for part in args[:2] if part.args)], None
        yield 0, results[2:], DType.INDEX
    elif function in ("reduction", "scan"):
        start = options.get("initial") or options.get("init")
        yield 0, [*results[:1], *args[:1]], None
        # Only a sum may start from a constant of its own type; the others start from a double.
        dtype, is_own = _constant_type(start), typed_starts and _start_of_sum(statement)
        yield 1, results[:1], dtype if is_own or dtype is not DType.DOUBLE else None
        yield 2, results[:1], DType.INT64 if start and start.kind in ("number", "unary") else None
    elif function in ("full", "iota", "eye") or function.startswith("rng_"):
        yield 0, results, _constant_type(args[-1] if args else None)
        yield 2, results, DType.INT64 if args and args[-1].kind in ("number", "unary") else None
    elif function in ("argsort", "sort", "topk"):
        yield 0, [*results[:-1], *args[:1]], None
        yield 0, results[-1:], DType.INT64
    elif function in ("matmul", "linear", "mma"):
        yield 0, [*args] if function == "mma" else [*results, *args], None
    elif function == "indexPutAccumulate":
        yield 0, [*results, *args[::2]], None
        yield 2, [*args[1:2]], DType.INT64
    elif function == "scatter":
        yield 0, [*results, *(options[k] for k in ("in", "self", "src") if k in options)], None
        yield 2, [options[k] for k in ("idx",) if k in options], DType.INT64
    elif function != "bit_cast":
        data = args[::-1] if function == "embedding" else args
        count = len(data) if function == "cat" else 1
        yield 0, [*results, *data[:count]], None
        yield 2, [*data[count:], *(options[k] for k in ("index",) if k in options)], DType.INT64


def infer_types(
    statements: list[Statement], given: dict[str, DType]
) -> tuple[dict[str, DType], set[str]]:
    """`given`, and the types of the tensors that lack one, as far as definitions and uses tell.

    Also gives the names whose type is more than a guess.
    """
    # Until the summer of 2023, every floating sum started from `double(0)`.
    typed_starts = DType.FLOAT in map(_start_of_sum, statements)
    types = dict(given)
    alike: dict[str, list[str]] = {}
    facts: list[list[tuple[str, DType]]] = [[], [], []]
    for statement in statements:
        for weakness, members, dtype in _clues(statement, typed_starts):
            names = [
                each if isinstance(each, str) else name_of(each)
                for each in members
                if isinstance(each, str) or each.kind == "tensor"
            ]
            facts[weakness] += [(name, dtype) for name in names if dtype]
            for other in names[1:] if not weakness else ():
                alike.setdefault(names[0], []).append(other)
                alike.setdefault(other, []).append(names[0])

    def spread(reached: list[str]) -> None:
        for name in reached:
            for other in alike.get(name, ()):
                if other not in types:
                    types[other] = types[name]
                    reached.append(other)

    told: set[str] = set()
    for known in facts:
        told = set(types)  # in the end, before the weakest clues
        for name, dtype in known:
            types.setdefault(name, dtype)
        spread(list(types))
    return types, told
