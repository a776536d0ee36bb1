"""`fusec compile`: CUDA source, or any stage on the way to it or beyond."""

import os
from itertools import zip_longest

import click

from fusec.cli.estimates import judge_speed, min_share_option
from fusec.cli.flags import PATH, FusionCommand, form_option, output_option
from fusec.cli.job import Request
from fusec.cli.messages import report_warnings
from fusec.cli.output import STANDARD_OUTPUT, check_destinations, is_stream, write_files
from fusec.cuda import print_cuda, print_header
from fusec.errors import Location, Refusal
from fusec.fleet import for_fleet
from fusec.pipeline import Compilation
from fusec.schedule import format_schedule
from fusec.write import print_fusion

SUFFIXES = {
    "cuda": ".cu",
    "ir": ".ir.fir",
    "schedule": ".schedule",
    "loops": ".loops",
    "ptx": ".ptx",
    "cubin": ".cubin",
}
LISTINGS = ("ir", "schedule", "loops")  # which go to standard output by default
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh")


class CompileCommand(FusionCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A bare `--header` must not take the input file for its optional value."""
        words = [
            "--header=" if word == "--header" and not after.endswith(HEADERS) else word
            for word, after in zip_longest(args, args[1:], fillvalue="")
        ]
        return super().parse_args(ctx, words)


@click.command("compile", cls=CompileCommand)
@click.argument("files", metavar="FILE...", type=PATH, nargs=-1, required=True)
@output_option("A file, a folder, or - for standard output.  [default: NAME.cu]")
@form_option("--emit", SUFFIXES, "What to write; ir, schedule and loops go to standard output.")
@click.option("--name", metavar="NAME", help="The launcher's name.  [default: the file's]")
@click.option(
    "--header", metavar="[OUT.h]", type=PATH, help="Write the C header too, by default beside OUT."
)
@min_share_option
def command(
    request: Request,
    files: tuple[str, ...],
    output: str | None,
    emit: str,
    name: str | None,
    header: str | None,
    min_share: float | None,
) -> None:
    """Compile fusions to standalone CUDA.

    A fusion with no schedule gets one automatically. If any file is refused, none is written.

    \b
    Examples:
      fusec compile softmax.fir --bind N=4096 --header
      fusec compile softmax.fir --hint N=4096 --emit schedule
      fusec compile add.fir --split y,0,128 --parallelize y,0,BIDx --parallelize y,1,TIDx -o -
    """
    into_folder = output is not None and os.path.isdir(output)
    if len(files) > 1 and (name or header or (output and not into_folder and output != "-")):
        raise click.UsageError(
            "with several files, -o must be a folder, and --name and --header can name nothing"
        )
    if emit in ("ptx", "cubin") and "," in (request.arch or ""):
        problem = f"a {emit} is for one architecture: name one, or write CUDA"
        raise Refusal(problem, Location(f"--arch {request.arch}"))
    jobs = request.open_all(files)
    sources, headers = [], []
    for job in jobs:
        stem = os.path.join(output if output and into_folder else "", job.options.name)
        if output and not into_folder:
            sources.append(output)
            stem = stem if is_stream(output) else os.path.splitext(output)[0]
        else:
            listed = emit in LISTINGS and not into_folder
            sources.append(STANDARD_OUTPUT if listed else stem + SUFFIXES[emit])
        headers += [] if header is None else [header or stem + ".h"]
    check_destinations(sources + headers, files, binary=emit == "cubin")

    jobs = [job.with_options(name=name) if name else job for job in jobs]
    compiled = [job.compile() for job in jobs]
    for job, each in zip(jobs, compiled, strict=True):
        judge_speed(job, each.program, min_share)
    if emit in ("cuda", "schedule", "loops"):
        pairs = zip(jobs, compiled, strict=True)
        compiled = [for_fleet(each, job.source, job.options, request.arch) for job, each in pairs]
    contents = [_emitted(each, emit) for each in compiled]
    contents += [print_header(each.program) for each in compiled if header is not None]
    write_files(list(zip(sources + headers, contents, strict=True)))


def _emitted(compilation: Compilation, emit: str) -> str | bytes:
    program = compilation.program
    if emit == "cuda":
        return print_cuda(program)
    if emit == "ir":
        return print_fusion(compilation.scheduled[0])
    if emit == "schedule":
        return format_schedule(compilation.steps)
    if emit == "loops":
        from fusec.report.loops import format_loops

        return format_loops(program)
    from fusec.cuda.nvrtc import build
    from fusec.report.spills import spill_notes

    built = build(print_cuda(program), program.target.name, emit)
    report_warnings(spill_notes(built.kernels), strict=False)
    return built.binary
