"""What `run`, `bench` and `tune` share: a fusion with the arrays to run it on."""

from typing import NamedTuple

import click

from fusec.cli.flags import PATH, Callback
from fusec.cli.job import Job, Request
from fusec.cli.messages import report_warnings
from fusec.cli.sizes import given_sizes
from fusec.errors import Location, Notice, Refusal
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Random
from fusec.ir.sizes import shaping_scalars, size_names, size_requirements
from fusec.reference.arrays import match_names, prepare_inputs
from fusec.reference.evaluate import check_indices
from fusec.reference.npz import load_arrays
from fusec.reference.numerics import Array
from fusec.reference.shapes import solve_sizes
from fusec.runtime.gpu import card_target
from fusec.schedule import apply_steps, split_variants
from fusec.target import Target, parse_target


def input_options(callback: Callback) -> Callback:
    inputs = click.option(
        "--inputs",
        metavar="IN.npz",
        type=PATH,
        help="Arrays by name or by position. Those not given are random.",
    )
    dynamic = click.option(
        "--dynamic", is_flag=True, help="Compile for any sizes, other than those of --bind."
    )
    seed = click.option(
        "--seed",
        type=click.IntRange(0, 2**63 - 1),
        metavar="N",
        default=0,
        help="For random inputs, and the `seed` input of random ops.  [default: 0]",
    )
    return inputs(dynamic(seed(callback)))


class Workload(NamedTuple):
    job: Job  # with the sizes bound, unless they are to be dynamic
    inputs: dict[str, Array]
    sizes: dict[str, int]

    @property
    def fusion(self) -> Fusion:
        return self.job.source.fusion

    def describe_sizes(self) -> str:
        """Such as ` with N = 8, and at run time M = 3`."""
        bound, free = (
            ", ".join(
                f"{name} = {self.sizes[name]}"
                for name in _shaping_sizes(self.fusion)
                if (name in self.job.options.bind) == is_bound
            )
            for is_bound in (True, False)
        )
        parts = [bound, free and f"{free} at run time"]
        return " with " + " bound and ".join(filter(None, parts)) if bound or free else ""


def load_workload(
    job: Job,
    request: Request,
    inputs: str | None,
    dynamic: bool,
    seed: int,
    on_cpu: bool = False,
    results_matter: bool = False,
) -> Workload:
    fusion, known = job.source.fusion, dict(job.options.bind)
    try:
        given = match_names({} if inputs is None else load_arrays(inputs), fusion.inputs, "input")
        if all(fusion[name].is_scalar for name in given):
            known = {**given_sizes([fusion], request.hints)[0], **known}
        if "seed" in fusion.inputs and "seed" not in known and _draws(fusion):
            given.setdefault("seed", seed)
        required, examples = _with_assumptions(job), job.source.examples
        arrays, sizes = prepare_inputs(required, given, known, seed, on_cpu, examples)
        check_indices(fusion, arrays, sizes)
    except Refusal as refusal:
        raise refusal.at(Location(inputs) if inputs else None) from None
    if dynamic:
        bind = given_sizes([fusion], request.bind)[0]
    else:
        bind = {**job.options.bind, **{name: sizes[name] for name in _shaping_sizes(fusion)}}
    fixed = {*given, *known, *examples, *fusion.bound, *_shaping_sizes(fusion)}
    if inputs and results_matter and (drawn := [n for n in fusion.inputs if n not in fixed]):
        advice = f"it holds no {', '.join(drawn)}, so random values are used"
        report_warnings([Notice(advice, Location(inputs), is_note=True)], job.strict)
    return Workload(job.with_options(bind=bind), arrays, sizes)


def _with_assumptions(job: Job) -> Fusion:
    """The fusion, requiring what its schedule assumes, so that open sizes are chosen to fit."""
    steps, *others = split_variants((*job.source.steps, *job.options.steps))
    if others or job.options.scheduler:
        return job.source.fusion
    fusion = apply_steps(job.source.fusion, [s for s in steps if s.name in ("reset", "assume")])
    fusion.requirements += fusion.assumptions
    return fusion


def load_for_timing(
    request: Request, file: str, inputs: str | None, dynamic: bool, seed: int
) -> Workload:
    """A workload for this machine's GPU, at sizes that the user has chosen."""
    job = request.open(file)
    job = job.with_options(target=gpu_target(request, job))
    if inputs is None:
        fusion = job.source.fusion
        given = {**given_sizes([fusion], request.hints)[0], **job.options.bind}
        known = {*solve_sizes(fusion, {}, given, partial=True), *job.source.examples}
        if missing := [name for name in size_names(fusion) if name not in known]:
            raise Refusal(f"timing needs {', '.join(missing)}: give --bind, --shape or --inputs")
    return load_workload(job, request, inputs, dynamic, seed)


def gpu_target(request: Request, job: Job) -> Target:
    card = card_target().with_rules_of(job.options.target)
    if request.arch and all(parse_target(a).arch != card.arch for a in request.arch.split(",")):
        problem = f"this GPU is {card.name}: leave the flag out, or run with --device sim"
        raise Refusal(problem, Location(f"--arch {request.arch}"))
    if request.card and parse_target(None, card=request.card).card != card.card:
        problem = f"this GPU counts as {card.card}: leave the flag out, or run with --device sim"
        raise Refusal(problem, Location(f"--card {request.card}"))
    return card


def _draws(fusion: Fusion) -> bool:
    return any(isinstance(op, Random) for op in fusion.definitions.values())


def _shaping_sizes(fusion: Fusion) -> list[str]:
    return [*size_names(fusion), *shaping_scalars(fusion, size_requirements(fusion))]
