"""Which of a script's statements are the definition of its fusion."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from fusec.errors import Location, Refusal
from fusec.read.script.paste import Unread

_NOT_OFFERED = {
    **dict.fromkeys(("DeviceMesh", "set_device_mesh", "multidevice_schedule"), "several devices"),
    **dict.fromkeys(("sched", "parallelize"), "a schedule in Python; give steps instead"),
}


class Body(NamedTuple):
    owner: ast.stmt | None  # the function or the `with` block, unless the paste left that out
    receiver: str  # the variable that holds the definition: `fd`
    statements: list[ast.stmt]


def locate(node: ast.stmt | ast.expr, source: str) -> Location:
    return Location(source, node.lineno, node.col_offset + 1)


def block_of(statement: ast.stmt) -> list[ast.stmt]:
    return list(getattr(statement, "body", ()))


def method_calls(node: ast.AST, pattern: str) -> Iterator[ast.Call]:
    for each in ast.walk(node):
        if isinstance(each, ast.Call) and re.fullmatch(pattern, getattr(each.func, "attr", "")):
            yield each


def names_in(node: ast.AST, context: type = ast.expr_context) -> list[str]:
    return [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)]


def defines(statement: ast.stmt, receiver: str) -> bool:
    """Whether it adds an input, an op or an output to the definition."""
    if isinstance(statement, Unread):
        return statement.is_defining
    return any(
        isinstance(node, ast.Attribute)
        and getattr(node.value, "id", None) == receiver
        and re.fullmatch(r"define_\w+|from_pytorch|ops|add_output", node.attr)
        for node in ast.walk(statement)
    )


def find_body(statements: list[ast.stmt], source: str) -> Body:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    for node in nodes:
        if isinstance(node, ast.stmt | ast.expr) and (word := _word(node)) in _NOT_OFFERED:
            problem = f"{word}: fusec does not offer {_NOT_OFFERED[word]}"
            raise Refusal(problem, locate(node, source))
    bodies = _bodies(statements)
    if not bodies:
        for node in nodes:
            if isinstance(node, Unread) and node.is_defining:
                raise Refusal(f"this is not Python: {node.problem}", locate(node, source))
        raise Refusal("the script has no `add_output`: the paste may be cut short")
    first, *others = bodies
    whole = _spelled(first) if others else []
    for other in others:  # a log or a traceback may show the definition again, or its start
        if (own := _spelled(other)) != whole[: len(own)]:
            problem = "a second fusion starts here, and a file holds only one: delete one of them"
            raise Refusal(problem, locate(other.owner or other.statements[0], source))
    return first


def _word(node: ast.AST) -> str:
    match node:
        case ast.Attribute(attr=word) | ast.FunctionDef(name=word) | ast.Call(func=ast.Name(word)):
            return word
    return ""


def _spelled(body: Body) -> list[str]:
    return [ast.dump(each) for each in body.statements if defines(each, body.receiver)]


def _holds(owner: ast.stmt, receiver: str) -> bool:
    if isinstance(owner, ast.With):
        return any(receiver in names_in(item) for item in owner.items)
    return isinstance(owner, ast.FunctionDef)


def _bodies(statements: list[ast.stmt]) -> list[Body]:
    """Those that add outputs. A `with` block that only adds inputs counts if another does."""
    found: dict[ast.stmt | None, Body] = {}
    has_outputs = set()
    waiting: list[tuple[ast.stmt, ...]] = [(each,) for each in reversed(statements)]
    while waiting:
        *outer, statement = path = waiting.pop()
        waiting += [(*path, each) for each in reversed(block_of(statement))]
        calls = method_calls(statement, r"add_output|define_\w+|from_pytorch")
        for call in () if block_of(statement) else calls:
            receiver = "".join(names_in(call.func)[:1])
            owner = next((each for each in reversed(outer) if _holds(each, receiver)), None)
            if owner not in found:
                found[owner] = Body(owner, receiver, block_of(owner) if owner else statements)
            if _word(call.func) == "add_output":
                has_outputs.add(owner)
    # Loose statements beside a whole definition are lines that the report quotes from it.
    has_outputs -= {None} if len(has_outputs) > 1 else set()
    kept = [each for each in found if each in has_outputs or isinstance(each, ast.With)]
    return [found[each] for each in kept] if has_outputs else []
