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


def test_reduces_a_refusal_of_fusec_itself_with_a_step_from_a_flag(cli):
    command = f"{sys.executable} -m fusec print {{}}"
    text = "Inputs:\n x: float[N]\nOutputs:\n y\n%kernel_math {\n t = -x;\n y = t;\n}\n"
    small = cli(f"reduce - --split y,5,2 -- {command}", stdin=text).stdout
    assert "split y," in small
    assert "t = " not in small


def test_a_command_that_succeeds_or_is_missing_is_refused(cli, scratch):
    assert "succeeds" in cli(f"reduce {LAYER_NORM} -o out -- cat {{}}", status=1).stderr
    assert "cannot run" in cli(f"reduce {LAYER_NORM} -o out -- ./absent {{}}", status=1).stderr
    assert not (scratch / "out").exists()
