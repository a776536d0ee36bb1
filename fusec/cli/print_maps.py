"""`fusec print-maps`: which axes are the same."""

import click

from fusec.cli.flags import FusionCommand, file_argument
from fusec.cli.formats import report_options, show_report
from fusec.cli.job import Request
from fusec.errors import Location, Refusal
from fusec.ir.axes import Axis
from fusec.ir.fusion import Fusion
from fusec.maps import MODES, build_maps, owners
from fusec.maps.names import axis_of, numbered_axis, split_axis_name
from fusec.read import split_arguments
from fusec.report.axis_graph import axis_graph
from fusec.report.maps import map_tables, maps_json, why_json, why_tables
from fusec.schedule.step import read_tensor


@click.command("print-maps", cls=FusionCommand)
@file_argument
@click.option(
    "--mode",
    "modes",
    type=click.Choice(MODES),
    multiple=True,
    help="May be repeated.  [default: all; for a graph, exact]",
)
@click.option(
    "--why",
    metavar="AXIS,AXIS",
    help="Show the ops and transforms that join two axes, or that block them.",
)
@report_options("json", "dot", "svg")
def command(
    request: Request, file: str, modes: tuple[str, ...], why: str | None, format: str, output: str
) -> None:
    """Show the groups of axes that are mapped to each other.

    \b
    Examples:
      fusec print-maps dump.fir --mode exact --mode permissive
      fusec print-maps dump.fir --why iS3,iS17
      fusec print-maps dump.fir --why T2:0,T7:-1
      fusec print-maps dump.fir --mode loop --format svg -o loops.svg
    """
    is_graph = format in ("dot", "svg")
    if why is not None and (is_graph or len(split_arguments(why)) != 2):
        raise click.UsageError("--why takes two axes, as in --why iS3,iS17, and has no graph")
    fusion = request.open(file).schedule()
    maps = build_maps(fusion, modes or (MODES[:1] if is_graph else MODES))
    if why is None:
        show_report(
            file,
            output,
            format,
            lambda: map_tables(fusion, maps),
            lambda: maps_json(fusion, maps),
            lambda: axis_graph(fusion, maps),
        )
        return
    try:
        first, second = (_find_axis(fusion, text) for text in split_arguments(why))
    except Refusal as refusal:
        raise refusal.at(Location(f"--why {why}")) from None
    show_report(
        file,
        output,
        format,
        lambda: why_tables(fusion, maps, (first, second)),
        lambda: why_json(fusion, maps, (first, second)),
    )


def _find_axis(fusion: Fusion, text: str) -> Axis:
    name, rest = split_axis_name(text)
    if name:
        return axis_of(read_tensor(fusion, name), rest)
    if axis := numbered_axis(owners(fusion), rest):
        return axis
    advice = "name one as print-transforms does, such as iS3, or as T2:0"
    raise Refusal(f"there is no axis {text}; {advice}")
