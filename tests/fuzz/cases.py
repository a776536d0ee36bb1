"""One case of the differential fuzzer: drawing it, checking it, and making it smaller."""

import re
import traceback
from contextlib import suppress
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from random import Random
from typing import NamedTuple

from fusec.cuda import print_cuda
from fusec.cuda.nvrtc import build
from fusec.errors import Fault, Refusal
from fusec.ir.dtypes import DType
from fusec.ir.fusion import StepText
from fusec.ir.ops import Matmul
from fusec.ir.sizes import bind_sizes
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.compare import Tolerance, compare_array
from fusec.reference.evaluate import evaluate as evaluate_strictly
from fusec.reference.layout import with_strides
from fusec.schedule import apply_steps, format_schedule, format_step
from fusec.simulator.simulate import simulate
from fusec.target import CARDS, Target
from fusec.write import print_fusion
from tests.fuzz.draft import LARGE, SMALL, render, spacing, words
from tests.fuzz.fusions import Generator
from tests.fuzz.schedules import Scheduler
from tests.host.runner import run_on_host
from tests.write.round_trip import check_short_form

# Small resources make small tensors take the paths that large ones take on a real card.
TARGETS = [Target()] * 3 + [Target(80, 108, 40 << 20, 163 << 10), Target(exact_math=True)]
TARGETS += [Target(90, 2, 1 << 14, 48 << 10, 16384), Target(90, 4, 1 << 16, 99 << 10)]
TARGETS += [Target(batch_invariant=True), Target(90, 4, 1 << 16, batch_invariant=True)]
TARGETS += [Target(cluster_limit=2), CARDS["l4"], CARDS["b200"], CARDS["rtx5090"]]
HINTS = [*SMALL[1:], *LARGE, 8192, 50257, 1 << 17, 1 << 20]
TINY = 36  # elements: so few that many axes have size 1
MOST_THREADS = 1 << 20  # hints that lead to more than the CPU can run are replaced by the sizes
RUNNERS_UP = 24

evaluate = partial(evaluate_strictly, lenient=True)


class Case(NamedTuple):
    inputs: list
    statements: list
    outputs: dict
    arrays: dict
    sizes: dict
    steps: tuple = ()
    options: Options = Options()
    misaligned: tuple = ()  # inputs that start one element past an aligned address

    @property
    def math(self):
        return render(self.inputs, self.statements, self.outputs)

    @property
    def text(self):
        return self.math + (format_schedule(self.steps) if self.steps else "")

    @property
    def true_hints(self):
        return {name: size for name, size in self.sizes.items() if name not in self.options.bind}

    def describe(self):
        """The file, under a comment with what else it takes to run it."""
        options = self.options
        flags = [f"--bind {name}={value}" for name, value in options.bind.items()]
        flags += [f"--hint {name}={value}" for name, value in options.hints.items()]
        flags += [f"--{format_step(each)}" for each in options.steps]
        notes = [f"flags: {' '.join(flags)}", f"sizes: {self.sizes}"]
        notes += [f"target: {options.target}"] * (options.target != Target())
        notes += [f"runners-up: {dict(options.tuning)}"] * bool(options.tuning)
        notes += [f"misaligned: {', '.join(self.misaligned)}"] * bool(self.misaligned)
        return "".join(f"# {note}\n" for note in notes) + self.text


class Failure(NamedTuple):
    kind: str  # the same for failures that probably have one cause
    report: str
    case: Case


def failure_of(error, case):
    place = traceback.extract_tb(error.__traceback__)[-1]
    if isinstance(error, Fault | Refusal | AssertionError) and str(error):
        message = re.sub(r"^kernel .*?: ", "", getattr(error, "message", str(error)))
        gist = " ".join(
            w for w in message.split("\n")[0].split() if not re.search(r"\d|^-?inf|nan", w)
        )
        return Failure(f"{type(error).__name__}: {gist[:48]}", str(error), case)
    kind = f"{type(error).__name__} in {Path(place.filename).name}, {place.name}"
    return Failure(kind, "".join(traceback.format_exception(error, limit=-5)), case)


def threads_of(program, inputs, sizes, addresses):
    integers = [each.name for each in program.inputs if each.is_scalar and each.dtype.is_integer]
    sizes = with_strides(program, {name: int(inputs[name]) for name in integers} | sizes)
    variant = program.choose(sizes, addresses)
    known = variant.all_sizes(sizes)
    return sum(prod(n.evaluate(known) for n in k.grid + k.block) for k in variant.kernels)


@lru_cache(maxsize=1)  # drawing the calls reads the text that checking reads
def read(text):
    return read_source(text, "fuzz.fir")


def check(case, device="sim"):
    """Returns "right" or "refused". Any exception is a failure."""
    source = read(case.text)
    fusion = source.fusion
    inputs = {name: case.arrays[name] for name in fusion.inputs}
    expected = evaluate(fusion, inputs, case.sizes, wide=True)

    def agree(got, who):
        for value in case.statements:
            if value.name in case.outputs:
                # An exact value converts in one way; a rounded one may land on either neighbour.
                dtype = fusion[value.name].dtype
                step = spacing(dtype) * bool(value.error)
                near_zero = step if dtype is DType.E2M1 else step / 32  # its subnormals end at 1
                tolerance = Tolerance(step, 0, value.error * (1 + step) + near_zero)
                found = compare_array(value.name, got[value.name], expected[value.name], tolerance)
                assert found.passed, f"wrong values from {who}\n{found}"

    try:
        if case.steps:
            agree(evaluate(apply_steps(fusion, source.steps), inputs, case.sizes), "the steps")
        compiled = compile_source(source, case.options)
        addresses = {name: fusion[name].dtype.size for name in case.misaligned if name in inputs}
        if device != "cuda":
            if threads_of(compiled.program, inputs, case.sizes, addresses) > MOST_THREADS:
                case = case._replace(options=case.options._replace(hints=case.true_hints))
                compiled = compile_source(source, case.options)
            run = run_on_host if device == "host" else simulate
            got = run(compiled.program, inputs, case.sizes, addresses)
        else:
            from fusec.runtime.gpu import run_on_gpu

            got = run_on_gpu(compiled.program, inputs, case.sizes)
    except Refusal:
        if case.steps:
            return "refused"
        raise
    agree(got, "the kernels")
    cuda = print_cuda(compiled.program)
    if device == "sim+nvrtc":
        build(cuda, case.options.target.name)
    again = check_round_trips(case, source, compiled.steps, cuda)
    agree(evaluate(again, inputs, case.sizes), "the printed fusion")
    check_short_form(fusion, inputs, case.sizes, lenient=True)
    return "right"


def check_round_trips(case, source, steps, cuda):
    """What fusec prints must read back. Returns the math as it was read back."""
    emitted = read_source(case.text + format_schedule(steps), "fuzz.fir")
    same = print_cuda(compile_source(emitted, case.options._replace(steps=())).program) == cuda
    assert same, "the emitted schedule compiles to other text"
    if case.steps:
        printed = print_fusion(apply_steps(source.fusion, source.steps))
        again = read_source(printed, "printed.fir").fusion
        assert print_fusion(again) == printed, "print of a scheduled fusion does not read back"
    printed = print_fusion(source.fusion)
    again = read_source(printed, "printed.fir").fusion
    assert print_fusion(again) == printed, "print does not read back"
    return again


def draw_options(random, sizes, device):
    unbound = random.choice([[], [], list(sizes), list(sizes), list(sizes)[:1]])
    hints = {name: random.choice([max(1, sizes[name]), random.choice(HINTS)]) for name in unbound}
    archs = {"cuda": [90], "host": range(91)}.get(device, range(1000))  # both have an H100
    return Options(
        bind={name: value for name, value in sizes.items() if name not in unbound},
        hints={name: value for name, value in hints.items() if random.random() < 0.7},
        target=random.choice([each for each in TARGETS if each.arch in archs]),
    )


class RunnersUp(dict):
    """Plans that the planner ranks lower reach the layouts that these sizes do not call for.

    A kernel's rank is drawn when the planner first asks, as only planning tells its name.
    """

    def __init__(self, random):
        self.random = Random(random.getrandbits(32))

    def __bool__(self):
        return True

    def get(self, kernel, _=None):
        return self.setdefault(kernel, self.random.randrange(RUNNERS_UP))


def with_calls(random, case):
    """Cost keeps products as small as these from cuBLAS, so steps give them to it."""
    fusion, steps = read(case.text).fusion, []
    for name in [n for n, op in fusion.definitions.items() if isinstance(op, Matmul)]:
        reader = random.choice([name, *fusion.consumers(name)])
        parts = StepText("bfloat16-parts", (name,)), StepText("cublas", (f"{name}.parts",))
        ways = [[StepText("cublas", (each,))] for each in (reader, name)]
        for way in [parts, *ways][random.choice([0, 1, 1, 1, 3]) :]:
            with suppress(Refusal):
                apply_steps(bind_sizes(fusion, case.options.bind), [*steps, *way])
                steps += way
                break
    return case.options._replace(steps=tuple(steps))


def run_case(seed, device="sim"):
    """Draw and check a case. Returns how it went, such as "steps: refused", or a Failure."""
    random = Random(seed)
    by_steps = random.random() < 0.45
    # Steps may leave everything to one thread, which the simulator is slowest at.
    elements = random.choice([TINY, 400] if by_steps else [500, 10_000, 40_000])
    drawn = Generator(random, elements, strays=random.random() < 0.4)
    try:
        drawn.generate()
    except Exception as error:
        found = failure_of(error, None)
        return found._replace(report=f"{found.report}\nwhile drawing:\n{drawn.text}")
    named = {word for each in drawn.inputs for word in words(each.text)}
    sizes = {name: value for name, value in drawn.sizes.items() if name in named}
    options = draw_options(random, sizes, device)
    case = Case(drawn.inputs, drawn.statements, drawn.outputs, drawn.arrays, sizes, (), options)
    if device != "cuda" and not by_steps and random.random() < 0.1:
        misaligned = tuple(each.name for each in drawn.inputs if each.dtype is not DType.BOOL)
        case = case._replace(misaligned=misaligned, options=options._replace(aligned=False))
    steps = []
    try:
        if by_steps:
            scheduler = Scheduler(random, read(case.math).fusion, sizes)
            steps = scheduler.steps
            (scheduler.tangle if elements == TINY else scheduler.generate)()
        else:
            case = case._replace(options=with_calls(random, case))
        if not by_steps and random.random() < 0.4:
            case = case._replace(options=case.options._replace(tuning=RunnersUp(random)))
        # Of a schedule that is refused as a whole, a leading part may well be legal.
        for _ in range(3):
            outcome = check(case._replace(steps=tuple(steps)), device)
            if outcome == "right" or len(steps) < 2:
                break
            del steps[-random.randint(1, 1 + len(steps) // 3) :]
    except Exception as error:
        return failure_of(error, case._replace(steps=tuple(steps)))
    return f"{'steps' if steps else 'automatic'}: {outcome}"


def _pruned(case, outputs):
    needed, statements = set(outputs) | set(words(" ".join(outputs.values()))), []
    for each in reversed(case.statements):
        if each.name in needed:
            needed.update(words(each.text))
            statements.insert(0, each)
    inputs = [each for each in case.inputs if each.name in needed]
    named = {word for each in inputs for word in words(each.text)}

    def kept(sizes):
        return {name: value for name, value in sizes.items() if name in named}

    options = case.options._replace(bind=kept(case.options.bind), hints=kept(case.options.hints))
    return Case(
        inputs,
        statements,
        outputs,
        case.arrays,
        kept(case.sizes),
        case.steps,
        options,
        case.misaligned,
    )


def _smaller(case):
    for each in case.statements:
        if list(case.outputs) != [each.name]:
            yield _pruned(case, {each.name: case.outputs.get(each.name, "")})
    for name, declared in case.outputs.items():
        if len(case.outputs) > 2:
            yield _pruned(case, {n: text for n, text in case.outputs.items() if n != name})
        if declared:
            yield _pruned(case, case.outputs | {name: ""})
    for place in reversed(range(len(case.steps))):
        yield case._replace(steps=case.steps[:place] + case.steps[place + 1 :])
    plain = [
        each._replace(text=re.sub(r" (order|strided).*", "", each.text)) for each in case.inputs
    ]
    options = case.options
    yield case._replace(inputs=plain)
    yield case._replace(misaligned=(), options=options._replace(aligned=True))
    yield case._replace(options=options._replace(tuning={}))
    yield case._replace(options=options._replace(steps=options.steps[:-1]))
    yield case._replace(options=options._replace(target=Target()))
    yield case._replace(options=options._replace(bind=case.sizes, hints={}))


def shrink(failure, device="sim"):
    """The same kind of failure with fewer outputs, statements, steps and options."""
    while failure.case:
        for case in _smaller(failure.case):
            if case.describe() == failure.case.describe():
                continue
            try:
                check(case, device)
            except Exception as error:
                if (found := failure_of(error, case)).kind == failure.kind:
                    failure = found
                    break
        else:
            break
    return failure
