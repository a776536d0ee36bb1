"""`fusec print-transforms`: each tensor's domains."""

import click

from fusec.cli.flags import FusionCommand, file_argument
from fusec.cli.formats import report_options, show_report
from fusec.cli.job import Request
from fusec.report.transforms import transform_tables, transforms_json


@click.command("print-transforms", cls=FusionCommand)
@file_argument
@report_options("json")
def command(request: Request, file: str, format: str, output: str) -> None:
    """Show each tensor's domains and transforms.

    The root and allocation domains are shown where they differ from the logical one. If the
    schedule inlines, a last table says where that stops short, and why.

    \b
    Example:
      fusec print-transforms dump.fir --split tv3,-1,5 --propagate-from tv3
    """
    fusion = request.open(file).schedule()
    show_report(
        file, output, format, lambda: transform_tables(fusion), lambda: transforms_json(fusion)
    )
