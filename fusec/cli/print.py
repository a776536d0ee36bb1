"""`fusec print`: the IR in the full form."""

import click

from fusec.cli.job import FusionCommand, Request, file_argument, output_option
from fusec.cli.output import STANDARD_OUTPUT, check_destinations, write_files
from fusec.write import print_fusion


@click.command("print", cls=FusionCommand)
@file_argument
@output_option("Where it goes.  [default: standard output]", STANDARD_OUTPUT)
def command(request: Request, file: str, output: str) -> None:
    """Print the IR after the given steps.

    The text is in the full form, and reads back to the same IR.

    \b
    Examples:
      fusec print dump.fir --split tv3,-1,5 --computeAt tv1,tv3,-1
      fusec print softmax.fir --bind N=4096 --scheduler auto
    """
    check_destinations([output], [file])
    write_files([(output, print_fusion(request.open(file).schedule()))])
