"""Runs the commands that the README and the docs show.

In a ```console block, a line that starts with `$ ` is a command, and the lines after it must
appear in its output, in order, with `...` matching anything. A command must succeed, unless its
shown output has an error. The commands of a page share a scratch folder that holds the samples.
A block whose first line is the comment `# NAME.fir`, `.sh` or `.py` is saved there under that name.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fusec.runtime.gpu import why_no_gpu

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if "```console" in page.read_text()]
NEVER_RUN = r"\b(pip|pipx|uv|pytest|git clone|apt-get|python3? -m venv)\b|\.ci/run|activate\b"
NEEDS_GPU = r"fusec (bench|tune)\b(?! --help)|--device[ =]cuda|tests[./]benchmarks|build/"
NEEDS_PROGRAM = {"nvcc": r"\b(nvcc|cmake)\b", "cmake": r"\bcmake\b", "dot": r"--format svg|^dot "}


def commands_in(block):
    """Each command, with the lines shown after it. Those chained to an install are kept."""
    for part in re.split(r"(?m)^\$ ", block.replace("\\\n", " "))[1:]:
        command, *shown = part.splitlines()
        kept = [each for each in command.split(" && ") if not re.search(NEVER_RUN, each)]
        if kept:
            yield " && ".join(kept).replace(".venv/bin/", ""), [s for s in shown if s.strip()]


def what_is_missing(command):
    if re.search(NEEDS_GPU, command) and why_no_gpu():
        return "a GPU"
    needed = [name for name, pattern in NEEDS_PROGRAM.items() if re.search(pattern, command)]
    return next((name for name in needed if not shutil.which(name)), None)


def first_absent(shown, output):
    remaining = iter(" ".join(line.split()) for line in output.splitlines())
    for line in shown:
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        if pattern != ".*" and not any(re.fullmatch(pattern, each) for each in remaining):
            return line
    return None


def run(command, cli):
    """In this process where no shell is needed, which is several times quicker."""
    if command.startswith("fusec ") and not re.search(r"[|&;<>*$#]", command):
        result = cli(command.removeprefix("fusec "), status=None)
        return result.exit_code, result.output
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", command],
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_do_what_the_page_shows(page, cli, scratch):
    missing, ran = set(), 0
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text()):
        if name := re.match(r"# ([\w-]+\.(fir|sh|py))\n", block):
            (scratch / name[1]).write_text(block)
        for command, shown in commands_in(block) if language == "console" else ():
            if lacking := what_is_missing(command):
                missing.add(lacking)
                continue
            status, output = run(command, cli)
            ran += 1
            expected = (1, 3) if any("error:" in line for line in shown) else (0,)
            assert status in expected, f"$ {command}\n{output}"
            assert first_absent(shown, output) is None, f"$ {command}\n{output}"
    if not ran:
        pytest.skip(f"its commands need {' and '.join(sorted(missing)) or 'an installation'}")


def test_shown_lines_must_appear_in_order():
    assert first_absent(["a ... c", "...", "d"], "a b c\nx\n  d") is None
    assert first_absent(["d", "a b c"], "a b c\nd") == "a b c"
    assert first_absent(["a b"], "a b c") == "a b"
