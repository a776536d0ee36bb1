"""Naming axes, why they are not mapped, why inlining stops, and what a step changed."""

import json

import pytest

INPUTS = "x: float[M, 12] v: float[12] at: int64[K]"
SOFTMAX = "samples/models/softmax.fir"


@pytest.fixture
def on(cli, scratch):
    def call(math, line, status=0):
        (scratch / "f.fir").write_text(f"Inputs: {INPUTS} Outputs: y %kernel_math {{ {math} }}")
        return cli(f"{line} f.fir", status)

    return call


@pytest.mark.parametrize("name", ["x:1", "x:-1", "x:iS1", "iS1{12}", "1"])
def test_the_names_of_an_axis(on, name):
    title = on("y = -x;", f"print-maps --mode exact --why {name},y:1").stdout.splitlines()[0]
    assert title == "x:iS1 and y:iS5 are mapped in: exact"


@pytest.mark.parametrize(
    ("name", "message"),
    [("x:2", "are 0 to 1"), ("z:0", "no tensor z"), ("x:iS5", "x has no"), ("iS99", "no axis")]
    + [(tensor, f"no axis {tensor}") for tensor in ("T1", "y.1")],
)
def test_a_name_of_no_axis_is_refused(on, name, message):
    assert message in on("y = -x;", f"print-maps --why {name},y:1", status=1).stderr


@pytest.mark.parametrize(
    ("math", "flags", "reasons"),
    [
        ("b = v[None]; y = x + b;", "b:0,x:0", ["y = add of b: a broadcast meets"]),
        ("y = index_select(x, at, axis=0);", "x:0,at:0", ["take of x, which is read where"]),
        ("y = x[:, 1:];", "x:1,y:1", ["Resize by -1 and 0 in the slice y"]),
        (
            "a = reshape(v, [3, 4]); y = cat([reshape(v, [4, 3]), permute(a, [1, 0])]);",
            "a:1,y:1",
            ["in the reshape a"],
        ),
        (
            "a = -v; y = -a;",
            "iS7,iS9 --split a,0,4 --split y,0,8",
            ["Split by 4 in a", "Split by 8 in y"],
        ),
        ("s = sum(x, axis=1); y = s[:, None];", "x:1,y:1", ["s reduces it", "new broadcast of y"]),
    ],
)
def test_why_names_what_blocks_two_axes(on, math, flags, reasons):
    line = f"print-maps --mode exact --why {flags}"
    answer = json.loads(on(math, f"{line} --format json").stdout)
    assert answer["exact"] is None
    found = [link["reason"] for link in answer["blocked"]["exact"]]
    assert all(reason in each for reason, each in zip(reasons, found, strict=False))
    assert len(found) >= len(reasons)
    assert found[-1] in on(math, line).stdout


def test_two_loops_are_blocked_by_what_is_not_inlined(on):
    math, line = "a = -x; b = -a; y = -b;", "print-maps --mode loop --why a:1,y:1 --inline a,2"
    table = on(math, f"{line} --inline b,1").stdout
    assert "b is not inlined in y at its loop 1" in table
    assert "a is not" not in table
    assert "are mapped" in on(math, f"{line} --inline b,2").stdout


def stops(on, math, steps):
    rows = json.loads(on(math, f"print-transforms --format json {steps}").stdout)["inlining"]
    return {row["tensor"]: (row["compute_at"], row["loop"], row["reason"]) for row in rows}


def test_inlining_says_where_and_why_it_stops(on):
    math = "e = exp(x); s = sum(e, axis=1); b = s[:, None]; y = e / b;"
    found = stops(on, math, "--inline-most")
    assert list(found) == ["e", "s"]
    assert found["s"] == (1, 1, "it is reduced")
    assert "must finish it before" in found["e"][2]
    assert stops(on, math, "") == stops(on, math, "--inline-at y,0") == {}
    vectorized = stops(on, "a = -x; y = -a;", "--parallelize y,1,Vectorize --inline-most")
    assert vectorized == {"a": (1, 1, "it would be inside the Vectorize loop of y")}
    assert "#   s " in on(math, "print --inline-most --print-after-all").stderr


def test_a_diff_shows_what_each_step_changed(on):
    steps = "--cache-after x,as=c --assume 'M <= 8' --merge y,0 --inline-at y,0"
    assert on("a = -x; y = -a;", f"print {steps} --print-after-all --diff").stderr == (
        "# After cache-after x,as=c\n"
        "+ c_l_float[iS8{M}, iS9{12}]\n"
        "+   = set(x)\n"
        "  a_l_float[iS4{M}, iS5{12}]\n"
        "-   = neg(x)\n"
        "+   = neg(c)\n"
        "# After assume M <= 8\n"
        "+ assume(M <= 8)\n"
        "# After merge y,0\n"
        "- y_g_float[iS6{M}, iS7{12}]\n"
        "+ y_g_float[iS10{( M * 12 )}]\n"
        "+   Merge: iS6{M} and iS7{12} -> iS10{( M * 12 )}\n"
        "# After inline-at y,0\n"
        "# inlining that stops short\n"
        "#   tensor  inlined at  stops at loop  axis    because\n"
        "#   a       0           0              iS4{M}  "
        "y has no such loop there, or reads it at other positions\n"
    )


def test_only_follows_a_tensor_that_a_step_makes(cli):
    line = f"print {SOFTMAX} --split y,1,4 --cache-after x,as=c --split c,0,2 --diff"
    shown = cli(f"{line} --only c").stderr.splitlines()
    assert [each for each in shown if each[0] == "#"] == [
        "# After cache-after x,as=c",
        "# After split c,0,2",
    ]
    assert all("y_g" not in each for each in shown)
    assert "--only d: error: there is no tensor d" in cli(f"{line} --only c,d", status=1).stderr


def test_each_variant_starts_from_the_same_fusion(cli):
    steps = "--variant --split y,1,4 --variant --split y,1,8 --diff --only y"
    first, second = cli(f"explain {SOFTMAX} {steps}").stderr.split("# The next variant\n")
    assert second.startswith(first.replace("4", "8"))


def test_a_step_takes_a_logical_axis_wherever_it_has_moved(on):
    plain = on("y = -x;", "print --reorder y,1,0 --split y,0,4").stdout
    for step in ("y,y:1,4", "y:1,4", "y:-1,4", "y,iS5,4"):
        assert on("y = -x;", f"print --reorder y,1,0 --split {step}").stdout == plain
    assert "x:1 is no axis of y" in on("y = -x;", "print --split y,x:1,4", status=1).stderr
    assert "no loop of y" in on("y = -x;", "print --split y:1,4 --split y:1,2", status=1).stderr


def test_pieces_takes_a_named_axis(on):
    assert (
        on("y = -x;", "print --pieces y:-1,4").stdout
        == on("y = -x;", "print --pieces y,1,4").stdout
    )


def test_a_diff_shows_a_step_that_lowering_carries_out(on):
    assert "+ step(for-arch sm_80)" in on("y = -x;", "print --for-arch sm_80 --diff").stderr


@pytest.mark.parametrize(
    ("math", "steps", "cause"),
    [
        ("y = x; y[argmax(x, axis=1)] += x;", "", "is accumulated by atomics"),
        ("y = sum(x, axis=1);", "--parallelize y,0,BIDx", "y keeps the given schedule's order"),
        ("y = linear(x, x);", "--cublas y", "y comes from cuBLAS"),
        ("y = max(x, axis=1);", "--parallelize y,0,BIDx", None),
        ("y = sum(x, axis=1);", "", None),
    ],
)
def test_a_note_says_what_defeats_batch_invariance(on, math, steps, cause):
    said = on(math, f"compile --batch-invariant --strict {steps} -o -").stderr
    assert cause in said if cause else not said
    assert not on(math, f"compile {steps} -o -").stderr
