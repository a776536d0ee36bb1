from itertools import islice

import pytest

from fusec.read import read_source
from fusec.search.failure import message_kind
from fusec.search.op_edits import drop_ops
from fusec.search.shrinking import shrink
from fusec.write import print_fusion

FUSION = """\
# Only the erf matters.
Inputs:
  x: float[96, 40]
  w: float[40]
  unused: int[7]
Outputs:
  y
  z

%kernel_math {
  a = x * w + 1.0;
  m = sum(a, axis=1, keepdims=true);
  b = tanh(a) * erf(a - m) / 3.0;
  y = exp(b) + x;
  z = max(a, axis=0);
}

%schedule {
  split y,0,4
  split z,1,2
}
"""


def smallest(text, still_fails):
    return min([text, *shrink(text, still_fails)], key=len)


def functions(text):
    return [getattr(op, "function", "other") for op in read_source(text, "t").fusion.ops()]


@pytest.mark.parametrize("form", ["short", "full"])
def test_one_op_of_the_least_size_is_left_in_the_same_form(form):
    text = FUSION if form == "short" else print_fusion(read_source(FUSION, "t").fusion)
    small = smallest(text, lambda each: "erf" in functions(each))
    fusion, steps = read_source(small, "t")[:2]
    assert (functions(small), steps) == (["erf"], ())
    assert all(size == 1 for tensor in fusion.tensors.values() for size in tensor.shape)
    assert ("iS" in small or "bS" in small) == (form == "full")


def test_outputs_that_share_a_line_are_dropped_one_by_one():
    text = FUSION.replace("  y\n  z\n", "  y: half, z: bfloat16  # not y\n")
    edits = drop_ops(text, read_source(text, "t"))
    kept = [read_source(edit(), "t").fusion for edit in islice(edits, 2)]
    assert [[(n, str(f[n].dtype)) for n in f.outputs] for f in kept] == [
        [("y", "half")],
        [("z", "bfloat16")],
    ]


def test_the_step_that_matters_stays():
    def splits_z(text):
        fusion, steps = read_source(text, "t")[:2]
        return "z" in fusion.outputs and any(step.arguments[0] == "z" for step in steps)

    assert len(read_source(smallest(FUSION, splits_z), "t").steps) == 1


def test_a_long_chain_takes_few_runs():
    body = "".join(f"  t{n + 1} = {'erf' if n == 70 else 'sin'}(t{n});\n" for n in range(200))
    text = f"Inputs:\n  t0: float[N]\nOutputs:\n  t200\n%kernel_math {{\n{body}}}\n"
    tried = []
    small = smallest(text, lambda each: tried.append(each) or "erf" in functions(each))
    assert functions(small) == ["erf"]
    assert len(tried) < 60


def test_text_that_cannot_be_read_loses_its_other_lines():
    assert smallest(FUSION.replace("exp(b)", "@@"), lambda each: "@@" in each).count("\n") == 1


def test_messages_are_of_one_kind_if_only_names_and_numbers_differ():
    def kind(message):
        return message_kind(f"f:1:1: warning: one thread\n{message}\n  3 | y = x;", {"x", "y"})

    assert kind("f:9:2: error: x has 3 axes") == kind("f:4:1: error: y has 12 axes")
    assert kind("f:9:2: error: x has 3 axes") != kind("f:9:2: error: x is not defined")


def test_a_script_becomes_the_short_form_if_that_fails_too():
    ops = (
        "x = fd.define_tensor([-1])",
        "a = fd.ops.erf(x)",
        "b = fd.ops.exp(a)",
        "fd.add_output(b)",
    )
    script = "".join(f"{line}\n" for line in ops)
    small = smallest(script, lambda each: "erf" in functions(each))
    assert (functions(small), "%kernel_math" in small) == (["erf"], True)
    assert "fd.ops.erf" in smallest(script, lambda each: "ops.erf" in each)


def test_the_last_brace_stays():
    text = "Inputs: x: float[4] Outputs: y\n%kernel_math {\nt = x + x;\ny = exp(t);\n}\n"
    *_, smallest = shrink(text, lambda each: "exp" in each)
    assert smallest.rstrip().endswith("}")
