"""What the code that searches a paste shares: how its parts are spelled, and where they are."""

import re

from fusec.errors import Location

KERNEL = r"%kernel(?:_math)?\s*\{"
AXIS = r"[a-z?][A-Za-z.]+\d+\{"
AXES = rf"(?:[\s,]*{AXIS}[^{{}}]*\}}\w*)*"
TENSOR = rf"(?<![\w.])[\w.]+\s*\[(?:\s*0|{AXES})\s*\](?:\s*(?:\w+\s*)?\([^()]*\))*"


def locate(text: str, offset: int, source: str) -> Location:
    return Location(source, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def blank_match(match: re.Match[str]) -> str:
    return blank(match[0])


def closing(text: str, start: int, signs: str = "{}") -> int | None:
    """Just past the bracket that closes the one that is open at `start`."""
    depth = 1
    for match in re.compile(f"[{re.escape(signs)}]").finditer(text, start):
        depth += 1 if match[0] == signs[0] else -1
        if not depth:
            return match.end()
    return None
