"""Every function, cast and kind of access gives on the GPU what it gives in the simulator."""

import numpy as np
import pytest

import fusec
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.lower.kernel_ir import VectorStore
from fusec.reference.numerics import apply, convert
from fusec.runtime.gpu import card_target, run_on_gpu
from fusec.target import Target
from tests.cuda.agreement import check_against_simulator
from tests.cuda.programs import PROGRAMS, THREADS
from tests.lower.lowered import compiled, nodes, text_of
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


def test_the_python_entry_takes_and_gives_four_bit_elements_in_bytes():
    cupy = pytest.importorskip("cupy")
    kernel = fusec.compile(text_of("x: uint4[M, N]", "y: int4", "y = x - 8", ""))
    data = np.arange(5 * 48, dtype=np.uint8).reshape(5, 48)
    for columns in (slice(None), slice(3, 40)):
        (y,) = kernel(cupy.asarray(data)[:, columns])
        np.testing.assert_array_equal(y.get(), data[:, columns] ^ 0x88)


@pytest.mark.parametrize("dtype", ["float", "half", "bfloat16"])
@pytest.mark.parametrize("lanes", [2, 8])
def test_a_scatter_adds_vectors(dtype, lanes):
    math = "y = scatter(base, expand(ids[:, None], [M, N]), x, axis=0, accumulate=true)"
    steps = f"recompute; split y,1,{lanes}; par y 0:BIDx 1:TIDx 2:Vectorize"
    inputs = f"base: {dtype}[K, N]; ids: int64[M]; x: {dtype}[M, N]"
    program = compiled(text_of(inputs, "y inplace(base)", math, steps), M=40, N=64, K=3)
    assert any(each.combine for each in nodes(program, VectorStore))
    ids, x = np.arange(40) % 3, np.arange(40 * 64).reshape(40, 64) % 7
    expected = np.ones((3, 64))
    given = {"base": convert(expected, DTYPE_NAMES[dtype]), "x": convert(x, DTYPE_NAMES[dtype])}
    np.add.at(expected, ids, x)
    np.testing.assert_array_equal(
        run_here(program, {**given, "ids": ids}, {})["y"].astype(float), expected
    )


def run_here(program, inputs, sizes):
    return run_on_gpu(program._replace(target=card_target()), inputs, sizes)
