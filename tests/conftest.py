import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from fusec.cli import main

ROOT = Path(__file__).parent.parent


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty current folder, but for a copy of the samples."""
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(scratch):
    """Runs a fusec command line in this process, and asserts its exit status unless None."""

    def call(line, status=0, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), input=stdin, catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        return result

    return call
