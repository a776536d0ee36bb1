"""What goes to standard error: refusals and warnings with their source line, and bug reports."""

import os
import re
import shlex
from collections.abc import Iterable

import click

from fusec.errors import Location, Notice, Refusal

# Keys of the click context's `meta`.
ARGUMENTS = "fusec.arguments"  # the command line, from the subcommand on
TEXTS = "fusec.texts"  # source name -> text, for each file that has been read

_EXCERPT_WIDTH = 88


def texts_read() -> dict[str, str]:
    texts: dict[str, str] = click.get_current_context().meta.setdefault(TEXTS, {})
    return texts


def say(text: str) -> None:
    click.echo(_printable(text), err=True)


def report_error(message: str, location: Location | None = None) -> None:
    _report("error", "red", Notice(message, location))


def report_warnings(notices: Iterable[Notice], strict: bool) -> None:
    for notice in dict.fromkeys(notices):
        if notice.is_note:
            _report("note", "cyan", notice)
        elif strict:
            raise Refusal(f"{notice.message} (--strict refuses warnings)", notice.location)
        else:
            _report("warning", "yellow", notice)


def report_bug(error: Exception) -> None:
    """The traceback, the command that shows it again, and the one that makes its input small."""
    import traceback

    say("".join(traceback.format_exception(error)).rstrip())
    _report("internal error", "red", Notice(f"{type(error).__name__}: {error}"))
    arguments = click.get_current_context().meta.get(ARGUMENTS, [])
    say(f"This is a bug in fusec. To reproduce it:\n  fusec {shlex.join(arguments)}")
    files = [name if name in arguments else "-" for name in texts_read()]
    if len(files) == 1 and (file := files[0]) in arguments and arguments[0] != "reduce":
        command = " ".join("{}" if each == file else shlex.quote(each) for each in arguments)
        command += f" -o {os.devnull}" * (arguments[0] in ("compile", "run", "tune"))
        say(f"To make its input small:\n  fusec reduce {shlex.quote(file)} -- fusec {command}")


def _report(label: str, colour: str, notice: Notice) -> None:
    message, location, _ = notice
    place = _printable(str(location or "fusec"))
    if not os.environ.get("NO_COLOR"):  # click itself drops colour where there is no terminal
        place, label = click.style(place, bold=True), click.style(label, fg=colour, bold=True)
    click.echo(f"{place}: {label}: {_printable(message)}", err=True)
    if location and location.line:
        lines = re.split(r"\r\n?|\n", texts_read().get(location.source, ""))
        if location.line <= len(lines) and lines[location.line - 1].strip():
            say(_excerpt(lines[location.line - 1].rstrip(), location))


def _excerpt(line: str, location: Location) -> str:
    """The line, or the part of a long one around the column, with a caret under the column."""
    column = min(max(location.column - 1, 0), len(line))
    start = max(0, min(column - _EXCERPT_WIDTH // 2, len(line) - _EXCERPT_WIDTH))
    before = "..." if start else ""
    after = "..." if start + _EXCERPT_WIDTH < len(line) else ""
    gutter = f"{location.line:5}"
    return (
        f"{gutter} | {before}{line[start : start + _EXCERPT_WIDTH]}{after}\n"
        f"{' ' * len(gutter)} | {' ' * (len(before) + column - start)}^"
    )


def _printable(text: str) -> str:
    """One character for each of `text`, with none that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "?" for c in text)
