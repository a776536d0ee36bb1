"""Text to syntax tree, with the grammar in fir.lark."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, UnexpectedInput, UnexpectedToken
from lark.lexer import PatternRE, TerminalDef

from fusec.cache_folder import cache_folder
from fusec.errors import Location, Refusal
from fusec.read.paste import check_nesting, refuse_outside_release
from fusec.read.spellings import locate
from fusec.read.syntax import Document, Node, shorten

MAX_STATEMENTS = 20_000

_SOURCE: ContextVar[str] = ContextVar("source")  # of the text that this thread is parsing
_DUMP_SIGNS = re.compile(r"\d\{|_[gls](_\w{1,40})?\s*\[")  # an axis, or a tensor
_DUMP_TOKENS = {"TENSOR", "AXIS", "UNENDED", "WELFORD", "INITIAL_VALUE"}
_DUMP_TOKENS |= {"_HEADING", "DOMAIN", "CONTIGUITY", "TRANSFORM", "CAST", "ROLE", "_EX", "_AND"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_EXPECTED = {
    "SEMICOLON": "';'",
    "RPAR": "')'",
    "RSQB": "']'",
    "RBRACE": "'}'",
    "EQUAL": "'='",
    "COMMA": "','",
    "COLON": "':'",
    "_ARROW": "'->'",
    "BAR": "an operator",
    "NUMBER": "a value",
    "NAME": "a name",
    "AXIS": "an axis such as iS0{i0}",
    "OUTPUTS": "'Outputs:'",
    "_KERNEL": "'%kernel_math {'",
    "DOMAIN": "a domain",
    "STEP": "a step",
    "_SCHEDULE": "'%schedule {'",
}
_INSTEAD = {
    "and": "&&",
    "or": "||",
    "not": "!",
    **dict.fromkeys(("if", "?"), "where(condition, a, b)"),
    "/": "# before a comment",
}
_STATEMENTS = {
    "for": "`for i in range(4) { ... }`",
    "def": "`def f(x) { ... }`, above `Inputs:`",
    "return": "`return VALUE;`, as the last statement of a function",
    **dict.fromkeys(("if", "while"), "where(condition, a, b), or a loop with a constant count"),
}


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

    def binary(self, children: list[Any]) -> Node:
        left, sign, right = children
        node = self._node("binary", sign, (left, right))
        bare = left.text if left.kind in ("unary", "binary") and not left.grouped else ""
        if sign == "**":
            raise node.refusal("there is no `**`: write pow(a, b)")
        if sign == "//":
            raise node.refusal(
                "there is no `//`: write a / b, which truncates integers, or floor(a / b); "
                "a comment starts with #"
            )
        if sign in _COMPARISONS and bare in _COMPARISONS:
            advice = f"write a {bare} b && b {sign} c; `&` and `|` bind tighter than a comparison"
            raise node.refusal(f"comparisons cannot be chained: {advice}")
        if bare == "!" and sign not in ("&&", "||"):
            raise node.refusal(
                f"C and Python read `!a {sign} b` differently: write (!a) {sign} b or !(a {sign} b)"
            )
        return node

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
        raise error if isinstance(error, Refusal) else _syntax_error(error, text, source) from None


def _syntax_error(error: UnexpectedInput, text: str, source: str) -> Refusal:
    offset = error.pos_in_stream or 0
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        offset, found = len(text.rstrip()), "the end of the text"
    else:
        word = re.match(r"[\w%.]+|.", text[offset : offset + 80], re.DOTALL)
        found = repr(shorten(word[0] if word else ""))
    accepted = set(error.interactive_parser.accepts())  # type: ignore[no-untyped-call]
    if not _DUMP_SIGNS.search(text):
        accepted -= _DUMP_TOKENS
    if "NUMBER" in accepted:
        accepted.discard("NAME")
    if "SEMICOLON" in accepted and not text[text.rfind("\n", 0, offset) + 1 : offset].strip():
        offset = len(text[:offset].rstrip())  # the line before is the one that lacks its end
    choices = [words for name, words in _EXPECTED.items() if name in accepted]
    expected = " or ".join(filter(None, [", ".join(choices[:-1]), *choices[-1:]])) or "nothing more"
    hint = _INSTEAD.get(found.strip("'"))
    start = max(text.rfind(sign, 0, offset) for sign in ";{}") + 1
    if statement := re.compile(r"\s*(\w+)[\s(]+[\w(-]").match(text, start):
        hint = hint or _STATEMENTS.get(statement[1])
    if re.search(r"\(\s*(float|double|half|bool|u?int\w*)\s*\)\s*$", text[start:offset][-80:]):
        hint = "a cast as cast(x, TYPE)"
    if found == "'['" and "EQUAL" in accepted:
        hint = "one subscript, as in y[0, 1]"
    problem = f"syntax error: expected {expected}, found {found}"
    return Refusal(f"{problem}; write {hint}" if hint else problem, locate(text, offset, source))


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
