"""Runs the `# RUN:` lines of each NAME.fir, where %s is the file, and compares with NAME.out.

`pytest tests/golden --update-goldens` rewrites the .out files.
"""

import re
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("case", sorted(HERE.glob("*.fir")), ids=lambda path: path.stem)
def test_output_is_as_recorded(case, cli, scratch, request):
    shutil.copy(case, scratch)
    commands = re.findall(r"(?m)^# RUN: fusec (.*)$", case.read_text())
    assert commands, "no `# RUN: fusec ...` line"
    parts = []
    for command in commands:
        line = command.replace("%s", case.name)
        result = cli(line, status=None)
        assert result.exit_code != 4, result.output
        status = f"[exit status {result.exit_code}]\n" if result.exit_code else ""
        parts.append(f"$ fusec {line}\n{result.stderr}{result.stdout}{status}")
    if request.config.getoption("--update-goldens"):
        case.with_suffix(".out").write_text("\n".join(parts))
    assert "\n".join(parts) == case.with_suffix(".out").read_text()


def test_every_recording_has_its_case():
    assert {path.stem for path in HERE.glob("*.out")} == {path.stem for path in HERE.glob("*.fir")}
