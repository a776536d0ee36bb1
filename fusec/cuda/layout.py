"""The look of C++ text: parentheses, comments, wrapped lines and blocks."""

import re
from collections.abc import Iterable

WIDTH = 100

# How tightly an expression holds together. The bit operators share one level, and are always
# put in parentheses inside another operator, as C's order for them surprises readers.
CHOICE, OR, AND, BITS, COMPARISON, SUM, PRODUCT, UNARY, PRIMARY = range(9)

Code = tuple[str, int]
"""An expression, and the level of its outermost operator."""

words_of = re.compile(r"(?<![\w.])[A-Za-z_]\w*").findall
_ASSIGNMENT = re.compile(r"(\w+)(\[[^=]*\])? = ")


def operand(code: Code, level: int) -> str:
    return code[0] if code[1] >= level else f"({code[0]})"


def call(function: str, *arguments: Code) -> Code:
    return f"{function}({', '.join([text for text, _ in arguments])})", PRIMARY


def number(text: object) -> Code:
    return str(text), UNARY if str(text).startswith("-") else PRIMARY


def conjunction(conditions: Iterable[Code]) -> Code:
    parts = list(dict.fromkeys(conditions))
    if len(parts) > 1:
        return " && ".join([operand(part, COMPARISON) for part in parts]), AND
    return parts[0] if parts else ("true", PRIMARY)


def comment(text: str, hang: str = "") -> list[str]:
    """Lines of comment. No character of `text` can end one, or join the next line to it."""
    text = re.sub(r"[^ -\[\]-~]|\?(?=\?)", "_", text)
    lines = []
    while len(text) > WIDTH - 8 and (cut := text.rfind(" ", len(hang) + 8, WIDTH - 8)) > 0:
        lines.append(text[:cut])
        text = hang + text[cut + 1 :]
    return [f"// {line}".rstrip() for line in (*lines, text)]


def wrap(line: str) -> str:
    """Break a long line of code at spaces, as far outside its brackets as is reasonable."""
    if len(line) <= WIDTH or line.lstrip().startswith(("//", "#")):
        return line
    margin = len(line) - len(line.lstrip())
    hang = " " * (margin + 4)
    lines = []
    while len(line) > WIDTH:
        depth, best, cut = 0, -1000, 0
        for position in range(margin + 4, len(line)):
            if position > WIDTH and cut:
                break
            character = line[position]
            depth += (character in "([") - (character in ")]")
            if character == " " and position > margin + 12:
                before = line[position - 1]
                bonus = 45 if before in ",;" else 35 if before in "&|?:" else 20 * (before in "+-=")
                score = position - 30 * depth + bonus
                if score >= best or not cut:
                    best, cut = score, position
        if not cut:
            break
        lines.append(line[:cut])
        line = hang + line[cut + 1 :]
    return "\n".join([*lines, line])


class Block:
    """The lines between a pair of braces. Definitions that nothing reads are left out."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.known: dict[object, str] = {}  # index expressions that have a name here
        self._items: list[tuple[str | None, list[str], Iterable[str]]] = []

    def add(self, line: str, defines: str | None = None) -> None:
        words = [] if line.startswith(("//", "#")) else words_of(line)
        if assigns := _ASSIGNMENT.match(line):
            words[0] = f"{assigns[1]} ="  # which is no read
        self._items.append((defines, [wrap("  " * self.depth + line)], words))

    def nest(self, head: str, inner: "Block", tail: str | None = "}") -> None:
        self.add(head)
        self._items.append((None, *inner.finish()))
        if tail:
            self.add(tail)

    def finish(self) -> tuple[list[str], set[str]]:
        """The lines, and the identifiers that they use but do not define."""
        kept = []
        free: set[str] = set()
        for defines, lines, words in reversed(self._items):
            if defines is not None and defines not in free:
                if f"{defines} =" not in free:
                    continue
                lines = ["  " * self.depth + "[[maybe_unused]] " + lines[0].lstrip()]
            kept.append(lines)
            free.update(words)
            free -= {defines, f"{defines} ="} if defines else set()
        return [line for lines in reversed(kept) for line in lines], free
