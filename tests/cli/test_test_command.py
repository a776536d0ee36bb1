"""`fusec test`."""

import pytest

FUSION = "Inputs: x: float[N] Outputs: y\n%kernel_math { y = x * 2.0; }\n"
LINES = "# RUN: fusec print --short %s\n#RUN: fusec print %s --assume 'N <= 0 - 1'  # -> 1\n"


@pytest.fixture
def case(scratch):
    path = scratch / "my cases" / "a b.fir"
    path.parent.mkdir()
    path.write_text(LINES + FUSION)
    return path


def test_output_and_status_are_recorded_and_compared(cli, case):
    recording = case.with_suffix(".out")
    assert "(missing)" in cli("test 'my cases'", status=3).stdout
    assert not recording.exists()
    cli("test 'my cases' --update")
    recorded = recording.read_text()
    assert recorded.startswith("$ fusec print --short 'a b.fir'\nInputs:")
    assert recorded.endswith("[exit status 1]\n")
    assert cli(f"test '{case}' 'my cases'").stdout == "1 of 1 passed\n"
    recording.write_bytes(recorded.replace("\n", "\r\n").encode())
    cli(f"test '{case}'")
    recording.write_text(recorded.replace("status 1", "status 2"))
    assert "-[exit status 2]\n+[exit status 1]\n" in cli(f"test '{case}'", status=3).stdout


def test_a_line_runs_beside_its_file(cli, case):
    case.with_name("other.txt").write_text(FUSION)
    case.with_name("r.py").write_text("# RUN: fusec print --short other.txt\n")
    assert "2 of 2 passed" in cli("test 'my cases' --update").stdout
    assert "y = x * 2.0;" in case.with_name("r.out").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("# run it", "no `# RUN: fusec ...` line"),
        ("# RUN: fusec print %s | head", ":1:8: error: `|` needs a shell"),
        ("# RUN: touch made", "one fusec command"),
        ("# RUN: fusec test %s", "other than `fusec test`"),
        ("# RUN: fusec print '%s", "no closing quotation"),
    ],
)
def test_a_file_that_tests_nothing_is_refused_before_any_is_recorded(cli, case, line, message):
    case.with_name("z.fir").write_text(f"{line}\n{FUSION}")
    assert message in cli("test 'my cases' --update", status=1).stderr
    assert len(list(case.parent.iterdir())) == 2


def test_a_path_with_no_test_is_refused(cli, scratch):
    (scratch / "empty").mkdir()
    assert "holds no .fir file" in cli("test empty", status=1).stderr
    assert "No such file" in cli("test absent.fir", status=1).stderr


def test_a_bug_is_never_recorded(cli, case, monkeypatch):
    monkeypatch.setattr("fusec.cli.print.print_short", lambda fusion: 1 / 0)
    assert "ZeroDivisionError" in cli(f"test '{case}' --update", status=3).stdout
    assert not case.with_suffix(".out").exists()


def test_two_files_cannot_share_a_recording(cli, case):
    case.with_suffix(".txt").write_text(LINES + FUSION)
    assert "has the same recording" in cli("test 'my cases'", status=1).stderr
