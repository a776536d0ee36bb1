"""Pastes that hold a fusion but no whole `%kernel { }` section.

Each is made into one. Words are added only at the ends of lines, so that places stay right.
"""

import re
from typing import NamedTuple

from fusec.errors import Notice
from fusec.read.spellings import KERNEL, TENSOR, blank, closing, locate

_RESULT = rf"{TENSOR}(?:\s*\(\w+\))?"
_STATEMENT = re.compile(
    rf"(?:(?:\(\s*)?(?P<tensors>{_RESULT}(?:\s*,\s*{_RESULT}){{0,2}})[\s,)]*"
    r"|(?<![\w.])(?P<scalar>[idfbsa]\d+)\s*)=(?!=)"
)
_CALL = re.compile(r"\s*[A-Za-z][\w.]*\s*\(")
_GROUP = re.compile(
    r"\bg\{\s*(?:\(\w+\))?\s*(?:group\s+id\s*:\s*\d+\s*)?"
    r"inputs\s*:(?P<inputs>(?:(?!outputs\s*:|\bg\{).)*+)outputs\s*:",
    re.DOTALL,
)
_DECLARATION = re.compile(rf"\s*(?P<value>{TENSOR}|[idfb]\d+)\s+(?P<type>[A-Za-z_]\w*)(?=\s)")
_STATEMENT_NUMBER = re.compile(r"(?<=[;)\s])\((\d+)\)(?=\s|$)")
_COMPLETE = r"complete\s+fusion\s*:"


class Completed(NamedTuple):
    text: str
    note: Notice | None = None


def _name(value: str) -> str:
    return re.split(r"_[gls]", value)[0]


def _end_of_statements(text: str, start: int) -> int | None:
    """Just past the last of a dump's statements, unless that one is cut short."""
    last = max((match.end() for match in _STATEMENT.finditer(text, start)), default=None)
    if last is None:
        return None
    if call := _CALL.match(text, last):
        end = closing(text, call.end(), "()")
        return end and end + text.startswith(";", end)
    return text.find(";", last) + 1 or None


def _opened(text: str, start: int) -> str:
    """`text` with a section that opens just before `start`."""
    line = text.rfind("\n", 0, start)
    at = line if line >= 0 and not text[line:start].strip() else start
    return f"{text[:at]} %kernel {{{text[at:]}"


def bare(text: str, source: str) -> Completed:
    """A dump's statements alone."""
    first = _STATEMENT.search(text)
    if first is None:
        return Completed(text)
    end = _end_of_statements(text, first.start())
    closed = text if end is None else f"{text[:end]}}}{text[end:]}"
    message = "there is no `%kernel_math { }`, so fusec takes these statements as the whole fusion"
    note = Notice(message, locate(text, first.start(), source), is_note=True)
    return Completed(_opened(closed, first.start()), note)


def unclosed(text: str, body: int, is_dump: bool, source: str) -> Completed:
    """A section, from `body` on, that lacks its last brace."""
    if is_dump:
        end = _end_of_statements(text, body)
    else:  # in a loop, the brace may belong anywhere
        plain = re.compile(r"[^{}]*;(?=\s*(?:%schedule|`|$))").match(text, body)
        end = plain and plain.end()
    if end is None:
        return Completed(text)
    message = "the closing brace is missing, so fusec takes the fusion to end here"
    note = Notice(message, locate(text, end - 1, source), is_note=True)
    return Completed(f"{text[:end]}}}{text[end:]}", note)


def _only(text: str, spans: list[tuple[int, int]]) -> str:
    """`text` with nothing but `spans` and any schedule."""
    steps = [match.span() for match in re.finditer(r"%schedule\b[^}]*\}?", text)]
    pieces, done = [], 0
    for start, end in sorted(spans + steps):
        pieces += [blank(text[done:start]), text[max(start, done) : end]]
        done = max(done, end)
    return "".join(pieces)


def segments(text: str, source: str) -> Completed:
    """The segmenter's log: its complete fusion if that is there, or else its groups, joined."""
    groups = list(_GROUP.finditer(text))
    marker = re.search(_COMPLETE, text)
    start, end = marker.end() if marker else 0, groups[0].start() if groups else len(text)
    if kernel := re.compile(KERNEL).search(text, start, end):
        rest = re.compile(r"Segmented_Fusion|\bg\{").search(text, kernel.end())
        return Completed(_only(text, [(start, rest.start() if rest else len(text))]))
    if not groups or len(re.findall(KERNEL, text)) == 1:  # a lone section was pasted on purpose
        return Completed(text)
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}
    spans: dict[object, tuple[int, int]] = {}
    for group, limit in zip(
        groups, [*(each.start() for each in groups[1:]), len(text)], strict=True
    ):
        _declarations(text, group.start("inputs"), inputs)
        at = _declarations(text, group.end(), outputs)
        own = text[at:limit]
        closed = closing(own, 0)
        end = at + (closed - 1 if closed else _end_of_statements(own, 0) or len(own))
        # Each statement is followed by its number, and may be in several groups.
        for number in _STATEMENT_NUMBER.finditer(text, at, end):
            spans.setdefault(number[1], (at, number.start()))
            at = number.end()
        spans[group] = at, end
    body = _only(text, list(spans.values()))
    results = (match["tensors"] or match["scalar"] for match in _STATEMENT.finditer(body))
    made = {name for each in results for name in re.findall(r"\bT\d+(?=_)|^\w\d+$", each)}
    passed = [name for name in outputs if name in inputs and name in made]
    for name in passed:
        del inputs[name], outputs[name]
    stored = inputs | outputs
    body = re.sub(r"\b(T\d+)_g", lambda m: m[0] if m[1] in stored else f"{m[1]}_l", body)
    sizes = set(re.findall(r"\bi\d+\b", " ".join(v for n, v in inputs.items() if n[0] == "T")))
    given = sorted(inputs.keys() - sizes - made, key=lambda name: (name[0], len(name), name))
    header = " ".join(["Inputs:", *map(inputs.__getitem__, given), "Outputs:", *outputs.values()])
    first, last = groups[0].start(), max(end for _, end in spans.values())
    text = f"{body[:first]}{header} %kernel {{{body[first:last]}}}{body[last:]}"
    if not passed:
        return Completed(text)
    message = (
        f"the segments do not say whether what passes between them ({', '.join(passed)}) is also "
        "an output, and fusec takes it not to be: paste the complete fusion if it is"
    )
    return Completed(text, Notice(message, locate(text, first, source), is_note=True))


def _declarations(text: str, at: int, found: dict[str, str]) -> int:
    """Add the values that are listed from `at` on, each with its type; give where they end."""
    while match := _DECLARATION.match(text, at):
        found[_name(match["value"])] = " ".join(match[0].split())
        at = match.end()
    return at
