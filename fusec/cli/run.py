"""`fusec run`: run a fusion on the GPU, on the simulator or in NumPy, and check the result."""

from math import isnan

import click

from fusec.cli.flags import PATH, FusionCommand, file_argument, output_option
from fusec.cli.job import Request
from fusec.cli.messages import say
from fusec.cli.output import STANDARD_OUTPUT, check_destinations, is_stream, write_files
from fusec.cli.workload import Workload, gpu_target, input_options, load_workload
from fusec.errors import Location, Refusal
from fusec.ir.sizes import check_requirements
from fusec.reference.arrays import match_names
from fusec.reference.compare import Difference, check_outputs, compare_outputs, require_agreement
from fusec.reference.evaluate import evaluate
from fusec.reference.npz import load_arrays, pack_arrays
from fusec.reference.numerics import Array
from fusec.runtime.gpu import card_name, run_on_gpu, why_no_gpu
from fusec.simulator.simulate import simulate

TOLERANCE = click.FloatRange(min=0)


@click.command("run", cls=FusionCommand)
@file_argument
@input_options
@output_option("Write the outputs, by name, to a .npz file.", suffix=".npz")
@click.option(
    "--device",
    type=click.Choice(["auto", "cuda", "sim", "numpy"]),
    default="auto",
    help="sim runs the kernels on the CPU, numpy only the math.  [default: cuda, or else sim]",
)
@click.option("--check", is_flag=True, help="Compare with the math in float64.")
@click.option("--expect", metavar="GOLD.npz", type=PATH, help="Compare with these arrays.")
@click.option("--rtol", type=TOLERANCE, metavar="X", help="Relative tolerance.  [default: by type]")
@click.option("--atol", type=TOLERANCE, metavar="X", help="Absolute tolerance.  [default: by type]")
def command(
    request: Request,
    file: str,
    inputs: str | None,
    dynamic: bool,
    seed: int,
    output: str | None,
    device: str,
    check: bool,
    expect: str | None,
    rtol: float | None,
    atol: float | None,
) -> None:
    """Run a fusion, and check its results.

    Sizes come from the arrays, --bind and --shape; any that are left get small values.

    \b
    Examples:
      fusec run softmax.fir --shape x=8,1000 --check
      fusec run softmax.fir --inputs in.npz -o out.npz --device sim --dynamic
    """
    if any(isnan(each or 0) for each in (rtol, atol)):
        raise click.UsageError("nan is no tolerance")
    if (rtol is not None or atol is not None) and not check and expect is None:
        raise click.UsageError("--rtol and --atol need --check or --expect")
    check_destinations([] if output is None else [output], [file, inputs, expect], binary=True)
    job = request.open(file)
    if device == "auto":
        device = "sim" if why_no_gpu() else "cuda"
    results_matter = output is not None or expect is not None
    workload = load_workload(job, request, inputs, dynamic, seed, device != "cuda", results_matter)
    expected = None if expect is None else load_arrays(expect)
    outputs, ran = _run(workload, device, request)

    fusion = workload.fusion
    outputs = {name: outputs[name] for name in fusion.outputs}
    differences: list[Difference] = []
    if check:
        differences += check_outputs(fusion, workload.inputs, workload.sizes, outputs, rtol, atol)
    if expected is not None:
        try:
            found = compare_outputs(fusion, outputs, expected, rtol, atol)
        except Refusal as refusal:
            raise refusal.at(Location(str(expect))) from None
        label = "against the expected file, " if check else ""  # or the two would read alike
        differences += [each._replace(report=label + each.report) for each in found]

    lines = [ran + workload.describe_sizes()]
    lines += [f"  {name}: {fusion[name].dtype}{list(x.shape)}" for name, x in outputs.items()]
    lines += [str(each) for each in differences if each.passed]
    if expected is not None:
        compared = match_names(expected, fusion.outputs, "output")
        lines += [f"{name} is not in the expected file" for name in outputs if name not in compared]
    if output is not None and is_stream(output):
        say("\n".join(lines))  # the arrays may be going to standard output
    else:
        write_files([(STANDARD_OUTPUT, "\n".join(lines) + "\n")])
    require_agreement(differences)
    if output is not None:
        write_files([(output, pack_arrays(outputs))])


def _run(workload: Workload, device: str, request: Request) -> tuple[dict[str, Array], str]:
    """The outputs, and a sentence that says on what it ran."""
    job, inputs, sizes = workload
    if device == "numpy":
        fusion = job.schedule()
        check_requirements(fusion.assumptions, sizes)
        return evaluate(fusion, inputs, sizes), "Evaluated the math in NumPy (numpy)"
    if device == "sim":
        return simulate(job.compile().program, inputs, sizes), "Ran on the simulator (sim)"
    program = job.with_options(target=gpu_target(request, job)).compile().program
    return run_on_gpu(program, inputs, sizes), f"Ran on {card_name()} (cuda)"
