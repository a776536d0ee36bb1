"""Every sample, through every command that needs no GPU."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("samples/**/*.fir"))


def each_sample(first, second):
    """The serving samples are slow to build, and tests/read runs them bound: they get `second`."""
    pairs = [(s, each) for s in SAMPLES for each in (first, second)["serving" in s :]]
    return [pytest.param(s, each, id=f"{Path(s).stem}-{each}") for s, each in pairs]


@pytest.fixture(params=SAMPLES, ids=lambda path: Path(path).stem)
def sample(request):
    return request.param


@pytest.mark.parametrize(("sample", "arch"), each_sample("sm_80", "sm_90"))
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
    source = cli(f"compile {sample} -o -").stdout
    schedule = cli(f"compile {sample} --emit schedule").stdout
    assert schedule.split()[:3] == ["%schedule", "{", "reset"]
    with (scratch / sample).open("a") as file:
        file.write(schedule)
    assert cli(f"compile {sample} -o -").stdout == source
