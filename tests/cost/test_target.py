import pytest

from fusec.errors import Refusal
from fusec.target import CARDS, Target, device_target, parse_target


def test_an_architecture_takes_its_usual_card():
    assert parse_target(None) == parse_target("sm_90a") == CARDS["h100"] == Target()
    assert parse_target("sm_80").card == "a100"
    assert parse_target("sm_87").name == "sm_87"


def test_a_card_gives_its_architecture_and_rates():
    card = parse_target(None, card="H200")
    assert card.name == "sm_90"
    assert card.copy_bytes_per_us > 1.4 * Target().copy_bytes_per_us


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"arch": None, "card": "h300"}, "known cards are a100"),
        ({"arch": "sm_80", "card": "h100"}, "this card is sm_90"),
        ({"arch": None, "exact_math": True, "fast_math": True}, "exclude each other"),
    ],
)
def test_contradictions_are_refused(arguments, message):
    with pytest.raises(Refusal, match=message):
        parse_target(**arguments)


@pytest.mark.parametrize(
    ("name", "arch", "card"),
    [
        ("NVIDIA H100 80GB HBM3", 90, "h100"),
        ("NVIDIA H100 PCIe", 90, "h100-pcie"),
        ("NVIDIA L40S", 89, "l40s"),
        ("NVIDIA GeForce RTX 4090", 89, "rtx4090"),
        ("NVIDIA A30", 80, "a100"),
    ],
)
def test_a_device_keeps_its_own_resources(name, arch, card):
    target = device_target(name, arch, 7, 1 << 20, 48 << 10, 65536)
    assert (target.card, target.multiprocessors) == (card, 7)
