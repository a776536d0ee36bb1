import shlex
import sys

LAYER_NORM = "samples/models/layernorm.fir"


def test_keeps_the_kind_of_message_not_only_the_status(cli, scratch):
    script = 'grep -q rsqrt "$0" && echo "error: bad root" >&2 || echo "error: other" >&2; exit 1'
    result = cli(f"reduce {LAYER_NORM} -o small.fir -- sh -c {shlex.quote(script)} {{}}")
    assert "the exit status stays 1" in result.stderr
    small = (scratch / "small.fir").read_text()
    assert "rsqrt(" in small
    assert small.count("(") == 1
    cli("print small.fir")


def test_reduces_a_refusal_of_fusec_itself(cli):
    small = cli(
        f"reduce - -- {sys.executable} -m fusec print {{}}",
        stdin="# a comment\n%kernel_math { y = ?; }\n",
    )
    assert small.stdout == "%kernel_math { y = ?; }\n"


def test_steps_and_sizes_from_flags_are_written_into_the_file(cli):
    command = """sh -c '! (grep -q "split y" "$0" && grep -q "{77}" "$0")' {}"""
    small = cli(f"reduce samples/learn/symmetrize.fir --bind N=77 --split y,0,2 -- {command}")
    assert "split y," in small.stdout
    assert "{77}" in small.stdout


def test_a_command_that_succeeds_or_is_missing_is_refused(cli, scratch):
    assert "succeeds" in cli(f"reduce {LAYER_NORM} -o out -- cat {{}}", status=1).stderr
    assert "cannot run" in cli(f"reduce {LAYER_NORM} -o out -- ./absent {{}}", status=1).stderr
    assert not (scratch / "out").exists()
