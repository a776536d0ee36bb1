"""How large a text may be. Each limit is checked before the work that it bounds."""

import re
from itertools import islice

from fusec.errors import Location, Refusal
from fusec.read.spellings import locate

MAX_STATEMENTS = 20_000
MAX_BYTES = 16 << 20
MAX_NESTING = 200
MAX_TOKENS = 100_000


def check_size(text: str, source: str) -> None:
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise Refusal("the text is larger than the limit of 16 MiB", Location(source))


def check_nesting(text: str, start: int, end: int, source: str) -> None:
    depth = 0
    for match in re.compile(r"([(\[{])|[)\]}]").finditer(text, start, end):
        depth = depth + 1 if match[1] else max(depth - 1, 0)
        if depth > MAX_NESTING + 1:  # the section's own brace is not counted
            problem = f"brackets are nested deeper than the limit of {MAX_NESTING} levels"
            raise Refusal(problem, locate(text, match.start(), source))


def check_lengths(text: str, start: int, end: int, source: str) -> None:
    """Refuse a statement that would take long just to parse. A dump's lists end at each axis."""
    for run in re.compile(rf"[;{{]\s*+([^;{{]{{{MAX_TOKENS},}})").finditer(text, start, end):
        if next(islice(re.finditer(r"\w+|\S", run[1]), MAX_TOKENS, None), None):
            problem = f"this statement has more words and signs than the limit of {MAX_TOKENS:,}"
            raise Refusal(problem, locate(text, run.start(1), source))
