"""Every function, cast and kind of access gives on the GPU what it gives in the simulator."""

import numpy as np
import pytest

from fusec.execute.arrays import portable
from fusec.execute.gpu import card_target, run_on_gpu
from fusec.execute.numerics import convert, numpy_type
from fusec.execute.simulate import simulate
from fusec.ir.dtypes import DType
from tests.cuda.programs import PROGRAMS, THREADS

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
        data = generator.integers(low, high, size, numpy_type(dtype), endpoint=True)
        data[1::2] %= 70
        special = [0, 1, 2, 3, 7, 8, 16, 31, 32, 63, 64, low, low + 1, high]
        special += [-1, -2] if low else [high - 1, high // 2]
    grid = np.resize(np.array(special, data.dtype), (16, 16))
    data[:256] = (grid.T if position % 2 else grid).ravel()
    return convert(data, dtype)


def check(program, sizes):
    with np.errstate(all="ignore"):
        inputs = {
            each.name: values(each.dtype, each.shape[0].constant, position)
            for position, each in enumerate(program.inputs)
        }
        if program.name.startswith("atomics"):  # small whole numbers, exact in any order
            inputs = {
                n: convert(portable(x) > 0.5, program.inputs[0].dtype) for n, x in inputs.items()
            }
        got, expected = run_on_gpu(program, inputs, sizes), simulate(program, inputs, sizes)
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


@pytest.mark.parametrize("name", [name for name, each in PROGRAMS.items() if not each.sizes])
def test_agrees_with_the_simulator(name):
    program = PROGRAMS[name]
    if program.variants[0].kernels[0].cluster[0] > card_target().max_cluster:
        pytest.skip("this GPU has no clusters of that size")
    check(program._replace(target=card_target()), {})


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("size", [0, 1, 2, 3, 7, THREADS, 4099, 2**30 + 1, 2**31 - 2])
def test_division_by_a_run_time_size(bits, size):
    check(PROGRAMS[f"indices{bits}"]._replace(target=card_target()), {"N": size})
