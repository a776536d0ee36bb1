import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fusec.runtime.gpu import card_target
from tests.cuda.fusions import SAMPLES

FILES = sorted(path.relative_to(SAMPLES.parent) for path in SAMPLES.rglob("*.fir"))


@pytest.mark.parametrize("flag", ["", "--dynamic", "--exact-math"])
@pytest.mark.parametrize("path", FILES, ids=str)
def test_agrees_with_numpy(cli, path, flag):
    assert "(cuda)" in cli(f"run {path} --device cuda --check {flag}").output


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("softmax", "M=5,N=50257"),
        ("softmax", "M=9,N=700001"),
        ("layernorm", "M=5,N=131072"),
        ("groupnorm_silu", "N=1,C=32,H=101,W=999"),
        ("layernorm_bwd", "M=300,N=12288"),
        ("rmsnorm_bwd", "M=200,N=20001"),
    ],
)
def test_rows_that_take_a_cluster_agree_with_numpy(cli, name, sizes):
    arguments = f"samples/models/{name}.fir --bind {sizes} --scheduler normalization"
    assert ", cluster (" in cli(f"compile {arguments} --emit loops").stdout
    assert "(cuda)" in cli(f"run {arguments} --device cuda --check").output


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("learn/norm_block_scales", "M=300,G=56"),
        ("learn/norm_block_scales", "M=9,G=700"),
        ("learn/adaptive_norm_bwd", "B=3,S=500,N=1152"),
        ("learn/adaptive_norm_bwd", "B=70,S=40,N=4096"),
        ("models/column_sum", "M=100003,N=7"),
        ("models/gelu_bwd_dbias", "M=20011,N=77"),
        ("models/softmax", "M=20011,N=17"),
        ("models/row_sum", "M=200003,N=3"),
        ("models/nchw_to_nhwc", "N=3,C=67,H=23,W=23"),
        ("models/rope_kv_cache", "T=701,H=28,G=6,D=64,P=900,S=800"),
    ],
)
def test_schedules_that_only_large_sizes_get_agree_with_numpy(cli, name, sizes):
    arguments = f"samples/{name}.fir --bind {sizes}"
    assert "(cuda)" in cli(f"run {arguments} --device cuda --check").output


def test_bench_reports_a_share_of_the_limit(cli):
    assert "%" in cli("bench samples/models/softmax.fir --bind M=1024 --bind N=1024").output


@pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("nvcc")), reason="needs cmake, nvcc"
)
def test_the_c_launcher_runs_in_a_cuda_graph(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    arch = f"-DCMAKE_CUDA_ARCHITECTURES={card_target().arch}"
    for command in (["cmake", SAMPLES / "embed", arch], ["cmake", "--build", "."], ["./embed"]):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(": 0 wrong") == 3
