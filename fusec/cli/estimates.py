"""What `compile` and `explain` share of the estimate."""

import click

from fusec.cli.job import Job
from fusec.cli.messages import report_warnings
from fusec.cost import LARGE_BYTES
from fusec.lower.plan import Program

min_share_option = click.option(
    "--min-share",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    help="Refuse a fusion that is estimated under this share of the memory limit, such as 0.8.",
)


def _may_be_large(program: Program, is_hinted: bool) -> bool:
    """With no size hinted, nothing says that it is. A buffer may be both read and written."""
    if program.sizes:
        return is_hinted
    buffers = {each for kernel in program.variants[0].kernels for each in kernel.buffers}
    return 2 * sum(each.size.range[1] * each.dtype.size for each in buffers) > LARGE_BYTES


def judge_speed(job: Job, program: Program, min_share: float | None) -> None:
    """Note a fusion that is large and slow, or refuse it."""
    if min_share is None and not _may_be_large(program, bool(job.options.hints)):
        return
    from fusec.report.cost import Costed

    costed = Costed.of(program, job.options.hints)
    costed.require(min_share or 0)
    report_warnings(filter(None, [costed.note()]), job.strict)
