"""Flags, exit statuses and messages."""

import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from fusec.cli import COMMANDS, main

SOFTMAX = "samples/models/softmax.fir"
FUSEC = [sys.executable, "-m", "fusec"]


def scheduled_steps(cli, flags):
    lines = cli(f"compile {flags} --emit schedule").stdout.splitlines()
    return [line.strip() for line in lines[2:-1]]


def test_steps_keep_their_order_among_other_flags(cli):
    flags = f"--split y,1,8 --merge=y,0 {SOFTMAX} --split y,-1,4 --bind M=4 --inline-most"
    steps = ["split y,1,8", "merge y,0", "split y,-1,4", "inline-most"]
    assert scheduled_steps(cli, flags) == steps


def test_a_step_with_optional_arguments_leaves_the_file_alone(cli):
    assert cli(f"print --recompute {SOFTMAX}").stdout == cli(f"print {SOFTMAX} --recompute").stdout
    assert cli(f"print --recompute e {SOFTMAX}").stdout != cli(f"print {SOFTMAX}").stdout


def test_the_value_of_another_flag_is_no_step(cli, scratch):
    cli(f"compile {SOFTMAX} -o --reset")
    assert (scratch / "--reset").exists()


def test_shape_and_bind_agree(cli):
    by_shape = cli(f"print {SOFTMAX} --shape y=3,5").stdout
    assert by_shape == cli(f"print {SOFTMAX} --bind M=3,N=5").stdout
    assert "{5}" in by_shape


def test_print_after_all_shows_each_step_on_standard_error(cli):
    result = cli(f"print {SOFTMAX} --split y,1,8 --merge y,0 --print-after-all")
    assert re.findall("# After (.*)", result.stderr) == ["split y,1,8", "merge y,0"]
    assert result.stdout in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate", "The commands are compile, run"),
        ("compile", "Missing argument"),
        (f"print {SOFTMAX} --split", "needs its arguments"),
        (f"print {SOFTMAX} --split --inline-most", "needs its arguments"),
        (f"print {SOFTMAX} --splitt y,0,2", "--split"),
        (f"print {SOFTMAX} --bind N", "SIZE=INTEGER"),
        (f"print {SOFTMAX} --bind N=4.5", "SIZE=INTEGER"),
        (f"print {SOFTMAX} --shape x=a,b", "TENSOR=SIZE"),
        (f"compile {SOFTMAX} {SOFTMAX} -o one.cu", "must be a folder"),
        (f"run {SOFTMAX} --rtol 1", "need --check"),
        (f"run {SOFTMAX} --check --rtol nan", "nan"),
        (f"explain {SOFTMAX} --reference y --format dot", "has no graph"),
        (f"reduce {SOFTMAX} -- false", "needs {}"),
    ],
)
def test_wrong_usage(cli, line, message):
    assert message in cli(line, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ("--bind K=4", "--bind K=4: error: there is no size K: the sizes are M, N"),
        ("--bind N=-1", "--bind N=-1: error: N must be from 0"),
        ("--bind N=1 --bind N=2", "--bind N=2: error: N is already given as 1"),
        ("--hint K=4", "--hint K=4: error: there is no size K"),
        ("--shape q=4", "--shape q=4: error: "),
        ("--shape x=4", "--shape x=4: error: x is declared as [M, N]"),
        ("--bind N=3 --shape x=4,5", "--shape x=4,5: error: axis 1 of x"),
        ("--arch sm_70", "--arch sm_70: error: "),
        ("--split y,9,4", "--split y,9,4: error: "),
        (
            "--rfactor y,1",
            "--rfactor y,1: error: y is not the result of a reduction; the nearest one is y.1",
        ),
    ],
)
def test_a_refusal_names_its_flag(cli, flags, start):
    assert cli(f"compile {SOFTMAX} {flags}", status=1).stderr.startswith(start)


def test_the_caret_stands_under_the_column_of_a_long_line(cli):
    line = "\ty = " + "x + " * 100 + "oops + " + "x + " * 100 + "x; # \x1b[2J"
    text = f"Inputs:\n  x: float[N]\nOutputs:\n  y\n%kernel_math {{\n{line}\n}}\n"
    message, excerpt, caret = cli("print -", status=1, stdin=text).stderr.splitlines()
    assert ":6:406: error: " in message
    assert excerpt[caret.index("^") :].startswith("oops")
    assert len(excerpt) < 110


def test_strict_turns_a_warning_into_a_refusal(cli, scratch):
    line = f"compile {SOFTMAX} --bind M=2,N=4 --split y,1,2"
    assert "error: " in cli(f"{line} --strict", status=1).stderr
    assert not (scratch / "softmax.cu").exists()
    assert "warning: " in cli(line).stderr


def test_among_several_files_a_message_names_its_own(cli):
    both = f"compile samples/models/swiglu.fir {SOFTMAX}"
    errors = cli(f"{both} --scheduler pointwise", status=1).stderr
    assert errors.startswith(f"--scheduler pointwise: error: in {SOFTMAX}, the pointwise")
    assert f"warning: in {SOFTMAX}, as scheduled" in cli(f"{both} --split y,1,2").stderr


def test_a_bug_says_how_to_reproduce_and_reduce_it(cli, monkeypatch):
    monkeypatch.setattr("fusec.cli.compile.print_cuda", lambda program: [][0])
    errors = cli(f"compile {SOFTMAX} --bind N=8", status=4).stderr
    assert "internal error: IndexError" in errors
    assert f"\n  fusec compile {SOFTMAX} --bind N=8\n" in errors
    assert f"  fusec reduce {SOFTMAX} -- fusec compile {{}} --bind N=8 -o /dev/null\n" in errors


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_whose_flags_exist(cli, name):
    text = cli(f"{name} --help").stdout
    examples = re.findall(rf"(?m)^ +fusec {name} (.*)$", text)
    assert examples
    assert ("--computeAt" in text) == (name != "test")
    for example in examples:
        assert "cannot read" in cli(f"{name} {example}", status=1).stderr


def test_version(cli):
    assert re.fullmatch(r"fusec \d+\.\d+\.\d+\n", cli("--version").stdout)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("print-m", "print-maps"),
        ("print f --split y,0,2 --propa", "--propagate-from"),
        ("print f --split y,0,2 --spl", "--split"),
    ],
)
def test_shell_completion(typed, offered):
    words = {"COMP_WORDS": f"fusec {typed}", "COMP_CWORD": str(len(typed.split()))}
    result = CliRunner().invoke(main, env={"_FUSEC_COMPLETE": "bash_complete", **words})
    assert result.stdout.split() == [f"plain,{offered}"]


def test_compile_imports_only_what_it_needs(scratch):
    script = "import sys, fusec.cli; fusec.cli.main(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, "compile", SOFTMAX], capture_output=True)
    modules = set(done.stdout.decode().split())
    assert "fusec.cuda" in modules
    assert not modules & {"numpy", "rich", "ml_dtypes", "cupy", "cuda", "fusec.report"}


def test_a_closed_pipe_is_quiet(scratch):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*FUSEC, "print", SOFTMAX], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_interrupt_is_quiet(cli, monkeypatch):
    monkeypatch.setattr("fusec.cli.job.read_file", lambda _: signal.raise_signal(signal.SIGINT))
    assert cli(f"print {SOFTMAX}", status=130).output == ""


@pytest.mark.parametrize("no_color", ["", "1"])
@pytest.mark.parametrize("line", [f"print-transforms {SOFTMAX}", "print missing.fir"])
def test_a_terminal_gets_colour_unless_no_color_is_set(scratch, line, no_color):
    ours, theirs = pty.openpty()
    env = {**os.environ, "NO_COLOR": no_color, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*FUSEC, *shlex.split(line)], stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # which is how a terminal says that the program has ended
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert bool(re.search(rb"\x1b\[(\d+;)*3\dm", shown)) == (not no_color)


def test_a_card_sets_the_architecture(cli):
    line = "compile samples/models/softmax.fir -o -"
    assert "for sm_80" in cli(f"{line} --card a100").stdout
    assert "--card a100: error" in cli(f"{line} --card a100 --arch sm_90", status=1).stderr
    assert "exclude each other" in cli(f"{line} --fast-math --exact-math", status=1).stderr
