"""A few of PyTorch's own samples, and that the command which runs them all can fail."""

import subprocess
import sys

import pytest

SCRIPT = """
from fusec.torch.nodes import aten
from fusec.torch.table.rows import ROWS
from tests.torch.opinfo import main
ROWS[aten.sin] = ROWS[aten.cos]
raise SystemExit(main("sin i0 diagonal_scatter unfold --samples 2 --dtypes float32".split()))
"""


def test_each_op_gets_its_verdict(request):
    pytest.importorskip("expecttest")
    command = [sys.executable, "-c", SCRIPT]  # importing the samples changes PyTorch's settings
    done = subprocess.run(command, capture_output=True, text=True, cwd=request.config.rootpath)
    verdicts = [line.split("\t")[0] for line in done.stdout.splitlines()[:4]]
    assert (verdicts, done.returncode) == (["wrong", "left", "compiled", "compiled"], 1), (
        done.stderr
    )
