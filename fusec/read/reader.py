"""From a file to a verified fusion and its steps."""

import sys
from contextlib import suppress

from fusec.errors import Location, Refusal
from fusec.ir.fusion import Source
from fusec.read.dump.unsupported import refuse_outside_release
from fusec.read.fir.short_form import ShortReader
from fusec.read.limits import MAX_BYTES, check_size
from fusec.read.parser import parse_document
from fusec.read.paste import sections, unwrapped
from fusec.read.script import is_script
from fusec.read.steps import read_step
from fusec.read.syntax import Document


def read_file(path: str) -> tuple[str, str]:
    """The text of a file, or of standard input for "-", and the name that messages give it."""
    name = "<stdin>" if path == "-" else str(path)
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refusal(f"cannot read it: {error.strerror}", Location(name)) from None
    if len(data) > MAX_BYTES:
        raise Refusal("the file is larger than the limit of 16 MiB", Location(name))
    try:
        return data.decode("utf-8-sig"), name
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        where = Location(name, line, error.start - data.rfind(b"\n", 0, error.start))
        raise Refusal("this is not UTF-8 text: save the file as UTF-8", where) from None


def _is_full_form(document: Document) -> bool:
    spelled_out = any(each.args[0].kind == "tensor" for each in document.header)
    return spelled_out or any(line.kind in ("definition", "entry") for line in document.lines)


def read_source(text: str, source_name: str) -> Source:
    check_size(text, source_name)
    if is_script(text, source_name):
        from fusec.read.script.reader import read_script  # other files start faster without it

        return read_script(text, source_name)
    try:
        return _read(text, source_name)
    except Refusal:
        # Only failing to read shows that the line breaks are a terminal's and not the text's.
        if (joined := unwrapped(text)).split() != text.split():
            with suppress(Refusal):
                return _read(joined, source_name)
        raise


def _read(text: str, source_name: str) -> Source:
    text, note = sections(text, source_name)
    document = parse_document(text, source_name)
    try:
        if _is_full_form(document):
            refuse_outside_release(text, source_name)
            from fusec.read.dump.full_form import FullReader  # a short file starts faster without

            fusion = FullReader(document).read()
        else:
            fusion = ShortReader(document).read()
    except Refusal as refusal:
        raise refusal.at(document.location) from None
    fusion.notices[:0] = [note] if note else []
    return Source(fusion, tuple(map(read_step, document.steps)))
