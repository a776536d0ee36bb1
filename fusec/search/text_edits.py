"""Ways to make a .fir file smaller that keep its spelling, and need it to be no more than text."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

Edit = Callable[[], str]
"""Makes a candidate. Most are never made, since an earlier one succeeds."""

Item = TypeVar("Item")

_TOKEN = re.compile(r"\s*(?:[\w.]+|[^\w\s])|\s+")
_INTEGER = r"(?<![\w.])(?<![0-9.][eE][-+])({})(?![\w.])"


def runs_of(count: int, longest: int | None = None) -> Iterator[tuple[int, int]]:
    """Ranges that cover `count` items: all, then halves, and so on, each time the last first."""
    length = min(count, longest or count)
    while length:
        yield from ((max(0, end - length), end) for end in range(count, 0, -length))
        length //= 2


def middle_first(items: Sequence[Item]) -> list[Item]:
    """In the order of a bisection: the middle, then the quarters, and so on."""
    order = sorted(range(1, len(items) + 1), key=lambda n: -(n & -n))
    return [items[n - 1] for n in order]


def _without(parts: Sequence[str], start: int, end: int) -> str:
    return "".join([*parts[:start], *parts[end:]])


def drop_lines(text: str) -> Iterator[Edit]:
    lines = text.splitlines(keepends=True)
    for start, end in runs_of(len(lines)):
        yield partial(_without, lines, start, end)
    for length in (2, 3):  # a statement, or a section's braces, wherever it starts
        for start in range(len(lines) - length + 1):
            yield partial(_without, lines, start, start + length)


def drop_comments(text: str) -> Iterator[Edit]:
    yield partial(re.sub, r"(?m)^[ \t]*#.*\n|[ \t]+#.*", "", text)


def drop_terms(text: str) -> Iterator[Edit]:
    """Within each `name = value;`: drop an operator and an operand, or the call around one."""
    for statement in re.finditer(r"(?m)^\s*[\w.]+\s*=([^;{}]*);", text):
        tokens = _TOKEN.findall(statement[1])
        parts = [text[: statement.start(1)], *tokens, text[statement.end(1) :]]
        for first, last in _operands(parts):
            if _is_operator(parts[first - 1]) and first > 1:
                yield partial(_without, parts, first - 1, last + 1)
            if _is_operator(parts[last + 1]) and last + 2 < len(parts):
                yield partial(_without, parts, first, last + 2)
            space = parts[first][: -len(parts[first].lstrip())]
            for inner in _contents(parts[first : last + 1]):
                yield partial("".join, [*parts[:first], space, inner.lstrip(), *parts[last + 1 :]])


def _is_operator(token: str) -> bool:
    return token.strip() in ("+", "-", "*", "/", "%", "&", "|", "^", "<", ">")


def _operands(parts: Sequence[str]) -> list[tuple[int, int]]:
    """The first and last token of each word, call, subscript and bracket, the longest first."""
    found: dict[int, int] = {}  # last -> first
    opened: list[int] = []
    for position, token in enumerate((each.strip() for each in parts[1:-1]), 1):
        if token in ("(", "["):
            opened.append(found.pop(position - 1, position))
        elif token in (")", "]") and opened:
            found[position] = opened.pop()
        elif token[:1].isalnum() or token[:1] == "_":
            found[position] = position
    return sorted(((first, last) for last, first in found.items()), key=lambda s: s[0] - s[1])


def _contents(tokens: Sequence[str]) -> Iterator[str]:
    """What can stand in for an operand: what it subscripts, or each of its arguments."""
    depth, start = 0, len(tokens)
    for position in reversed(range(len(tokens))):
        token = tokens[position].strip()
        if token in (")", "]"):
            start, depth = start if depth else position, depth + 1
        elif token in ("(", "[", ",") and depth == 1:
            if token == "[" and position:
                yield "".join(tokens[:position])
            else:
                yield "".join(tokens[position + 1 : start])
            start = position
            if token != ",":
                return
        elif token in ("(", "["):
            depth -= 1


def lower_numbers(text: str) -> Iterator[Edit]:
    """Each integer made smaller wherever it stands, so that sizes that agree still do."""
    numbers = sorted({int(n) for n in re.findall(_INTEGER.format("[0-9]{1,18}"), text)})
    for number in reversed(numbers):
        for smaller in dict.fromkeys((1, 2, number // 2, number * 3 // 4, number - 1)):
            if 0 < smaller < number and (smaller != number - 1 or number <= 16):
                yield partial(re.sub, _INTEGER.format(number), str(smaller), text)
