"""Making a .fir file as small as it can be while something stays true of it."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

from fusec.ir.fusion import Source
from fusec.ir.sizes import bind_sizes, size_names
from fusec.read import read_source
from fusec.read.script import is_script
from fusec.schedule import format_schedule
from fusec.search.op_edits import drop_ops
from fusec.search.text_edits import Edit, drop_comments, drop_lines, drop_terms, lower_numbers
from fusec.write import print_short


def shrink(text: str, still_fails: Callable[[str], bool]) -> Iterator[str]:
    """Ever simpler texts that still fail, until no single edit gives another.

    If fusec can read `text`, only texts that it can read are tried, which saves most runs.
    """
    must_read = _read(text) is not None
    tried = {hash(text)}
    improved = True
    while improved:
        improved = False
        for edits in (drop_comments, _drop_ops, drop_lines, drop_terms, lower_numbers):
            start = 0  # after a success, go on from the same place rather than from the top
            while True:
                for position, edit in enumerate(islice(edits(text), start, None), start):
                    candidate = _attempt(edit)
                    if candidate is None or hash(candidate) in tried:
                        continue
                    tried.add(hash(candidate))
                    if _weight(candidate) >= _weight(text) or (
                        must_read and not _is_whole(candidate, text)
                    ):
                        continue
                    if still_fails(candidate):
                        text, start, improved = candidate, position, True
                        yield text
                        break
                else:
                    break


def names_in(text: str) -> set[str]:
    """The names of its tensors and sizes, which a message may mention; none if it is unreadable."""
    source = _read(text)
    return {*source.fusion.tensors, *size_names(source.fusion)} if source else set()


def _drop_ops(text: str) -> Iterator[Edit]:
    source = _read(text)
    if source and is_script(text, ""):  # its ops are easier to take out in the short form
        yield from (partial(_in_short_form, source, sizes) for sizes in ({}, source.hints))
    elif source:
        yield from drop_ops(text, source)


def _in_short_form(source: Source, sizes: Mapping[str, int]) -> str:
    schedule = format_schedule(source.steps) if source.steps else ""
    return print_short(bind_sizes(source.fusion, sizes)) + schedule


def _is_whole(candidate: str, text: str) -> bool:
    """The reader forgives a missing last brace, but a reduced file should keep its own."""
    unclosed = {each.count("{") - each.count("}") for each in (candidate, text)}
    return len(unclosed) == 1 and _read(candidate) is not None


def _weight(text: str) -> tuple[int, int, int]:
    """Falls with every accepted edit, so the search ends."""
    return text.count("="), len(text), sum(map(int, re.findall(r"[0-9]{1,18}", text)))


# The failure being reduced may be a bug in the reader or the printer, so these expect anything.


def _read(text: str) -> Source | None:
    with suppress(Exception):
        return read_source(text, "candidate")
    return None


def _attempt(edit: Edit) -> str | None:
    with suppress(Exception):
        return edit()
    return None
