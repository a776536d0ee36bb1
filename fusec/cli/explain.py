"""`fusec explain`: the kernels of a fusion, and the reasons for them."""

import click

from fusec.cli.estimates import min_share_option
from fusec.cli.flags import FusionCommand, file_argument
from fusec.cli.formats import report_options, show_report
from fusec.cli.job import Job, Request
from fusec.errors import Location, Refusal
from fusec.maps import check_reference
from fusec.report.cost import Costed
from fusec.report.kernel_graph import kernel_graph
from fusec.report.kernels import kernel_tables, kernels_json
from fusec.report.tables import Table
from fusec.schedule import resolve_name


@click.command("explain", cls=FusionCommand)
@file_argument
@click.option(
    "--reference",
    metavar="T",
    help="Say only whether T is a valid reference for --scheduler (by default, pointwise).",
)
@min_share_option
@report_options("json", "dot", "svg")
def command(
    request: Request,
    file: str,
    reference: str | None,
    min_share: float | None,
    format: str,
    output: str,
) -> None:
    """Explain the kernels that a fusion compiles to, and estimate their time.

    For each: its scheduler, references and launch, why the other schedulers were rejected,
    and why the fusion was cut before it.

    \b
    Examples:
      fusec explain layernorm_bwd.fir --bind M=8192 --bind N=4096
      fusec explain layernorm_bwd.fir --format svg -o kernels.svg
      fusec explain dump.fir --scheduler transpose --reference tv6
    """
    if reference is None:
        job = request.open(file)
        compiled = job.compile()
        costed = Costed.of(compiled.program, job.options.hints)
        show_report(
            file,
            output,
            format,
            lambda: [*kernel_tables(compiled), costed.table()],
            lambda: kernels_json(compiled, costed),
            lambda: kernel_graph(compiled),
        )
        costed.require(min_share or 0)  # after the report, which says why
    elif min_share is not None:
        raise click.UsageError("--reference makes no estimate, so it takes no --min-share")
    elif format in ("dot", "svg"):
        raise click.UsageError("--reference has no graph: use --format text or json")
    else:
        verdict, reason, is_valid = _judge(request.open(file), reference)
        tables = [Table(verdict, (), (), () if is_valid else [reason])]
        data = {"valid": is_valid, "reason": reason}
        show_report(file, output, format, lambda: tables, lambda: data)


def _judge(job: Job, reference: str) -> tuple[str, str, bool]:
    named = job.options.scheduler
    scheduler = named if named and named != "auto" else "pointwise"
    fusion = job.with_options(scheduler=None).schedule()
    try:
        name = resolve_name(fusion, reference)
        problem = check_reference(fusion, name, scheduler)
    except Refusal as refusal:
        raise refusal.at(Location(f"--reference {reference}")) from None
    verdict = f"{name} is {'no' if problem else 'a'} valid reference for the {scheduler} scheduler"
    return verdict, problem or verdict, not problem
