"""Every sample, through every command that needs no GPU."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("samples/**/*.fir"))
SLOW_TO_BUILD = {"sinkhorn_small_matrices", "moe_permute", "lora_linear", "router_topk"}


def each_sample(first, second):
    """tests/read runs the serving samples bound, so they get only `second`."""
    pairs = [(s, each) for s in SAMPLES for each in (first, second)["serving" in s :]]
    return [pytest.param(s, each, id=f"{Path(s).stem}-{each}") for s, each in pairs]


@pytest.fixture(params=SAMPLES, ids=lambda path: Path(path).stem)
def sample(request):
    return request.param


def builds():
    """A build takes seconds. One for sm_90 also holds the variants for older cards."""
    older = [(sample, "sm_80") for sample in SAMPLES if "/learn/" in sample]
    newer = [(sample, "sm_90") for sample in SAMPLES if Path(sample).stem not in SLOW_TO_BUILD]
    return [pytest.param(s, arch, id=f"{Path(s).stem}-{arch}") for s, arch in older + newer]


@pytest.mark.parametrize(("sample", "arch"), builds())
def test_builds_with_nvrtc(sample, arch, cli, scratch):
    cli(f"compile {sample} --strict --arch {arch} --emit cubin -o out.cubin")
    assert (scratch / "out.cubin").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(("sample", "sizes"), each_sample("", "--dynamic"))
def test_is_right_on_the_simulator(sample, sizes, cli):
    assert " agrees" in cli(f"run {sample} --strict --device sim --check {sizes}").stdout


def test_prints_and_reads_back(sample, cli):
    printed = cli(f"print {sample}").stdout
    assert "%kernel" in printed
    assert cli("print -", stdin=printed).stdout == printed


def test_its_schedule_appended_compiles_to_the_same_bytes(sample, cli, scratch):
    command = f"compile {sample}"
    if Path(sample).stem in SLOW_TO_BUILD:  # bound, it is planned once and not for each variant
        (sizes,) = re.findall("# sizes: (.*)", (scratch / sample).read_text())
        command += f" --bind {sizes.replace(' ', ',')}"
    source = cli(f"{command} -o -").stdout
    schedule = cli(f"{command} --emit schedule").stdout
    assert schedule.split()[:3] == ["%schedule", "{", "reset"]
    with (scratch / sample).open("a") as file:
        file.write(schedule)
    assert cli(f"{command} -o -").stdout == source


def test_a_named_scheduler_need_not_suit_cards_without_clusters(cli):
    sample = "samples/models/layernorm_bwd.fir --bind M=300,N=12288"
    assert ", cluster (" in cli(f"compile {sample} --scheduler normalization --emit loops").stdout
