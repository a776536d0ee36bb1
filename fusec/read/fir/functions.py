"""Functions that are written in the short form, and how large calls and loops expand."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.read.fir import builtins
from fusec.read.limits import MAX_STATEMENTS
from fusec.read.parser import parse_functions
from fusec.read.syntax import NAMED_CONSTANTS, Node, walk

MAX_DEPTH = 40
MAX_EXPANDED_WORDS = 400_000


def check_name(name: str) -> str:
    if name in (*NAMED_CONSTANTS, "None") or not name.isidentifier():
        raise Refusal(f"{name} cannot be used as a name")
    return name


class Function:
    def __init__(self, node: Node, is_library: bool) -> None:
        *parameters, body = node.args
        self.name, self.is_library = node.text, is_library
        self.defaults: dict[str, Node | None] = {}
        for each in parameters:
            if each.kind not in ("name", "keyword"):
                raise each.refusal("a parameter is `name` or `name=default`")
            if check_name(each.text) in self.defaults:
                raise each.refusal(f"{self.name} has two parameters called {each.text}")
            self.defaults[each.text] = each.args[0] if each.kind == "keyword" else None
        if not body.args or body.args[-1].kind != "result":
            raise node.refusal(f"{self.name} must end with `return VALUE;`")
        self.lines = body.args

    @property
    def parameters(self) -> list[str]:
        return [name + "?" * bool(default) for name, default in self.defaults.items()]


def _by_name(nodes: Iterable[Node], is_library: bool) -> dict[str, Function]:
    functions: dict[str, Function] = {}
    for node in nodes:
        if node.text in functions:
            raise node.refusal(f"the function {node.text} is defined twice")
        try:
            functions[node.text] = Function(node, is_library)
        except Refusal as refusal:
            raise refusal.at(node.location) from None
    return functions


@cache
def library() -> dict[str, Function]:
    with open(os.path.join(os.path.dirname(__file__), "library.fir"), encoding="utf-8") as file:
        text = re.sub("#.*", "", file.read())
    return _by_name(parse_functions(text, "library.fir"), is_library=True)


class Bulk(NamedTuple):
    statements: int = 0
    words: int = 0

    def plus(self, other: "Bulk", times: int = 1) -> "Bulk":
        return Bulk(self.statements + other.statements * times, self.words + other.words * times)


class Functions:
    """A file's own, then the built-in ones, then the library's."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.own = _by_name(nodes, is_library=False)
        self._spent = Bulk()
        self._bulks: dict[Node, Bulk] = {}  # of each line, with all that it expands to
        self._measuring: list[Function | Node] = []

    def find(self, name: str, in_library: bool) -> Function | None:
        if name in self.own and not in_library:
            return self.own[name]
        return None if name in builtins.NAMES else library().get(name)

    def spend(self, line: Node, is_expanded: bool) -> None:
        """Count a line that is being read. What a loop or a call repeats is counted in its turn."""
        words = sum(1 for _ in walk(line.args[0] if line.kind == "loop" else line))
        self._spent = self._spent.plus(Bulk(line.kind != "loop", words * is_expanded))

    def reserve(self, lines: Sequence[Node], times: int, in_library: bool, what: str) -> None:
        """Refuse, before anything is expanded, if `times` these lines would pass a limit."""
        total = self._spent.plus(self._bulk(lines, in_library), times)
        if total.statements > MAX_STATEMENTS:
            limit = f"more statements than the limit of {MAX_STATEMENTS:,}"
        elif total.words > MAX_EXPANDED_WORDS:
            limit = f"more words and signs than the limit of {MAX_EXPANDED_WORDS:,}"
        else:
            return
        raise Refusal(f"{what} would make {limit}")

    def spend_iteration(self) -> None:
        self._spent = self._spent.plus(Bulk(0, 1))

    def _bulk(self, lines: Sequence[Node], in_library: bool) -> Bulk:
        """A loop whose count is no literal is taken once here, and in full when it is entered."""
        total = Bulk(0, 1)
        for line in lines:
            if line not in self._bulks:
                self._bulks[line] = self._bulk_of_line(line, in_library)
            total = total.plus(self._bulks[line])
        return total

    def _bulk_of_line(self, line: Node, in_library: bool) -> Bulk:
        is_loop = line.kind == "loop"
        nodes = list(walk(line.args[0] if is_loop else line))
        total = Bulk(not is_loop, len(nodes))
        for node in nodes:
            if node.kind == "call" and (function := self.find(node.text, in_library)):
                if function in self._measuring:
                    raise node.refusal(f"{node.text} calls itself, which would never end")
                total = total.plus(self._inside(function, function.lines, function.is_library))
        if is_loop:
            words = [node.text for node in nodes]
            counted = (
                len(words) == 2 and words[0] == "range" and re.fullmatch(r"\d{1,19}", words[1])
            )
            body = self._inside(line, line.args[1].args, in_library)
            total = total.plus(body, int(words[1]) if counted else 1)
        return total

    def _inside(self, owner: Function | Node, lines: Sequence[Node], in_library: bool) -> Bulk:
        self._measuring.append(owner)
        check_depth(len(self._measuring))
        bulk = self._bulk(lines, in_library)
        self._measuring.pop()
        return bulk


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Refusal(f"calls and loops are nested deeper than the limit of {MAX_DEPTH}")
