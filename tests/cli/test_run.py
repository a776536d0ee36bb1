import io
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from fusec.runtime.gpu import why_no_gpu

ROW_SUM = "samples/models/row_sum.fir"
X = np.arange(15.0).reshape(3, 5)
DEVICES = ["numpy", "sim", "sim --dynamic"]


@pytest.mark.parametrize("device", DEVICES)
def test_writes_the_outputs_and_says_on_what_it_ran(cli, device):
    np.savez("in.npz", x=X)
    result = cli(f"run {ROW_SUM} --inputs in.npz -o out.npz --device {device}")
    assert f"({device.split()[0]}) with M = 3, N = 5" in result.stdout
    assert ("at run time" in result.stdout) == ("--dynamic" in device)
    y = np.load("out.npz")["y"]
    assert (y.tolist(), y.dtype) == ([10, 35, 60], np.float32)


def test_arrays_can_go_down_a_pipe(cli):
    np.savez("in.npz", x=X)
    result = cli(f"run {ROW_SUM} --inputs in.npz -o - --device numpy")
    assert np.load(io.BytesIO(result.stdout_bytes))["y"].tolist() == [10, 35, 60]


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_arrays_can_come_from_a_pipe(scratch, name):
    np.savez(file := io.BytesIO(), x=X)
    words = f"-m fusec run {ROW_SUM} --inputs {name} -o out.npz --device numpy".split()
    subprocess.run([sys.executable, *words], input=file.getvalue(), check=True)
    assert np.load("out.npz")["y"].tolist() == [10, 35, 60]


def test_an_output_that_is_not_compared_is_named(cli):
    line = "run samples/models/add_rmsnorm.fir --device numpy"
    cli(f"{line} -o all.npz")
    np.savez("gold.npz", y=np.load("all.npz")["y"])
    assert "h is not in the expected file" in cli(f"{line} --expect gold.npz").stdout


def test_a_wrong_result_is_status_3_and_is_not_written(cli, scratch):
    np.savez("in.npz", x=X)
    np.savez("gold.npz", y=[10.0, 39.0, 60.0])
    line = f"run {ROW_SUM} --inputs in.npz --expect gold.npz --device sim"
    assert "y[1] = 35.0, where 39.0 is expected" in cli(f"{line} -o out.npz", status=3).stderr
    assert not (scratch / "out.npz").exists()
    assert "y agrees" in cli(f"{line} --atol 5").stdout


def test_with_two_comparisons_each_line_tells_which(cli):
    np.savez("in.npz", x=X)
    np.savez("gold.npz", y=[10.0, 39.0, 60.0])
    result = cli(f"run {ROW_SUM} --inputs in.npz --expect gold.npz --check", status=3)
    assert "\ny agrees" in result.stdout
    assert "against the expected file, y differs" in result.stderr


def test_a_missing_file_of_arrays_is_refused(cli):
    errors = cli(f"run {ROW_SUM} --inputs absent.npz", status=1).stderr
    assert errors.startswith("absent.npz: error: cannot read it: No such file")


def test_check_notices_a_wrong_kernel(cli, monkeypatch):
    monkeypatch.setattr("fusec.cli.run.simulate", lambda *arguments: {"y": np.full(3, 1e3)})
    assert "y differs" in cli(f"run {ROW_SUM} --bind M=3 --device sim --check", status=3).stderr


@pytest.mark.parametrize("device", DEVICES)
def test_an_index_out_of_range_is_refused(cli, device):
    np.savez("in.npz", x=X, target=[0, 5, 1])
    line = f"run samples/models/cross_entropy.fir --inputs in.npz --device {device}"
    assert "5" in cli(line, status=1).stderr.partition("error:")[2]


@pytest.mark.parametrize("device", DEVICES)
def test_a_scalar_that_breaks_a_reshape_is_refused_with_both_values(cli, device):
    np.savez("in.npz", volume=np.ones((2, 4, 8)), sheet=np.ones((8, 8)), length=63)
    line = f"run samples/rules/dynamic_reshapes.fir --inputs in.npz --device {device}"
    message = cli(f"{line} --concretize --replace-sizes", status=1).stderr
    assert "63" in message
    assert "64" in message


def test_sizes_left_open_are_chosen_to_meet_the_schedules_assumptions(cli):
    line = f"run {ROW_SUM} --assume 'N % 7 == 0' --assume 'M >= 100' --device sim --check"
    assert "with M = 128, N = 7\n" in cli(line).stdout
    assert "N % 7 = 1 differs from 0" in cli(f"{line} --bind N=8", status=1).stderr


def test_a_file_printed_with_a_bound_size_still_takes_that_size(cli):
    cli(f"print {ROW_SUM} --bind N=64 -o bound.fir")
    for flag in ("--shape x=3,64", "--bind M=3,N=64"):
        assert "y: bfloat16[3]" in cli(f"run bound.fir {flag} --device sim").stdout
    assert "N is already given as 64" in cli("run bound.fir --bind N=32", status=1).stderr


def test_numpy_still_refuses_an_illegal_step(cli):
    assert "--split y,9,2: error" in cli(f"run {ROW_SUM} --device numpy --split y,9,2", 1).stderr


def test_the_seed_decides_random_inputs_and_random_ops(cli, scratch):
    (scratch / "noise.fir").write_text(
        "Inputs:\n  x: float[4]\n  seed: int64\nOutputs:\n  x\n  y\n"
        "%kernel_math { y = rand([4], seed, 0); }"
    )
    np.savez("seed.npz", seed=7)
    for name, flags in {"a": "--seed 7", "b": "--inputs seed.npz", "c": "--seed 7"}.items():
        cli(f"run noise.fir --device numpy -o {name}.npz {flags}")
    a, b, c = (np.load(f"{name}.npz") for name in "abc")
    assert a["y"].tolist() == b["y"].tolist()
    assert a["x"].tolist() == c["x"].tolist() != b["x"].tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [({"x": np.ones(4)}, "x is declared as [M, N]"), ({"z": X}, "the inputs are: x")],
)
def test_arrays_that_do_not_fit_are_refused(cli, arrays, message):
    np.savez("in.npz", **arrays)
    assert message in cli(f"run {ROW_SUM} --inputs in.npz", status=1).stderr


@pytest.mark.skipif(not why_no_gpu(), reason="this machine has a GPU")
def test_without_a_gpu(cli):
    assert "(sim)" in cli(f"run {ROW_SUM}").stdout
    for line in ("run --device cuda", "bench", "tune"):
        assert "cannot run on the GPU" in cli(f"{line} {ROW_SUM} --bind M=8,N=8", status=1).stderr


def test_an_input_that_the_arrays_lack_is_named_if_the_results_are_kept(cli):
    np.savez("in.npz", x=X)
    line = "run samples/models/add_rmsnorm.fir --inputs in.npz --device numpy --strict"
    assert "in.npz: note: it holds no r, w" in cli(f"{line} -o out.npz").stderr
    assert "note" in cli(f"{line} --expect out.npz").stderr
    assert not cli(line).stderr
    assert not cli(f"run {ROW_SUM} --inputs in.npz --device numpy -o out.npz").stderr


def test_arrays_can_be_given_by_position(cli, scratch):
    (scratch / "f.fir").write_text(
        "Inputs: b: float[N] a: float[N] Outputs: z y %kernel_math { y = b - a; z = b * a; }"
    )
    np.savez("in.npz", [5.0], [2.0])
    np.savez("gold.npz", [10.0], [3.0])
    cli("run f.fir --inputs in.npz --expect gold.npz -o out.npz --device sim")
    assert [(name, x.item()) for name, x in np.load("out.npz").items()] == [("z", 10), ("y", 3)]


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_arrays_of_ml_dtypes_are_read_as_numpy_saves_them(cli, scratch, dtype):
    (scratch / "f.fir").write_text(
        f"Inputs: x: {dtype}[N] Outputs: y: {dtype} %kernel_math {{ y = x * 2; }}"
    )
    x = np.array([1.5, -3, 0.25], getattr(ml_dtypes, dtype))
    np.savez("in.npz", x=x)
    np.savez_compressed("gold.npz", y=x + x)
    cli("run f.fir --inputs in.npz --expect gold.npz -o out.npz --device numpy")
    assert np.load("out.npz")["y"].tolist() == [3, -6, 0.5]


@pytest.mark.parametrize("declared", ["float", "float8_e5m2", "bfloat16"])
def test_bytes_that_cannot_be_of_the_declared_type_are_refused(cli, scratch, declared):
    (scratch / "f.fir").write_text(f"Inputs: x: {declared}[N] Outputs: x %kernel_math {{ }}")
    np.savez("in.npz", x=np.ones(3, ml_dtypes.float8_e4m3fn))
    assert "astype(numpy.float32)" in cli("run f.fir --inputs in.npz", status=1).stderr


@pytest.mark.parametrize("device", ["sim", "numpy"])
@pytest.mark.parametrize("math", ["sum(x[:, None] * x)", "x[:, None] * x"])
def test_more_elements_than_memory_holds_are_refused(cli, scratch, device, math):
    (scratch / "f.fir").write_text(f"Inputs: x: float[N] Outputs: y %kernel_math {{ y = {math}; }}")
    assert "too large" in cli(f"run f.fir --bind N=10000000 --device {device}", status=1).stderr


def test_arrays_that_fit_in_memory_only_one_at_a_time_are_refused(cli, monkeypatch):
    for module in ("arrays", "memory"):
        monkeypatch.setattr(f"fusec.reference.{module}.machine_memory", lambda: 1 << 20)
    line = "run samples/models/add_rmsnorm.fir --device sim --bind N=256"
    assert "the arrays are too large" in cli(f"{line} --bind M=256", status=1).stderr
    cli(f"{line} --bind M=8")


def test_running_needs_nothing_that_windows_lacks(cli, monkeypatch):
    monkeypatch.delattr("os.sysconf")
    assert "y agrees" in cli(f"run {ROW_SUM} --device sim --check").stdout
    assert "too large" in cli(f"run {ROW_SUM} --device sim --bind M=9999999,N=9999999", 1).stderr
