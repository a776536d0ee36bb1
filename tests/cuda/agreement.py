"""Comparing a run of a hand-written program with the simulator's, on special values."""

import numpy as np

from fusec.ir.dtypes import DType
from fusec.reference.numerics import convert, numpy_type, portable
from fusec.simulator.simulate import simulate

SPECIAL = [0.0, -0.0, 1, -1, np.nan, np.inf, -np.inf, 0.5, -2.5, 2, 3e-39, -88, 1e30, 500, 1e-3]
SPECIAL += [1 + 2**-8 + 2**-40]  # rounds to bfloat16 differently by way of a float


def values(dtype, size, position):
    """Special values in every pairing between neighbouring inputs, then random ones."""
    generator = np.random.default_rng(position)
    if dtype.is_float:
        data, special = generator.normal(size=size) * 10 ** generator.uniform(-2, 1, size), SPECIAL
    elif dtype is DType.BOOL:
        return generator.random(size) < 0.5
    else:
        low, high = dtype.limits
        data = generator.integers(low, high, size, numpy_type(dtype.math), endpoint=True)
        data[1::2] %= 70
        special = [0, 1, 2, 3, 7, 8, 16, 31, 32, 63, 64, low, low + 1, high]
        special += [-1, -2] if low else [high - 1, high // 2]
    grid = np.resize(np.array(special, data.dtype), (16, 16))
    data[:256] = (grid.T if position % 2 else grid).ravel()
    return convert(data, dtype)


def check_against_simulator(run, program, sizes):
    with np.errstate(all="ignore"):
        inputs = {
            each.name: values(each.dtype, each.shape[0].constant, position)
            for position, each in enumerate(program.inputs)
        }
        if program.name.startswith("atomics"):  # small whole numbers, exact in any order
            inputs = {
                n: convert(portable(x) > 0.5, program.inputs[0].dtype) for n, x in inputs.items()
            }
        got, expected = run(program, inputs, sizes), simulate(program, inputs, sizes)
    for output in program.outputs:
        name, dtype = output.name, output.dtype
        actual, wanted = portable(got[name]), portable(expected[name])
        if name.startswith("to_") and dtype.is_integer and program.inputs[0].dtype.is_float:
            source = portable(inputs["x"]).astype(np.float64)  # the rest is unspecified
            fits = (source >= dtype.limits[0]) & (source < dtype.limits[1])
            actual, wanted = actual[fits], wanted[fits]
        if dtype.is_float and program.name.startswith(("functions", "fast", "random")):
            rtol = 1e-11 if dtype is DType.DOUBLE else 1e-4
            cancels = name in ("lgamma", "lerp") or name.startswith("normal")
            atol = rtol if cancels else 1e-42 if dtype is DType.FLOAT else 1e-300
            np.testing.assert_allclose(actual, wanted, rtol, atol, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=name)
