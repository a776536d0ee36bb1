"""The types of a dump's tensors, where only their definitions and uses reveal them."""

from collections.abc import Iterator

from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.read.dump.statements import Statement, cast_types, name_of
from fusec.read.syntax import Node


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
