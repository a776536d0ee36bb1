import json

import pytest

SOFTMAX = "samples/models/softmax.fir"
LARGE = "--bind M=8192 --bind N=4096"
SCALE = "Inputs:\n x: float[M, N]\nOutputs:\n y\n%kernel_math {\n y = x * 2.0;\n}\n"
DOWN_COLUMNS = (
    "--split y,0,256 --parallelize y,0,BIDy --parallelize y,1,TIDx --parallelize y,2,BIDx"
)
FEW_BLOCKS = "--split y,1,1024 --parallelize y,1,BIDx --parallelize y,2,TIDx"


def explained(cli, flags):
    return json.loads(cli(f"explain {SOFTMAX} --format json {flags}").stdout)


def test_explain_gives_the_floor_and_each_kernel(cli):
    data = explained(cli, LARGE)
    (kernel,) = data["kernels"]
    assert kernel["bytes_read"] == kernel["bytes_written"] == 8192 * 4096 * 2
    assert kernel["bound"] == "memory"
    assert data["floor_us"] == pytest.approx(2 * 8192 * 4096 * 2 / 3.037e6, rel=0.01)
    assert data["floor_us"] < data["estimate_us"] == kernel["estimate_us"]
    assert "of the memory limit" in cli(f"explain {SOFTMAX} {LARGE}").stdout


def test_unbound_sizes_count_as_their_hints(cli):
    bound, hinted = explained(cli, LARGE), explained(cli, LARGE.replace("bind", "hint"))
    assert hinted["floor_us"] == bound["floor_us"]
    assert hinted["estimate_us"] == pytest.approx(bound["estimate_us"], rel=0.1)
    assert "(no hint)" in cli(f"explain {SOFTMAX} --hint N=4096").stdout


def test_the_card_sets_the_rates(cli):
    h100, h200, a100 = (
        explained(cli, f"{LARGE} {flag}") for flag in ("", "--card h200", "--arch sm_80")
    )
    assert h200["floor_us"] < h100["floor_us"] < a100["floor_us"]
    assert a100["card"] == "a100"


@pytest.mark.parametrize(
    ("steps", "cause"),
    [(DOWN_COLUMNS, "threads write y far apart"), (FEW_BLOCKS, "computes y runs only 4 blocks")],
)
def test_compile_notes_a_slow_fusion_even_when_strict(cli, steps, cause):
    note = cli(f"compile - -o - --strict {LARGE} {steps}", stdin=SCALE).stderr
    assert "note: " in note and "of the memory limit" in note and cause in note


@pytest.mark.parametrize(
    "flags", [LARGE, f"--bind M=64 --bind N=4096 {FEW_BLOCKS}", FEW_BLOCKS], ids=str
)
def test_a_fast_or_small_fusion_or_one_of_unknown_size_gets_no_note(cli, flags):
    assert cli(f"compile - -o - {flags}", stdin=SCALE).stderr == ""


def test_min_share_refuses_and_writes_nothing(cli, scratch):
    cli(f"compile - -o fast.cu {LARGE} --min-share 0.8", stdin=SCALE)
    refused = cli(f"compile - -o slow.cu {LARGE} {FEW_BLOCKS} --min-share 0.8", 1, SCALE)
    assert "--min-share asks for 80" in refused.stderr
    assert [path.name for path in scratch.glob("*.cu")] == ["fast.cu"]
    assert "Estimate" in cli(f"explain - {FEW_BLOCKS} --min-share 0.8", 1, SCALE).stdout
    cli(f"compile - {LARGE} --min-share 80", 2, SCALE)


def test_spills_are_noted_when_nvrtc_builds(cli):
    pytest.importorskip("cuda.bindings.nvrtc")
    line = "compile samples/tutorial/softmax_5_more_per_thread.fir -o k.cubin --bind M=8"
    assert "spills" not in cli(line).stderr
    assert "spills" in cli(f"{line} --resident-blocks y,16").stderr
