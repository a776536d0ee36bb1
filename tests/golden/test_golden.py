"""`fusec test tests/golden --update` rewrites the .out files."""

import shlex
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("case", sorted(HERE.glob("*.fir")), ids=lambda path: path.stem)
def test_output_is_as_recorded(case, cli):
    cli(f"test {shlex.quote(str(case))}")


def test_every_recording_has_its_case():
    assert {path.stem for path in HERE.glob("*.out")} == {path.stem for path in HERE.glob("*.fir")}
