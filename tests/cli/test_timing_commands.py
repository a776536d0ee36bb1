"""`bench` and `tune`, with the simulator and a made-up clock in place of the GPU."""

import json

import pytest

from fusec.runtime.timing import Limits
from fusec.simulator.simulate import simulate
from fusec.target import Target
from tests.release_1.test_release_1 import SURFACE

ROW_SUM = "samples/models/row_sum.fir --bind M=64,N=2048"


def threads(program):
    x, y, z = program.variants[0].kernels[0].block
    return (x * y * z).constant


@pytest.fixture(autouse=True)
def card(monkeypatch):
    """The more threads in a block, the faster."""
    monkeypatch.setattr("fusec.cli.workload.card_target", lambda: Target())
    monkeypatch.setattr("fusec.cli.bench.measure_limits", lambda: Limits(1e9, 1e9))
    for module in ("fusec.cli.bench", "fusec.cli.tune"):
        monkeypatch.setattr(f"{module}.card_name", lambda: "a card")
        monkeypatch.setattr(f"{module}.run_on_gpu", simulate)
        monkeypatch.setattr(f"{module}.time_program", lambda program, *_: 1 / threads(program))


def block_size(cli):
    launch = json.loads(cli(f"explain {ROW_SUM} --format json").stdout)["kernels"][0]["launch"]
    return launch["block"][0] * launch["block"][1] * launch["block"][2]


def test_bench_relates_the_time_to_the_traffic(cli):
    report = json.loads(cli(f"bench {ROW_SUM} --check --format json").stdout)
    assert set(SURFACE["bench_fields"]) <= set(report)
    assert (report["bytes_read"], report["bytes_written"]) == (64 * 2048 * 2, 64 * 2)
    assert report["share"] == pytest.approx(64 * 2049 * 2 / 1e9 * block_size(cli))
    assert f"{report['share']:.1%} of the limit" in cli(f"bench {ROW_SUM}").stdout


def test_timing_needs_sizes_and_the_cards_own_architecture(cli):
    assert "timing needs M:" in cli("bench samples/models/row_sum.fir --bind N=8", 1).stderr
    assert "this GPU is sm_90" in cli(f"bench {ROW_SUM} --arch sm_80", 1).stderr


def test_the_tuned_schedule_can_be_appended_and_is_the_faster_one(cli, scratch):
    default = block_size(cli)
    schedule = cli(f"tune {ROW_SUM} --trials 12").stdout
    with (scratch / ROW_SUM.split()[0]).open("a") as file:
        file.write(schedule)
    assert block_size(cli) > default
    cli(f"run {ROW_SUM} --device sim --check")


def test_tune_passes_over_candidates_that_are_wrong(cli, monkeypatch):
    default = block_size(cli)

    def run(program, inputs, sizes):
        outputs = simulate(program, inputs, sizes)
        return outputs if threads(program) <= default else {"y": outputs["y"] + 100}

    monkeypatch.setattr("fusec.cli.tune.run_on_gpu", run)
    result = cli(f"tune {ROW_SUM} --trials 12")
    assert "gives wrong results: y differs" in result.stderr
    assert "the default schedule" in result.stdout
