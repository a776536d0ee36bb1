"""`fusec tune`: search for the fastest schedule on this GPU."""

from itertools import islice

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from fusec.cli.flags import FusionCommand, file_argument, output_option
from fusec.cli.job import Request
from fusec.cli.messages import report_warnings, say
from fusec.cli.output import STANDARD_OUTPUT, check_destinations, write_files
from fusec.cli.workload import input_options, load_for_timing
from fusec.errors import Notice
from fusec.pipeline import compile_source
from fusec.runtime.gpu import card_name, run_on_gpu
from fusec.runtime.timing import time_program
from fusec.schedule import format_schedule
from fusec.search.tuning import Referee, Trial, search


@click.command("tune", cls=FusionCommand)
@file_argument
@input_options
@output_option("Where the %schedule section goes.  [default: standard output]", STANDARD_OUTPUT)
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    metavar="N",
    default=40,
    help="The most schedules to try.  [default: 40]",
)
def command(
    request: Request,
    file: str,
    inputs: str | None,
    dynamic: bool,
    seed: int,
    output: str,
    trials: int,
) -> None:
    """Search for the fastest schedule on this GPU.

    Tries the planner's runners-up, kernel by kernel, and checks each candidate before it
    times it. Append the result to the file, and compile that with the same sizes.

    \b
    Example:
      fusec tune softmax.fir --shape x=8192,4096 -o best.schedule
    """
    check_destinations([output], [file, inputs])
    workload = load_for_timing(request, file, inputs, dynamic, seed)
    job, arrays, sizes = workload
    options = job.options._replace(scheduler=job.options.scheduler or "auto")
    referee = Referee(workload.fusion, arrays, sizes)
    candidates = search(
        lambda tuning: compile_source(job.source, options._replace(tuning=tuning)),
        lambda each: referee.check(run_on_gpu(each.program, arrays, sizes)),
        lambda each: time_program(each.program, arrays, sizes),
    )
    tried: list[Trial] = []
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("tuning", total=trials)
        for trial in islice(candidates, trials):
            tried.append(trial)
            bar.update(task, advance=1, description=_time(trial) if trial.is_best else None)

    default, best = tried[0], [each for each in tried if each.is_best][-1]
    wrong = [Notice(f"{_changes(t)} gives wrong results: {t.fault}") for t in tried if t.fault]
    report_warnings([*best.compilation.program.notices, *wrong], job.strict)
    head = f"# Tuned on {card_name()}{workload.describe_sizes()}: {_changes(best)}\n"
    write_files([(output, head + format_schedule(best.compilation.steps))])
    say(f"{len(tried)} schedules tried: the best takes {_time(best)}, the default {_time(default)}")


def _time(trial: Trial) -> str:
    return f"{(trial.seconds or 0) * 1e6:,.1f} us"


def _changes(trial: Trial) -> str:
    changes = (f"runner-up {rank} for {kernel}" for kernel, rank in trial.tuning.items())
    return ", ".join(changes) or "the default schedule"
