"""Tables, drawn by rich for a terminal or as plain text that is the same everywhere."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    header: tuple[str, ...]  # empty for a table of labels and values
    rows: Sequence[tuple[str, ...]]  # a cell may have several lines
    notes: Sequence[str] = ()


def format_plain(tables: Sequence[Table]) -> str:
    return "\n".join(map(_plain, tables))


def _plain(table: Table) -> str:
    lines: list[list[str]] = []
    for row in [table.header, *table.rows] if table.header else table.rows:
        cells = [cell.split("\n") for cell in row]
        height = max(map(len, cells))
        lines += [[cell[n] if n < len(cell) else "" for cell in cells] for n in range(height)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    body = ["  ".join(map(str.ljust, line, widths)) for line in lines]
    indented = [f"  {line}".rstrip() for line in (*body, *table.notes)]
    return "\n".join([table.title, *indented]) + "\n"


def format_rich(tables: Sequence[Table], width: int | None = None) -> str:
    """For a terminal, by default as wide as it is. Cells are text, never markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    def cell(content: str) -> Text:
        text = Text(content)
        text.highlight_regex(r"\br(S|V|U[RS]|\w+Idx\.[xyz])\d+", "red")
        text.highlight_regex(r"\bb(S|V|U[RS]|\w+Idx\.[xyz])\d+", "blue")
        text.highlight_regex(r"(block|thread)Idx\.[xyz]", "green")
        return text

    console = Console(width=width, force_terminal=True)
    with console.capture() as capture:
        for table in tables:
            console.print(Text(table.title, "bold"))
            drawn = RichTable(
                box=box.ROUNDED,
                border_style="dim",
                show_header=bool(table.header),
                show_lines=bool(table.header) and any("\n" in "".join(r) for r in table.rows),
            )
            for position, title in enumerate(table.header or ("", "")):
                drawn.add_column(Text(title), overflow="fold", style=None if position else "cyan")
            for row in table.rows:
                drawn.add_row(*map(cell, row))
            if table.rows:
                console.print(drawn)
            for note in table.notes:
                console.print(cell(note))
            console.print()
    return capture.get().removesuffix("\n")
