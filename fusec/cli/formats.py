"""Showing a report in the format that was asked for."""

import json
import re
from collections.abc import Callable, Sequence

from fusec.cli.flags import Callback, form_option, output_option
from fusec.cli.output import STANDARD_OUTPUT, check_destinations, is_terminal, write_files
from fusec.report.graphviz import render_svg
from fusec.report.tables import Table, format_plain, format_rich


def report_options(*formats: str) -> Callable[[Callback], Callback]:
    suffixes = {"text": ".txt"} | {each: f".{each}" for each in formats}
    choose = form_option("--format", suffixes, "What to write.")
    output = output_option("Where it goes.  [default: standard output]", STANDARD_OUTPUT)
    return lambda callback: choose(output(callback))


def show_report(
    file: str,
    output: str,
    format: str,
    tables: Callable[[], Sequence[Table]],
    data: Callable[[], object],
    graph: Callable[[], str] | None = None,
) -> None:
    check_destinations([output], [file])
    if format == "json":
        text = _format_json(data())
    elif graph and format != "text":
        text = graph() if format == "dot" else render_svg(graph())
    elif is_terminal(output):
        text = format_rich(tables())
    else:
        text = format_plain(tables())
    write_files([(output, text)])


def _format_json(data: object) -> str:
    """Indented, but with each list of strings or numbers on one line."""
    flat_list = r'\[\n((?: *["\d-].*\n)+) *]'
    text = json.dumps(data, indent=2) + "\n"
    return re.sub(flat_list, lambda m: f"[{' '.join(map(str.strip, m[1].splitlines()))}]", text)
