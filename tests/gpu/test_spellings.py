"""Every function, cast and kind of access gives on the GPU what it gives in the simulator."""

import pytest

from fusec.runtime.gpu import card_target, run_on_gpu
from tests.cuda.agreement import check_against_simulator
from tests.cuda.programs import PROGRAMS, THREADS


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
