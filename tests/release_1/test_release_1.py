"""What the first release (commit 61e8604) promised. That commit wrote `files/` and `surface.json`.

They are never written again: a failure here is a break, and is mended in the source.
"""

import inspect
import json
import re
import shutil
from pathlib import Path

import click
import pytest

import fusec
from fusec.cli import main

HERE = Path(__file__).parent
SURFACE = json.loads((HERE / "surface.json").read_text())


@pytest.fixture
def released(cli, scratch):
    shutil.copytree(HERE / "files", scratch, dirs_exist_ok=True)
    return cli


def field_paths(value, at=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{at}.{key}"
            yield from field_paths(inner, f"{at}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from field_paths(inner, f"{at}[]")


@pytest.mark.parametrize("run", SURFACE["runs"], ids=lambda run: run["file"])
def test_a_released_file_gives_the_released_values(released, run):
    arrays = f"--inputs {run['arrays']}.in.npz --expect {run['arrays']}.out.npz"
    assert " agrees" in released(f"run {run['file']} --device sim {arrays} {run['flags']}").output


@pytest.mark.parametrize("saved", SURFACE["saved_schedules"], ids=lambda saved: saved["file"])
def test_a_schedule_saved_for_large_sizes_is_taken_whole(released, saved):
    emitted = released(f"compile {saved['file']} {saved['flags']} --strict --emit schedule").stdout
    assert Path(saved["file"]).read_text().endswith(emitted)


@pytest.mark.parametrize("name", SURFACE["flags"])
def test_each_flag_is_taken_as_before(name):
    options = [p for p in main.get_command(None, name).params if isinstance(p, click.Option)]
    today = {flag: option for option in options for flag in option.opts}
    for flag, takes in SURFACE["flags"][name].items():
        assert today[flag].is_flag == (takes == "flag"), flag
        if isinstance(takes, list):
            assert set(takes) <= set(today[flag].type.choices), flag


@pytest.mark.parametrize("line", SURFACE["json_fields"])
def test_json_keeps_its_fields(released, line):
    data = json.loads(released(f"{line} --format json").stdout)
    assert set(SURFACE["json_fields"][line]) <= set(field_paths(data))


@pytest.mark.parametrize("line", SURFACE["exit_statuses"])
def test_exit_statuses_stay(released, line):
    assert released(line, status=None).exit_code == SURFACE["exit_statuses"][line]


@pytest.mark.parametrize("line", SURFACE["launchers"])
def test_the_launcher_keeps_its_signature(released, line):
    released(f"compile {line} -o k.cu --header k.h")
    declared = re.findall(r"(?m)^(?:size_t|cudaError_t) [^;]*;", Path("k.h").read_text())
    assert [" ".join(each.split()) for each in declared] == SURFACE["launchers"][line]


def test_the_python_entry_keeps_its_names_and_parameters():
    def parameters(function):
        return [[p.name, p.kind.name] for p in inspect.signature(function).parameters.values()]

    pinned = SURFACE["python"]
    assert set(pinned["names"]) <= set(fusec.__all__)
    assert all(each in parameters(fusec.compile) for each in pinned["compile"])
    assert all(each in parameters(fusec.Kernel.__call__) for each in pinned["call"])
    kernel = fusec.compile(HERE / "files" / "stencil.fir", device="sim")
    assert all(getattr(kernel, name) for name in pinned["kernel"])
