"""Fusions planned for a large leading size, which is only hinted, and run at a small one."""

from fusec.cost.program import program_cost
from fusec.lower.kernel_ir import walk
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement
from fusec.simulator.simulate import simulate
from fusec.target import Target
from tests.lower.lowered import text_of

X = "x: bfloat16[M, N]"
SOFTMAX = "e = exp(x - max(x, axis=1, keepdims=true)); y = e / sum(e, axis=1, keepdims=true)"
NORM = "d = x - mean(x, axis=1, keepdims=true); y = d * rsqrt(mean(d * d, axis=1, keepdims=true))"
BOTH = "y = x - mean(x, axis=1, keepdims=true); z = sum(x * x, axis=0)"
STACKED = "".join(f"t{n + 1} = t{n} - max(t{n}, axis=1)[:, None] * 0.5;" for n in range(30))
NARROW = "y: bfloat16"


def source_of(inputs, outputs, math):
    return read_source(text_of(inputs, outputs, math, ""), "case.fir")


def planned(inputs, outputs, math, **bind):
    return compile_source(source_of(inputs, outputs, math), Options(bind=bind))


def run(inputs, outputs, math, rows=3, hint=8192, given=None, target=None, tuning=None, **bind):
    source = source_of(inputs, outputs, math)
    options = Options(bind=bind, hints={"M": hint}, target=target or Target(), tuning=tuning or {})
    compiled = compile_source(source, options)
    arrays, sizes = prepare_inputs(source.fusion, given or {}, {"M": rows, **bind})
    # So few rows may be meant for a later variant, but the first is right for them too.
    first = compiled.program.variants[0]
    tuned = compiled.program._replace(variants=(first._replace(conditions=()),))
    require_agreement(check_outputs(source.fusion, arrays, sizes, simulate(tuned, arrays, sizes)))
    return compiled


def kernels(compiled):
    """Of the first variant, whether or not they share a launch."""
    return compiled.choices[0]


def launches(compiled):
    return compiled.program.variants[0].kernels


def found(compiled, kind):
    return [n for kernel in launches(compiled) for n in walk(kernel.body) if isinstance(n, kind)]


def steps(compiled):
    """The names of the steps of the first variant."""
    names = [step.name for step in compiled.steps]
    starts = [place for place, name in enumerate(names) if name == "variant"]
    return set(names[: starts[1]] if starts else names)


def schedulers(compiled):
    return [choice.scheduler for choice in compiled.choices[0]]


def cost_of(compiled, hint=8192):
    return program_cost(compiled.program, {"M": hint}, 0)


def passes_over(compiled, name):
    return sum(name in {each.name for each in kernel.buffers} for kernel in launches(compiled))
