"""Small scheduled fusions, compiled and run against NumPy."""

from fusec.ir.sizes import size_names
from fusec.lower.kernel_ir import walk
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement
from fusec.simulator.simulate import simulate

SIZES = {"M": 5, "N": 14, "K": 7}
X = "x: float[M, N]"


def text_of(inputs, outputs, math, steps):
    """Semicolons stand for line breaks, and `par T 0:BIDx 1:TIDx` for two parallelize steps."""
    lines = []
    for line in map(str.strip, steps.split(";")):
        if line.startswith("par "):
            _, name, *marks = line.split()
            lines += [f"parallelize {name},{mark.replace(':', ',')}" for mark in marks]
        else:
            lines.append(line)
    inputs, outputs = (part.replace(";", "\n") for part in (inputs, outputs))
    schedule = "\n".join(["%schedule {", *lines, "}"])
    return f"Inputs:\n{inputs}\nOutputs:\n{outputs}\n%kernel_math {{\n{math};\n}}\n{schedule}\n"


def compiled(text, **bind):
    return compile_source(read_source(text, "case.fir"), Options(bind=bind)).program


def checked(text, bound=False, sizes=SIZES):
    """The program, once the simulator has found it right."""
    source = read_source(text, "case.fir")
    sizes = {name: sizes[name] for name in size_names(source.fusion)}
    arrays, sizes = prepare_inputs(source.fusion, {}, sizes)
    program = compile_source(source, Options(bind=sizes if bound else {})).program
    got = simulate(program, arrays, sizes)
    require_agreement(check_outputs(source.fusion, arrays, sizes, got))
    return program


def nodes(program, kind):
    kernels = program.variants[0].kernels
    return [node for kernel in kernels for node in walk(kernel.body) if isinstance(node, kind)]


def cut(name, axis, factors):
    """Steps that cut an axis into `TYPE:EXTENT ...`, outermost first; one has no extent."""
    kinds = [factor.partition(":")[::2] for factor in factors.split()]
    free = [extent for _, extent in kinds].index("")
    steps = [f"split {name},{axis},{extent}" for _, extent in reversed(kinds[free + 1 :])]
    steps += [f"split {name},{axis + k},{n},outer" for k, (_, n) in enumerate(kinds[:free])]
    for place, (kind, _) in enumerate(kinds, axis):
        steps.append(f"parallelize {name},{place},{kind.replace('cluster', 'BIDy')}")
        steps += [f"cluster {name},{place}"] * (kind == "cluster")
    return "; ".join(steps)
