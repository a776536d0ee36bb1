"""`fusec bench`: time a fusion on the GPU."""

import click

from fusec.cli.flags import FusionCommand, file_argument
from fusec.cli.formats import report_options, show_report
from fusec.cli.job import Request
from fusec.cli.messages import report_warnings
from fusec.cli.output import check_destinations
from fusec.cli.workload import input_options, load_for_timing
from fusec.cost.program import program_cost
from fusec.cuda import nvrtc, print_variant
from fusec.reference.compare import check_outputs, require_agreement
from fusec.report.spills import spill_notes
from fusec.report.tables import Table
from fusec.runtime.gpu import card_name, run_on_gpu
from fusec.runtime.timing import measure_limits, time_program, traffic_of


@click.command("bench", cls=FusionCommand)
@file_argument
@input_options
@click.option("--check", is_flag=True, help="First compare the results with the math in float64.")
@report_options("json")
def command(
    request: Request,
    file: str,
    inputs: str | None,
    dynamic: bool,
    seed: int,
    check: bool,
    format: str,
    output: str,
) -> None:
    """Time a fusion against the GPU's memory limit.

    The limit is the time to move each needed byte once, at the rates that a plain copy and a
    plain read reach in the same run.

    \b
    Example:
      fusec bench softmax.fir --shape x=8192,4096 --check
    """
    check_destinations([output], [file, inputs])
    workload = load_for_timing(request, file, inputs, dynamic, seed)
    job, arrays, sizes = workload
    program = job.compile().program
    if check:
        outputs = run_on_gpu(program, arrays, sizes)
        require_agreement(check_outputs(workload.fusion, arrays, sizes, outputs))
    seconds = time_program(program, arrays, sizes)
    traffic, limits = traffic_of(program, sizes), measure_limits()
    rate = traffic.total / seconds / 1e9 if seconds else 0.0
    share, floor = limits.share(traffic, seconds), limits.floor(traffic)
    cost = program_cost(program, sizes)
    built = nvrtc.build(print_variant(program, cost.variant)[0], program.target.arch)
    report_warnings(spill_notes(built.kernels), strict=False)
    data = {
        "device": card_name(),
        "microseconds": seconds * 1e6,
        "estimate_us": cost.us,
        "limit_microseconds": floor * 1e6,
        "share": share,
        "bytes_read": traffic.read,
        "bytes_written": traffic.written,
        "gigabytes_per_second": rate,
    }
    rates = f"copies at {limits.copy / 1e9:,.0f} GB/s, reads at {limits.read / 1e9:,.0f} GB/s"
    rows = [
        ("time", f"{seconds * 1e6:,.1f} us"),
        ("estimate", f"{cost.us:,.1f} us"),
        ("traffic", f"{traffic.read / 1e6:,.1f} MB read, {traffic.written / 1e6:,.1f} MB written"),
        ("bandwidth", f"{rate:,.0f} GB/s"),
        ("limit", f"{floor * 1e6:,.1f} us: {rates}"),
        ("share", f"{share:.1%} of the limit"),
    ]
    table = Table(f"{program.name} on {card_name()}{workload.describe_sizes()}", (), rows)
    show_report(file, output, format, lambda: [table], lambda: data)
