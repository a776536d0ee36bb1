import pytest

from fusec.cost.instructions import Instructions, function_cost
from fusec.cost.model import Counts, estimate, memory_us
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.target import CARDS, Target

H100 = Target()
COPY = Counts(1 << 15, 128, 1 << 28, 1 << 28, instructions=Instructions(30), l1_cycles=32)


def test_a_plain_copy_is_near_the_limit_of_its_card():
    for card in (H100, CARDS["a100"], CARDS["l4"], CARDS["h200"]):
        found = estimate(COPY, card)
        assert found.bound == "memory"
        assert 1 < found.us / memory_us(1 << 28, 1 << 28, card) < 1.05


@pytest.mark.parametrize(
    ("changes", "bound"),
    [
        ({"instructions": Instructions(special=400)}, "arithmetic"),
        ({"round_trips": 80}, "latency"),
        ({"round_trips": 4, "shared_bytes": 200 << 10}, "latency"),
        ({"l1_cycles": 2000}, "memory"),
    ],
)
def test_the_scarcest_resource_bounds_a_kernel(changes, bound):
    found = estimate(COPY._replace(**changes), H100)
    assert found.bound == bound
    assert found.us > 1.5 * estimate(COPY, H100).us


def test_a_tiny_kernel_costs_its_launch():
    found = estimate(Counts(1, 32, 128, 128, round_trips=0.35), H100)
    assert found.bound == "launch"
    assert found.us < 2


def test_registers_limit_occupancy():
    assert estimate(COPY._replace(registers=128), H100).occupancy == 0.25


def test_every_function_has_a_cost():
    for name, row in FUNCTIONS.items():
        if name != "cast":
            whole = row.rule in (TypeRule.INTEGER, TypeRule.LOGICAL)
            exact = function_cost(name, DType.INT if whole else DType.FLOAT).total
            if row.approximate:
                assert function_cost(name, DType.FLOAT, True).total < exact, name


def test_a_kernel_with_no_blocks_takes_no_time():
    assert estimate(Counts(0, 0, 0, 0), H100).us == 0
