"""`fusec print`: the IR in the full form, or its math in the short form."""

import click

from fusec.cli.flags import FusionCommand, file_argument, output_option
from fusec.cli.job import Request
from fusec.cli.messages import report_warnings
from fusec.cli.output import STANDARD_OUTPUT, check_destinations, write_files
from fusec.errors import Notice
from fusec.schedule import is_scheduled
from fusec.write import print_fusion, print_short


@click.command("print", cls=FusionCommand)
@file_argument
@output_option("Where it goes.  [default: standard output]", STANDARD_OUTPUT)
@click.option("--short", is_flag=True, help="Write the math in the short form, with no schedule.")
def command(request: Request, file: str, output: str, short: bool) -> None:
    """Print the IR after the given steps.

    The text is in the full form, and reads back to the same IR.

    \b
    Examples:
      fusec print dump.fir --split tv3,-1,5 --computeAt tv1,tv3,-1
      fusec print softmax.fir --bind N=4096 --scheduler auto
      fusec print report.txt --short -o report.fir
    """
    check_destinations([output], [file])
    fusion = request.open(file).schedule()
    text = print_short(fusion) if short else print_fusion(fusion)
    if short and is_scheduled(fusion):
        advice = "the schedule is left out; `compile --emit schedule` writes it"
        report_warnings([Notice(advice, is_note=True)], request.strict)
    write_files([(output, text)])
