"""Writing a fusion and its schedule in a line or two, and looking at the loops that result."""

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.verify import verify
from fusec.read import read_source
from fusec.reference.evaluate import evaluate
from fusec.schedule import apply_steps


def read(math, steps="", inputs="x: float[M, N]", outputs="y"):
    """Inputs, outputs and steps are separated by semicolons."""
    inputs, outputs, steps = (part.replace(";", "\n") for part in (inputs, outputs, steps))
    text = f"Inputs:\n{inputs}\nOutputs:\n{outputs}\n%kernel_math {{\n{math};\n}}\n"
    return read_source(f"{text}%schedule {{\n{steps}\n}}\n", "test.fir")


def scheduled(*arguments, **declarations):
    source = read(*arguments, **declarations)
    fusion = apply_steps(source.fusion, source.steps)
    verify(fusion)
    return fusion


def refusal(*arguments, **declarations):
    source = read(*arguments, **declarations)
    with pytest.raises(Refusal) as caught:
        apply_steps(source.fusion, source.steps)
    return caught.value


def loops(fusion, name):
    """As in `i:M | r:4@TIDx`, where the bar is the inline position."""
    tensor = fusion[name]
    words = [
        f"{axis.kind.value}:{axis.extent}".replace(" ", "")
        + (f"@{tensor.parallel[axis].name}" if axis in tensor.parallel else "")
        for axis in tensor.loop
    ]
    if tensor.compute_at:
        words.insert(tensor.compute_at, "|")
    return " ".join(words)


def assert_same_values(math, steps, x, **declarations):
    source = read(math, steps, **declarations)
    sizes = dict(zip("MN", x.shape, strict=False))
    before, after = (
        evaluate(each, {"x": x}, sizes)
        for each in (source.fusion, scheduled(math, steps, **declarations))
    )
    for name in source.fusion.outputs:
        np.testing.assert_allclose(after[name], before[name], rtol=1e-5, atol=1e-6)
