"""A one-line way to write a small fusion."""

from fusec.read import read_source


def fusion_of(inputs, math, output="y"):
    """`inputs` holds declarations with semicolons between them."""
    declared = "\n".join(inputs.split(";"))
    text = f"Inputs:\n{declared}\nOutputs:\n{output}\n%kernel_math {{\n{math};\n}}\n"
    return read_source(text, "test.fir").fusion
