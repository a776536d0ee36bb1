"""Finding the Python in a report. Each statement is parsed alone, so prose may lie between any two,
and blocks follow from indentation. Every line and column stays where it was."""

import ast
import re
import warnings
from collections.abc import Iterator

from fusec.read.script import DEFINING
from fusec.read.spellings import blank_match

_STATEMENT = rf"(?:\w+(?:\s*,\s*\w+)*\s*=\s*)?\w+{DEFINING}"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_FENCE = r"\s*(?:```|~~~|Traceback \(most recent)"
# A terminal pads a line to its width, and a copy then joins the next one to it.
_LOST_BREAK = rf"(?<=\))  (?= *{_STATEMENT})"
_CLAUSE = r"(?:else|finally|elif\b.*|except\b.*)\s*:\s*(?:#.*)?"


class Unread(ast.stmt):
    """A line that is not Python: prose, unless it lies inside the definition."""

    problem = ""
    is_defining = False  # it starts as a statement of a definition does


def _without_margin(text: str) -> str:
    """`text` less what starts each line as it does the definition's: a quote mark, a rank."""
    text = re.sub(r"(?m)^[^\S\n]*(?:>>>|\.\.\.)(?= +\S)", blank_match, text)
    starts = (re.search(rf"(?<![\w`]){_STATEMENT}", line[:400]) for line in text.split("\n"))
    margins = [each.string[: each.start()].split() for each in starts if each]
    patterns = [r"[^\S\n]+".join(re.sub(r"\d+", r"\\d+", re.escape(w)) for w in m) for m in margins]
    if len(patterns) < 2 or not all(patterns):
        return text
    margin = max(dict.fromkeys(patterns[:100]), key=patterns.count)
    is_shared = patterns.count(margin) > 1 and "#" not in margin
    return re.sub(rf"(?m)^[^\S\n]*{margin}(?!\w)", blank_match, text) if is_shared else text


def _indentation(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs())


def _last_lines(lines: list[str]) -> dict[int, int]:
    """For each line, where a statement that started on it would end, if anywhere."""
    found: dict[int, int] = {}
    unclosed: list[tuple[int, int]] = []  # lines, each with the depth of brackets before it
    depth, last_quotes = 0, None
    for at, line in enumerate(lines):
        if re.match(rf"{_FENCE}|\s*def ", line):
            unclosed.clear()
        unclosed.append((at, depth))
        code = re.sub(rf"{_STRING}|#.*", "", line)
        depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        while unclosed and unclosed[-1][1] >= depth and not code.rstrip().endswith("\\"):
            found[unclosed.pop()[0]] = at
        if len(re.findall("\"\"\"|'''", line)) % 2:  # a long string, which ends at the next such
            if last_quotes is not None:
                found[last_quotes] = at
            last_quotes = at if last_quotes is None else None
    return found


def _parse(text: str, line: int, column: int) -> tuple[list[ast.stmt], bool]:
    """The statements of a logical line, and whether the last opens a block."""
    if text.startswith(("...", "…")):
        raise SyntaxError("the paste leaves lines out")
    if re.fullmatch(_CLAUSE, text):
        text = "if _:"
    elif re.fullmatch(r"try\s*:\s*(?:#.*)?", text):
        text = "with _:"
    opens = bool(re.search(r":\s*$", re.sub(rf"{_STRING}|#.*", "", text)))
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text + "\n pass" * opens)
    for node in ast.walk(module):
        if isinstance(node, ast.stmt | ast.expr | ast.keyword):
            node.col_offset += column * (node.lineno == 1)
            node.lineno += line - 1
    last = module.body[-1]
    if opens and isinstance(body := getattr(last, "body", None), list):
        body.clear()
    return module.body, opens or isinstance(last, ast.FunctionDef | ast.With)


def _logical_lines(lines: list[str]) -> Iterator[tuple[int, list[ast.stmt], bool]]:
    """Each with its indentation, and whether it opens a block. A fence has no statement."""
    at, ends = 0, _last_lines(lines)
    while at < len(lines):
        line, at = lines[at], at + 1
        text, indent = line.strip(), _indentation(line)
        if re.match(_FENCE, line):
            yield -1, [], False
        elif re.match(r'File "[^"]*", line \d+', text):  # it quotes a statement, more deeply
            while at < len(lines) and _indentation(lines[at]) > indent:
                at += 1
        elif text and text[0] not in "#@":
            could_go_on = re.match(r"""[\w.,\s]*[=(\[]|(?:def|with|from) |r?\"\"\"|r?'''""", text)
            last = ends.get(at - 1, at - 1) if could_go_on else at - 1
            column = len(line) - len(line.lstrip())
            whole = re.sub(_LOST_BREAK, "; ", "\n".join([text, *lines[at : last + 1]]))
            try:
                parsed = _parse(whole, at, column)
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                unread = Unread()
                unread.lineno, unread.col_offset = at, column
                unread.problem = getattr(error, "msg", "it is nested too deeply")
                unread.is_defining = bool(re.match(_STATEMENT, text))
                yield indent, [unread], False
            else:
                at = last + 1
                yield indent, *parsed


def python_in(text: str) -> list[ast.stmt]:
    lines = _without_margin(re.sub(r"\x1b\[[\d;]*m", "", text)).split("\n")
    blocks: list[tuple[int, list[ast.stmt]]] = [(-2, [])]  # each with its header's indentation
    prose: list[tuple[int, ast.stmt]] = []
    for indent, statements, opens in _logical_lines(lines):
        if statements and isinstance(first := statements[0], Unread) and not first.is_defining:
            prose.append((indent, first))
            continue
        # Prose at the margin ends a block, unless the definition goes on after it.
        goes_on = statements and re.search(DEFINING, lines[statements[0].lineno - 1])
        for depth, unread in prose:
            while not goes_on and depth <= blocks[-1][0]:
                blocks.pop()
            blocks[-1][1].append(unread)
        prose.clear()
        while indent <= blocks[-1][0]:
            blocks.pop()
        blocks[-1][1].extend(statements)
        if opens and isinstance(body := getattr(statements[-1], "body", None), list):
            blocks.append((indent, body))
    return blocks[0][1]
