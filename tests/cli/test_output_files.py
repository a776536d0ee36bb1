"""Where results go, and that nothing is lost on the way."""

import os
import pty
import subprocess
import sys

import pytest

ROW_SUM = "samples/models/row_sum.fir"
SOFTMAX = "samples/models/softmax.fir"


def listing(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != "samples")


def test_several_files_with_headers_and_a_size_that_only_one_has(cli, scratch):
    cli(f"compile {ROW_SUM} --header samples/models/embedding.fir --bind D=64")
    assert listing(scratch) == ["embedding.cu", "embedding.h", "row_sum.cu", "row_sum.h"]
    assert (scratch / "row_sum.cu").read_text() == cli(f"compile {ROW_SUM} -o -").stdout


def test_name_header_and_folder(cli, scratch):
    (scratch / "out").mkdir()
    cli(f"compile {ROW_SUM} -o out/k.cu --name add_rows --header")
    cli(f"compile {ROW_SUM} -o out --header out/api.cuh")
    assert listing(scratch / "out") == ["api.cuh", "k.cu", "k.h", "row_sum.cu"]
    assert " add_rows(" in (scratch / "out/k.h").read_text()


def test_a_missing_folder_is_not_taken_for_a_file(cli, scratch):
    assert "folder does not exist" in cli(f"compile {ROW_SUM} -o out/", status=1).stderr
    assert listing(scratch) == []


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("explain -o out.dot", "digraph {"),
        ("print-transforms -o out.json", "{"),
        ("print-maps -o out.json --format text", "exact map"),
        ("print-transforms -o out.dot", "x: bfloat16"),
        ("compile -o out.schedule", "%schedule {"),
        ("compile --emit cuda -o out.schedule", "// row_sum"),
    ],
)
def test_the_suffix_says_what_to_write_unless_a_flag_does(cli, scratch, line, start):
    cli(f"{line} {ROW_SUM}")
    (written,) = listing(scratch)
    assert (scratch / written).read_text().startswith(start)


@pytest.mark.parametrize(
    ("line", "offered"), [("explain -o k.png", ".svg"), ("compile -o k.o", ".cubin")]
)
def test_a_suffix_that_promises_another_format_is_refused(cli, scratch, line, offered):
    assert offered in cli(f"{line} {ROW_SUM}", status=1).stderr
    assert listing(scratch) == []


@pytest.mark.parametrize("words", ["run", "compile --emit cubin"])
def test_a_terminal_gets_no_binary_data(scratch, words):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "fusec", *words.split(), ROW_SUM, "-o", "-"]
    done = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, text=True)
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 1
    assert "not for a terminal" in done.stderr


def test_a_refusal_leaves_every_file_as_it_was(cli, scratch):
    (scratch / "row_sum.cu").write_text("precious")
    (scratch / "bad.fir").write_text("%kernel_math { y = ; }")
    cli(f"compile {ROW_SUM} bad.fir", status=1)
    cli(f"compile {ROW_SUM} --split y,7,2", status=1)
    cli(f"compile {ROW_SUM} --header missing/api.h", status=1)
    assert (scratch / "row_sum.cu").read_text() == "precious"
    assert listing(scratch) == ["bad.fir", "row_sum.cu"]


@pytest.mark.parametrize("command", ["compile", "run", "print", "explain", "tune"])
@pytest.mark.parametrize("output", [ROW_SUM, "link"])
def test_the_input_is_never_overwritten(cli, scratch, command, output):
    (scratch / "link").symlink_to(ROW_SUM)
    before = (scratch / ROW_SUM).read_text()
    assert "is an input" in cli(f"{command} {ROW_SUM} -o {output}", status=1).stderr
    assert (scratch / ROW_SUM).read_text() == before


def test_two_inputs_of_one_name_are_refused(cli, scratch):
    (scratch / "row_sum.fir").write_text((scratch / SOFTMAX).read_text())
    assert "written twice" in cli(f"compile {ROW_SUM} row_sum.fir", status=1).stderr


def test_a_link_stays_a_link_and_the_mode_is_kept(cli, scratch):
    real, link = scratch / "real.cu", scratch / "link.cu"
    real.touch(0o640)
    link.symlink_to("real.cu")
    cli(f"compile {ROW_SUM} -o link.cu")
    assert link.is_symlink()
    assert "__global__" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_dev_stdout_appends_where_the_shell_sent_it(cli, scratch):
    log = scratch / "log"
    log.write_text("before\n")
    with log.open("a") as stream:
        command = [sys.executable, "-m", "fusec", "compile", ROW_SUM, "-o", "/dev/stdout"]
        subprocess.run(command, stdout=stream, check=True)
    assert log.read_text() == "before\n" + cli(f"compile {ROW_SUM} -o -").stdout


@pytest.mark.parametrize("file", ["missing.fir", "samples"])
def test_a_file_that_cannot_be_read_is_refused(cli, file):
    assert cli(f"compile {file}", status=1).stderr.startswith(f"{file}: error: ")


def test_ptx_is_for_the_chosen_architecture(cli, scratch):
    cli(f"compile {ROW_SUM} --emit ptx --arch sm_80")
    assert ".target sm_80" in (scratch / "row_sum.ptx").read_text()
    assert b"\0" not in (scratch / "row_sum.ptx").read_bytes()


@pytest.mark.parametrize("words", [f"print {ROW_SUM} >&-", f"explain {ROW_SUM} >&-", "print - <&-"])
def test_a_closed_standard_stream_is_refused(scratch, words):
    command = ["sh", "-c", f'"$0" -m fusec {words}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.split(": ")[-1]) == (1, "it is closed\n")


def test_print_writes_a_file(cli, scratch):
    cli(f"print {ROW_SUM} -o full.fir")
    assert (scratch / "full.fir").read_text() == cli(f"print {ROW_SUM}").stdout


@pytest.mark.parametrize(
    "line",
    [
        "print -o k.png",
        "print --short -o k.svg",
        "explain -o k.PNG",
        "explain --format svg -o k.jpeg",
        "explain --format text -o k.svg",
        "print-transforms -o k.SVG",
        "compile -o k.svg",
        "compile --emit cuda -o k.so",
        "compile --header=k.pdf",
        "run -o k.Gif",
        "tune -o k.png",
    ],
)
def test_no_command_writes_under_the_name_of_another_kind_of_file(cli, scratch, line):
    assert cli(f"{line} {ROW_SUM}", status=1).stderr.startswith("k.")
    assert listing(scratch) == []


def test_a_suffix_chooses_in_any_case_and_a_folder_has_none(cli, scratch):
    cli(f"explain {ROW_SUM} -o k.DOT")
    assert (scratch / "k.DOT").read_text().startswith("digraph")
    (scratch / "out.a").mkdir()
    cli(f"compile {ROW_SUM} -o out.a")
    assert listing(scratch / "out.a") == ["row_sum.cu"]


def test_the_file_behind_standard_input_is_never_overwritten(scratch):
    before = (scratch / ROW_SUM).read_text()
    with open(ROW_SUM) as file:
        command = [sys.executable, "-m", "fusec", "print", "-", "-o", ROW_SUM]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert (done.returncode, "is an input" in done.stderr) == (1, True)
    assert (scratch / ROW_SUM).read_text() == before
