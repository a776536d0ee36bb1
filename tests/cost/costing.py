from fusec.cost.program import program_cost
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.target import Target

MB = 1 << 20


def source_of(inputs, outputs, math, steps=""):
    text = f"Inputs: {inputs} Outputs: {outputs} %kernel_math {{ {math} }}"
    if steps:
        text += "\n%schedule {\n" + "\n".join(map(str.strip, steps.split(";"))) + "\n}"
    return read_source(text, "test.fir")


def cost_of(inputs, outputs, math, steps="", target=None, **sizes):
    options = Options(bind=sizes, target=target or Target())
    return program_cost(
        compile_source(source_of(inputs, outputs, math, steps), options).program, {}
    )


def flat(name="y", rank=2, width=4):
    """Steps for a vector in each thread, and blocks of 256."""
    steps = [f"merge {name},0"] * (rank - 1) + [f"split {name},0,{width}", f"split {name},0,256"]
    kinds = enumerate(("BIDx", "TIDx", "Vectorize"))
    return "; ".join(steps + [f"parallelize {name},{axis},{kind}" for axis, kind in kinds])
