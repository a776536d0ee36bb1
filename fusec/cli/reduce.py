"""`fusec reduce`: the smallest file on which a command still fails."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from fusec.cli.flags import FusionCommand, file_argument, output_option
from fusec.cli.job import Request, read_text
from fusec.cli.messages import say
from fusec.cli.output import check_destinations, write_files
from fusec.ir.sizes import bind_sizes
from fusec.schedule import format_schedule
from fusec.search.failure import PLACEHOLDER, FailingCommand
from fusec.search.shrinking import names_in, shrink
from fusec.write import print_fusion


@click.command("reduce", cls=FusionCommand, compiles=False)
@file_argument
@click.argument("words", metavar="-- COMMAND {}", nargs=-1, required=True)
@output_option("Where the small file goes.  [default: standard output]", default="-")
def command(request: Request, file: str, words: tuple[str, ...], output: str) -> None:
    """Shrink a file while a command still fails on it.

    Drops outputs, ops, steps and sizes for as long as COMMAND ends with the same status and
    the same kind of message. {} stands for the file being tried. Steps and sizes given before
    the -- are first written into the file. After Ctrl-C, the smallest so far is written.

    \b
    Example:
      fusec reduce big.fir -o small.fir -- fusec run {} --device sim --check
    """
    if not any(PLACEHOLDER in word for word in words):
        raise click.UsageError("COMMAND needs {} where the file goes: -- fusec compile {} -o -")
    check_destinations([output], [file])
    original = smallest = _starting_text(request, file)
    with TemporaryDirectory() as folder:
        scratch = Path(folder, "fusec-candidate" + (Path(file).suffix or ".fir"))
        fails = FailingCommand(words, scratch, original, names_in(original))
        try:
            for text in shrink(original, fails):
                smallest = min(text, smallest, key=len)
        finally:
            write_files([(output, smallest)])
    before, after = (len(text.splitlines()) for text in (original, smallest))
    status = fails.failure.status
    say(f"{before} lines reduced to {after} in {fails.runs} runs; the exit status stays {status}")


def _starting_text(request: Request, file: str) -> str:
    if request.bind or request.shapes:
        job = request.open(file)
        text = print_fusion(bind_sizes(job.source.fusion, job.options.bind))
        steps = job.source.steps + request.steps
    else:
        text, steps = read_text(file)[0], request.steps
    return f"{text}\n{format_schedule(steps)}" if steps else text
