"""Scripts as people paste them: what lies around the definition, and the sizes that it gives."""

import re
from random import Random
from textwrap import indent

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.read import read_source
from fusec.write import print_fusion

BODY = """\
T0 = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Float)
S1 = fd.define_scalar(None, dtype=DataType.Double)
T2 = fd.ops.mul(T0,  # it's scaled (twice
                S1)
fd.add_output(T2)
T3 = fd.ops.sum(T2, dims=[1], keepdim=False, dtype=DataType.Null)
fd.add_output(T3)
"""
FUNCTION = f"def nvfuser_fusion_id7(fd : FusionDefinition) -> None :\n{indent(BODY, '    ')}"
INPUTS = (
    "inputs = [\n    torch.randn(99, device='cuda:0').as_strided((5, 9), (9, 1)),\n    0.25,\n]\n"
)
CALL = "with FusionDefinition() as fd:\n    nvfuser_fusion_id7(fd)\n"
SCRIPT = f"import torch\n\n{FUNCTION}\n{CALL}\n{INPUTS}fd.execute(inputs)\n"
TRACEBACK = """\
Traceback (most recent call last):
  File "/tmp/repro.py", line 9, in nvfuser_fusion_id7
    fd.add_output(T9)
RuntimeError: can't merge T3_l_float[iS4{i0}, rS5{i1}] (see
"""
DUMP = "%kernel_math {\nT1_g_float[iS1{i0}] = -T0_g_float[iS0{i0}];\n}\n"
PASTES = {
    "fenced": f"It doesn't work (on my card:\n```python\n{SCRIPT}```\nif so:\n  why's that?",
    "traceback right after": FUNCTION + TRACEBACK + INPUTS,
    "printed IR": f"{SCRIPT}gives\n{DUMP}",
    "a quoted line": f"```\n{SCRIPT}```\nIt passes without\n```\nfd.add_output(T3)\n```\n",
    "twice": f"{SCRIPT}\nThe log says:\n{SCRIPT}",
    "its start again": f"{SCRIPT}\n____ FAILURES ____\n{FUNCTION.partition('    T3')[0]}E   Error",
    "in a loop": f"{INPUTS}for _ in range(9):\n{indent(FUNCTION + CALL, '  ')}",
    "any device": SCRIPT.replace("'cuda:0'", "f'cuda:{rank}'").replace(
        "DataType.Float", "torch_dtype_to_nvfuser_dtype(torch.float32)"
    ),
    "quoted": indent(SCRIPT, "> ", lambda line: True),
    "ranks and times": "".join(
        f"[rank0]: 12:00:{n} {line}" for n, line in enumerate(SCRIPT.splitlines(True), 10)
    ),
    "pytest": indent(SCRIPT, "E   ", lambda line: True),
    "prompts": re.sub(r"(?m)^(?=[\s\]])", "... ", re.sub(r"(?m)^(?=\w)", ">>> ", SCRIPT)),
    "windows": "\ufeff" + SCRIPT.replace("\n", "\r\n").replace("    ", "\t"),
    "from a browser": SCRIPT.replace("    ", "\xa0" * 4),
    "line ends lost": re.sub(r"\n(?=    (T0|S1|fd\.add))", " " * 30, SCRIPT),
    "named in passing": SCRIPT.replace("0.25", "scale := 0.25"),
    "indentation lost": re.sub(r"(?m)^ +", "", SCRIPT),
    "body alone": INPUTS + BODY,
    "with": f"{INPUTS}with nvfuser.FusionDefinition() as fd:\n{indent(BODY, '  ')}",
    "subclass": "class F(FusionDefinition):\n    def definition(self):\n"
    + indent(BODY.replace("fd.", "self."), " " * 8)
    + "if __name__ == '__main__':\n    M = 2**2 + 1\n    x = torch.ones(M, 9).cuda()\n"
    + "    out = F().execute([x * 2, 1 / 4])\n",
    "a test": "@pytest.mark.parametrize('a', [\n  1, 2])\ndef test_it(self, a, n=9):\n"
    + indent(f'"""A test.\n\nfd.add_output(T0)\n"""\n{FUNCTION}', "    ")
    + "    inputs = [make_tensor((5, n))]\n    inputs.append(0.25)\n"
    + "    self.exec_nvfuser(nvfuser_fusion_id7, inputs)\n",
}


@pytest.mark.parametrize("name", PASTES)
def test_a_paste_gives_what_the_clean_script_does(name):
    clean, pasted = (read_source(text, "report.txt") for text in (SCRIPT, PASTES[name]))
    assert print_fusion(pasted.fusion) == print_fusion(clean.fusion)
    assert pasted.examples == {"i0": 5, "i1": 9, "S1": 0.25}
    assert not pasted.fusion.notices


def test_a_fir_file_that_holds_both_is_still_its_dump():
    assert read_source(PASTES["printed IR"], "report.fir").fusion.outputs == ["T1"]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (SCRIPT.replace("    T3 =", "<snip>\n    T3 ="), 9, "this is not Python"),
        (FUNCTION[:-50], 7, "this is not Python"),
        (FUNCTION[:150], 1, "no `add_output`"),
        (FUNCTION + FUNCTION.replace("mul", "add"), 9, "a second fusion"),
        ("n = int(sys.argv[1])\n" + SCRIPT.replace("[-1, -1]", "[n, 9]"), 1, "needs running"),
        ("n = 3\nif big:\n  n = 5\n" + SCRIPT.replace("[-1, -1]", "[n, 9]"), 2, "`if`"),
        (f"n = 3\nfor n in sizes:\n{indent(FUNCTION.replace('-1]', 'n]'), '  ')}", 2, "`for`"),
        (FUNCTION + CALL + "    fd.define_scalar()\n", 9, "a second fusion"),
        ("s = [3, 9]\ns[0] = 5\n" + SCRIPT.replace("[-1, -1]", "s"), 2, "needs running"),
    ],
)
def test_nothing_in_a_definition_is_passed_over_or_guessed(text, line, message):
    with pytest.raises(Refusal) as caught:
        read_source(text, "report.txt")
    assert (caught.value.location.line, message in caught.value.message) == (line, True)


def test_constants_have_their_values_at_the_call():
    text = "n = 2\ndef f(fd, m, k=1):\n  fd.add_output(fd.ops.iota(n * m * k))\nn = 3\n"
    text += "with FusionDefinition() as fd:\n  f(fd, 5)\nn = 7\n"
    assert read_source(text, "r.py").fusion["out0"].shape == (15,)


def test_a_report_runs_at_its_own_sizes_unless_others_are_given(cli, scratch):
    (scratch / "report.txt").write_text(PASTES["fenced"])
    assert "T2: float[5, 9]" in cli("run report.txt --check --device sim").stdout
    assert "T2: float[5, 2]" in cli("run report.txt --bind i1=2 --dynamic --device sim").stdout
    np.savez("in.npz", np.ones((2, 3)))
    assert not cli("run report.txt --inputs in.npz -o out.npz --device numpy").stderr
    assert np.load("out.npz")["T3"].tolist() == [0.75, 0.75]
    hinted = cli("compile report.txt --hint i0=5,i1=9 -o -").stdout
    assert cli("compile report.txt -o -").stdout == hinted
    assert cli("compile report.txt --hint i1=99999 -o -").stdout != hinted


@pytest.mark.parametrize("inputs", ["[load(), 1.0]", "[torch.ones(3), 1.0]", "[torch.ones(3, 3)]"])
def test_inputs_that_cannot_be_followed_cost_a_note(cli, scratch, inputs):
    (scratch / "r.py").write_text(f"{FUNCTION}fd.execute({inputs})\n")
    errors = cli("run r.py --check --strict --device numpy").stderr
    assert re.match(r"r.py:9:\d+: note: the script's inputs give no sizes", errors)


def test_an_emitted_schedule_can_be_appended(cli, scratch):
    (scratch / "r.py").write_text(SCRIPT)
    line = "compile r.py --bind i0=5,i1=9"
    schedule, cuda = (cli(f"{line} --emit {form} -o -").stdout for form in ("schedule", "cuda"))
    (scratch / "r.py").write_text(SCRIPT + schedule)
    assert cli(f"{line} -o -").stdout == cuda
    assert "manual" in cli("explain r.py --bind i0=5,i1=9").stdout


def test_a_damaged_script_is_read_or_refused_at_a_place():
    words = re.findall(r"\w+|\s+|.", SCRIPT)
    spare = [*words, "None", "[]", "-7", "1e999", "()", "*", "ops", "torch", "''", "...", "1j"]
    random = Random(0)
    for _ in range(150):
        damaged = list(words)
        damaged[random.randrange(len(words))] = random.choice(spare)
        try:
            read_source("".join(damaged), "r.py")
        except Refusal as refusal:
            assert refusal.location
