"""Text to syntax tree, with the grammar in fir.lark."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, UnexpectedInput
from lark.lexer import PatternRE, TerminalDef

from fusec.cache_folder import cache_folder
from fusec.errors import Location, Refusal
from fusec.read.dump.unsupported import refuse_outside_release
from fusec.read.limits import MAX_STATEMENTS, check_nesting
from fusec.read.syntax import PRECEDENCE, Document, Node
from fusec.read.syntax_errors import syntax_error

_NO_SUCH_OPERATOR = {
    "**": "write pow(a, b)",
    "//": "write a / b, which truncates integers, or floor(a / b); a comment starts with #",
}
_SOURCE: ContextVar[str] = ContextVar("source")  # of the text that this thread is parsing
_DUMP_SIGNS = re.compile(r"\d\{|_[gls](_\w{1,40})?\s*\[")  # an axis, or a tensor
_DUMP_TOKENS = {"TENSOR", "AXIS", "UNENDED", "WELFORD", "INITIAL_VALUE"}
_DUMP_TOKENS |= {"_HEADING", "DOMAIN", "CONTIGUITY", "TRANSFORM", "CAST", "ROLE", "_EX", "_AND"}


class _Nodes:
    """Lark calls the method that has a rule's name with that rule's children."""

    def _node(self, kind: str, token: Token, args: Any = ()) -> Node:
        where = Location(_SOURCE.get(), token.line or 0, token.column or 0)
        return Node(kind, token.value, args, where)

    def _nodes(self, children: list[Any]) -> list[Node]:
        return [
            self._node(child.type.lower(), child) if isinstance(child, Token) else child
            for child in children
            if child is not None
        ]

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Node]:
        """Most rules need no method: the node takes its text and place from the first child."""
        if rule.startswith("_") or rule.isupper():
            raise AttributeError(rule)

        def node(children: list[Any]) -> Node:
            if isinstance(first := children[0], Token):
                return self._node(rule, first, self._nodes(children[1:]))
            return Node(rule, "", self._nodes(children), first.location)

        return node

    def start(self, children: list[Any]) -> Document:
        before, inputs, outputs, (body, _), trailer, after = children
        steps = [each for each in before + after if each.kind == "step"]
        functions = [each for each in before + after if each.kind == "function"]
        return Document(inputs, outputs, body + trailer, steps, functions, Location(_SOURCE.get()))

    def sections(self, children: list[Any]) -> list[Node]:
        return self._nodes(children)

    def block(self, children: list[Any]) -> Node:
        return self._node("block", children[0], children[1][0])

    def function(self, children: list[Any]) -> Node:
        return self._named("function", children)

    def loop(self, children: list[Any]) -> Node:
        return self._named("loop", children)

    def _named(self, kind: str, children: list[Any]) -> Node:
        """Its text is the name that follows its first word."""
        word = children[0]
        return self._node(kind, word.update(value=word.split()[1]), self._nodes(children[1:]))

    def inputs(self, children: list[Any]) -> list[Any]:
        return children

    trailer = inputs

    def outputs(self, children: list[Any]) -> Node | None:
        return self._node("outputs", children[0], children[1:]) if children else None

    def body(self, children: list[Any]) -> tuple[list[Node], int]:
        (lines, statements), *new = children or [([], 0)]
        for line in new:
            lines.append(line)
            statements += line.kind in ("assignment", "definition", "unpacking", "update")
            if statements > MAX_STATEMENTS:
                raise line.refusal(f"more statements than the limit of {MAX_STATEMENTS:,}")
        return lines, statements

    def welford(self, children: list[Any]) -> Node:
        return self._node("call", children[0].update(value="Welford"), self._nodes(children[1:]))

    def unended(self, children: list[Any]) -> Node:
        name = self._node("name", children[0])
        return Node("assignment", "", (name, children[1]), name.location)

    def listed(self, children: list[Node]) -> Node:
        return Node("list", "[", children, children[0].location)

    def group(self, children: list[Node]) -> Node:
        children[0].grouped = True
        return children[0]

    def expression(self, children: list[Any]) -> Node:
        """Operands with an operator between each two."""
        operands: list[Node] = children[:1]
        waiting: list[Node] = []  # operators, each binding more tightly than the one before

        def group(level: int) -> None:
            while waiting and PRECEDENCE[waiting[-1].text] >= level:
                operands[-2:] = [_binary(waiting.pop(), *operands[-2:])]

        for sign, operand in zip(children[1::2], children[2::2], strict=True):
            node = self._node("binary", sign)
            if sign in _NO_SUCH_OPERATOR:
                raise node.refusal(f"there is no `{sign}`: {_NO_SUCH_OPERATOR[sign]}")
            group(PRECEDENCE[sign])
            waiting.append(node)
            operands.append(operand)
        group(0)
        return operands[0]

    def range(self, children: list[Any]) -> Node:
        start, colon, *rest = children
        absent = self._node("name", colon.update(value="None"))
        parts = [start, *(part for part in rest if not _is_colon(part)), None][:3]
        return self._node("range", colon, [part or absent for part in parts])

    def axis(self, children: list[Any]) -> Node:
        head, *extents, expanded, flags = [child for child in children if not _is_colon(child)]
        node = self._node("axis", head, self._nodes([extents[-1], expanded]))
        if len(extents) > 1:
            raise node.refusal("an axis with a start or a stop (a halo) is outside this release")
        node.text += flags or ""
        return node


def _binary(node: Node, left: Node, right: Node) -> Node:
    sign, node.args = node.text, (left, right)
    bare = left.text if left.kind in ("unary", "binary") and not left.grouped else ""
    if PRECEDENCE[sign] == PRECEDENCE["=="] == PRECEDENCE.get(bare):
        advice = f"write a {bare} b && b {sign} c; `&` and `|` bind tighter than a comparison"
        raise node.refusal(f"comparisons cannot be chained: {advice}")
    if bare == "!" and sign not in ("&&", "||"):
        raise node.refusal(
            f"C and Python read `!a {sign} b` differently: write (!a) {sign} b or !(a {sign} b)"
        )
    return node


def _is_colon(child: object) -> bool:
    return isinstance(child, Token) and child.type == "COLON"


def _leave_out_dump_token(terminal: TerminalDef) -> None:
    if terminal.name in _DUMP_TOKENS:
        terminal.pattern = PatternRE("(?!).")


@cache
def _parser(reads_dumps: bool) -> Lark:
    """One without a dump's tokens starts faster, as each state of a lexer compiles them anew."""
    folder = cache_folder("parser")
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    # Lark rebuilds a cache that it cannot read, and does without one that it cannot write.
    return Lark.open_from_package(
        "fusec.read",
        "fir.lark",
        parser="lalr",
        start=["start", "sections", "expression"],
        transformer=_Nodes(),
        edit_terminals=None if reads_dumps else _leave_out_dump_token,
        cache=os.path.join(folder, "full" if reads_dumps else "short"),
    )


def _parse(text: str, start: str, source: str) -> Any:
    _SOURCE.set(source)
    is_dump = bool(_DUMP_SIGNS.search(text))
    try:
        return _parser(is_dump).parse(text, start)
    except (UnexpectedInput, Refusal) as error:
        if is_dump:
            refuse_outside_release(text, source)
        if isinstance(error, Refusal):
            raise
        raise syntax_error(error, text, source, set() if is_dump else _DUMP_TOKENS) from None


def parse_document(text: str, source: str) -> Document:
    document: Document = _parse(text, "start", source)
    return document


def parse_functions(text: str, source: str) -> list[Node]:
    functions: list[Node] = _parse(text, "sections", source)
    return functions


@lru_cache(maxsize=256)  # a schedule repeats its few sizes
def parse_expression(text: str) -> Node:
    check_nesting(text, 0, len(text), "")
    node: Node = _parse(text, "expression", "")
    return node
