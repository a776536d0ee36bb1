"""Every function, cast and kind of access gives on the GPU what it gives in the simulator."""

import numpy as np
import pytest

from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.reference.numerics import apply
from fusec.runtime.gpu import card_target, run_on_gpu
from fusec.target import Target
from tests.cuda.agreement import check_against_simulator
from tests.cuda.programs import PROGRAMS, THREADS
from tests.lower.test_arithmetic import (
    SATURATIONS,
    SPECIAL,
    check_close_division,
    check_division,
    check_saturation,
    check_whole_logarithms,
    computed,
)
from tests.lower.test_narrow_types import FIELDS, TYPES, check_rounding, unpacked


def check(program, sizes):
    check_against_simulator(run_on_gpu, program._replace(target=card_target()), sizes)


@pytest.mark.parametrize("name", [name for name, each in PROGRAMS.items() if not each.sizes])
def test_agrees_with_the_simulator(name):
    program = PROGRAMS[name]
    if program.variants[0].kernels[0].cluster[0] > card_target().max_cluster:
        pytest.skip("this GPU has no clusters of that size")
    check(program, {})


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("size", [0, 1, 2, 3, 7, THREADS, 4099, 2**30 + 1, 2**31 - 2])
def test_division_by_a_run_time_size(bits, size):
    check(PROGRAMS[f"indices{bits}"], {"N": size})


def test_a_shared_divisor_gives_the_correctly_rounded_quotient():
    check_division(run_here, 4096, 4096)


@pytest.mark.parametrize(("math", "dtype", "low", "high"), SATURATIONS)
def test_a_saturating_cast_does_the_clamp(math, dtype, low, high):
    check_saturation(run_here, math, dtype, low, high)


@pytest.mark.parametrize("name", [name for name, row in FUNCTIONS.items() if row.approximate])
def test_approximations_keep_their_stated_error(name):
    sizes = np.float32([*SPECIAL, *np.geomspace(1e-30, 1e30, 4096), *np.linspace(0, 12, 1 << 15)])
    d = np.float32([*SPECIAL, -2.5, -2, 0.3, 7, 1000])[:, None]
    x = np.tile(np.resize(np.concatenate([sizes, -sizes]), 80 << 10), (len(d), 1))
    operands = [x, d][: FUNCTIONS[name].arity]
    math = f"y = {name}({', '.join('xd'[: len(operands)])})" if name != "div" else "y = x / d"
    y, _ = computed(run_here, math, x, d, target=Target(fast_math=True))
    with np.errstate(all="ignore"):
        exact = apply(name, [each.astype(float) for each in operands], DType.DOUBLE)
        expected = exact.astype(np.float32)
    atol = 1e-6 if name in ("sin", "cos") else 1e-36
    # A power multiplies the error of the logarithm.
    rtol = 3e-4 if name == "pow" else 2.5e-5
    np.testing.assert_allclose(y, expected, rtol, atol)


@pytest.mark.parametrize("lanes", [1, 2, 32])
@pytest.mark.parametrize("name", TYPES)
def test_casts_round_as_ml_dtypes_does(name, lanes):
    check_rounding(run_here, name, lanes)


@pytest.mark.parametrize(("dtype", "math"), FIELDS)
def test_bit_fields_become_floats_directly(dtype, math):
    unpacked(dtype, math, run_here)


def test_the_helpers_for_division_and_logarithms():
    check_close_division(run_here, 4096, 4096)
    check_whole_logarithms(run_here)


def run_here(program, inputs, sizes):
    return run_on_gpu(program._replace(target=card_target()), inputs, sizes)
