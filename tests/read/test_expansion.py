"""The short form's functions, loops, assignments and library."""

import math
import re

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.ops import Elementwise, Scatter
from fusec.read import read_source
from fusec.read.fir.functions import library
from tests.read.sources import read, run, short

X = np.float32([[0.5, -2, 3, 1], [4, 1.5, -6, 1.5], [-1, 0, 2, 8]])
W = np.float32([2, -1, 0.5, 3])
AT = np.array([-1, 0])
INPUTS = "x: float[M, N]; w: float[N]; at: int64[2]"
E = np.exp(X)
D = X - X.mean(1, keepdims=True)


def value_of(body, functions="", outputs="y"):
    return run(functions + short(body, INPUTS, outputs), x=X, w=W, at=AT)


def linear_recurrence(a, b):
    h, states = 0, []
    for t in range(b.shape[1]):
        states.append(h := a[t] * h + b[:, t])
    return np.stack(states, 1)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("softmax(x, axis=0)", E / E.sum(0)),
        ("softmax(cast(w > 0, uint8))", np.exp(1.0 * (W > 0)) / (3 * np.e + 1)),
        ("log_softmax(x, dim=1)", np.log(E / E.sum(1, keepdims=True))),
        ("logsumexp(x, axis=0)", np.log(E.sum(0))),
        ("logsumexp(x, dim=1, keepdim=true)", np.log(E.sum(1, keepdims=True))),
        ("logsumexp(x - inf, axis=1)", [-np.inf] * 3),
        ("logsumexp(x * 100)", 800),
        ("gelu(x)", X * (1 + np.vectorize(math.erf)(X / 2**0.5)) / 2),
        (
            "gelu(x, approximate=true)",
            X * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3))) / 2,
        ),
        ("softplus(x * 20)", np.logaddexp(0, X * 20)),
        ("layer_norm(x, w, 2, 0.5)", D / np.sqrt(X.var(1, keepdims=True) + 0.5) * W + 2),
        ("layer_norm(x, None, None, 0)", D / X.std(1, keepdims=True)),
        ("rms_norm(x, w, 0.5)", X / np.sqrt((X * X).mean(1, keepdims=True) + 0.5) * W),
        ("flip(x, axis=1) + flip(x)", X[:, ::-1] + X[::-1, ::-1]),
        ("roll(x, 1, axis=1) * roll(x, -7, axis=0)", np.roll(X, 1, 1) * np.roll(X, -7, 0)),
        ("stack([x, -x, x * x], axis=-1)", np.stack([X, -X, X * X], -1)),
        ("split(x, 2, axis=1)[1]", X[:, 2:]),
        ("cat(split(x, [1, M - 1])[::-1])", np.roll(X, -1, 0)),
        ("tril(x) + triu(x[None], 2)", np.tril(X) + np.triu(X, 2)[None]),
        ("sum(x, dim=0, keepdim=true)", X.sum(0, keepdims=True)),
        ("reshape(x, shape(x)[:-1] + [2, -1]) * len(shape(x))", X.reshape(3, 2, 2) * 2),
        ("x[at, 1:][:, [0, -1]]", X[AT, 1:][:, [0, -1]]),
        ("x[:, : 1 << 1]", X[:, :2]),
        ("x @ w", X @ W),
        ("w[:M] @ x", W[:3] @ X),
        ("matmul(stack([x, -x]), permute(x, [1, 0]))", np.stack([X, -X]) @ X.T),
        ("linear(x, x[:2], w[:2])", X @ X[:2].T + W[:2]),
        ("cast(x * 10, int8) @ cast(w * 20, int8)", (X * 10) @ (W * 20)),
        ("sort(x, descending=true)", -np.sort(-X)),
        ("argsort(x, axis=1)", np.argsort(X, kind="stable")),
        ("topk(x, 2, axis=0)[0]", -np.sort(-X, 0)[:2]),
        ("topk(x, 3, largest=false)[1]", np.argsort(X, kind="stable")[:, :3]),
        ("cummax(x, axis=1)", np.maximum.accumulate(X, 1)),
        ("cummin(x, axis=0, reverse=true)", np.minimum.accumulate(X[::-1])[::-1]),
        ("logcumsumexp(x, axis=1)", np.log(E.cumsum(1))),
        ("recurrence(w, x, axis=1)", linear_recurrence(W, X)),
        (
            "recurrence(0.5, x, dim=1, reverse=true)",
            linear_recurrence([0.5] * 4, X[:, ::-1])[:, ::-1],
        ),
    ],
)
def test_functions_mean_what_numpy_means(expression, expected):
    got = value_of(f"y = {expression};")["y"]
    assert got.shape == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=2e-6, atol=1e-6)


def test_what_only_moves_elements_keeps_their_type():
    body = "a = tril(x); b = roll(x, 1, 0); c = stack([x, x]); d = x; d[0] = 0.5; e = triu(x > 0);"
    fusion = read(short(body, "x: half[M, N]", "a b c d e"))
    assert [str(fusion[name].dtype) for name in "abcde"] == ["half"] * 4 + ["bool"]


def test_a_flag_leaves_only_the_side_that_it_takes():
    ops = read(short("y = gelu(x);")).ops()
    assert {op.function for op in ops if isinstance(op, Elementwise)} == {"add", "mul", "erf"}


def test_functions_have_defaults_and_several_results_and_may_call_each_other():
    functions = """
    def both(v, scale=2, shift=scale + 1) { return twice(v) * scale, v + shift; }
    def twice(v) {
      v = v + v;  # a parameter may be assigned
      return v / N * 4;
    }
    """
    got = value_of("y, z = both(x); (s, t) = both(w, shift=0); s, t = t, s;", functions, "y z s t")
    assert [got[name].tolist() for name in "yzst"] == [e.tolist() for e in (4 * X, X + 3, W, 4 * W)]


def test_a_loop_is_unrolled_and_its_last_value_gets_the_name():
    body = """
    y = x; total = 0;
    for i in range(1, 4) {
      for j in range(i) { y *= 2; total += j; }
    }
    for edge in [0.5, w] { y = y - edge; }
    for never in range(0) { y = nan; }
    z = y + total;
    """
    got = value_of(body, outputs="y: half; z")
    assert got["y"].tolist() == (X * 64 - 0.5 - W).tolist()
    assert got["z"].tolist() == (X * 64 + 3.5 - W).tolist()
    assert (
        len(read(short("y = x; for i in range(3) { y = exp(y); } z = -y;", outputs="y z")).ops())
        == 4
    )


def test_every_operator_updates():
    got = value_of("y = at; for i in range(2) { y <<= 1; }; y |= 1; y[0] %= 2; y[at[:1]] ^= 6;")
    assert got["y"].tolist() == [-1, 7]


def test_two_names_may_end_with_one_value():
    got = value_of(
        "y = x; y += 1; z = x; z = y; s, t = both(w);",
        "def both(v) { v = -v; return v, v; }",
        "y z s t",
    )
    assert [got[name].tolist() for name in "yzst"] == [e.tolist() for e in (X + 1, X + 1, -W, -W)]


def test_an_assignment_changes_one_name_alone():
    body = """
    y = x; old = y;
    y[at, 1:3] = w[:2]; y[1] *= 2; y[[1, 1], 0] += 1; y[:, ::-2] -= 1; y[y > 7] = 7;
    """
    expected = X.copy()
    expected[AT, 1:3] = W[:2]
    expected[1] *= 2
    expected[1, 0] += 2
    expected[:, ::-2] -= 1
    got = value_of(body, outputs="y old")
    assert (got["y"].tolist(), got["old"].tolist()) == (
        np.minimum(expected, 7).tolist(),
        X.tolist(),
    )


@pytest.mark.parametrize(("second", "scatters"), [("1, at", 1), ("0, at[::-1]", 2)])
def test_writes_that_cannot_meet_are_one_scatter(second, scatters):
    text = short(f"y = x; y[0, at] = 9; y[{second}] = w[:2];", INPUTS)
    expected = X.copy()
    expected[0, AT] = 9
    expected[eval(second, {"at": AT})] = W[:2]
    assert run(text, x=X, w=W, at=AT)["y"].tolist() == expected.tolist()
    assert sum(isinstance(op, Scatter) for op in read(text).ops()) == scatters


def test_no_word_is_reserved_and_a_file_s_own_function_wins():
    text = "def exp(v) { return v + 1; }\ndef gelu(v) { return -v; }\n" + short(
        "for = exp(def); softmax = softmax(gelu(for)); range = for * in; return = range;",
        "def: float[N] order(0); in: double",
        "for softmax range return",
    )
    got = run(text, **{"def": [0.0, 0.0], "in": 3.0})
    assert [each.tolist() for each in got.values()] == [[1, 1], [0.5, 0.5], [3, 3], [3, 3]]


def test_a_python_function_does_not_give_way_to_the_library_s_silently():
    text = "def gelu(v):\n    return v\n" + short("y = gelu(x);")
    (note,) = read_source(text, "f.fir").fusion.notices
    assert note.is_note and "is passed over" in note.message


def test_the_library_is_read_only_for_a_name_that_needs_it():
    library.cache_clear()
    read_source("def f(v) { return exp(v); }" + short("y = f(sum(x));"), "f.fir")
    assert library.cache_info().currsize == 0


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("y = max(x, 1);", "write max(x, axis=1) to reduce"),
        ("y = min(x, -1);", "write min(x, axis=-1) to reduce"),
        ("y = max(x, 6) + max(x, 1.0) + maximum(x, 1) + max(N, 1);", None),
        ("x[0] = 1; y = x;", "not the caller's x"),
        ("x = -x; y = x;", None),
        ("s = 1 / N; y = x * s;", "write 1.0 for a fraction"),
        ("y = pow(x, 2 / 3);", "write 2.0 for a fraction"),
        ("f = iota(N) / N; y = x * pow(1e4, f);", "used as a float"),
        ("y = x; y *= iota(N) / 2;", "used as a float"),
        ("y = x[:, iota(N) / 2] * cast(iota(N) / 2, float) / (8 / 2) * (1 / x) * (1.0 / N);", None),
    ],
)
def test_notes(body, note):
    notices = read_source(short(body), "f.fir").fusion.notices
    assert [each.is_note and note in each.message for each in notices] == [True] * bool(note)


DOUBLINGS = "".join(f"def f{n + 1}(v) {{ return f{n}(f{n}(v)); }} " for n in range(30))
CHAIN = "".join(f"def f{n + 1}(v) {{ return f{n}(v); }} " for n in range(500))


@pytest.mark.parametrize(
    ("functions", "body", "message"),
    [
        (
            "def f(v, k) { return sum(v, axis=k); }",
            "for i in range(3) { y = f(x, i); }",
            "1:22: x has no axis 2: its axes are -2 to 1 (in f, called at 8:27; with i = 2)",
        ),
        ("", "y = softmax(x, axis=2);", "8:7: x has no axis 2: its axes are -2 to 1 (in softmax)"),
        ("", "y = split(iota(5), 2)[0];", "2 equal parts, but 4 differs from 5 (in split)"),
        ("def f(v) { return f(v); }", "y = f(x);", "f calls itself"),
        ("def f(v) { v = -v; }", "y = x;", "1:1: f must end with `return VALUE;`"),
        ("def f(v) { return t; }", "t = x; y = f(x);", "t is not defined: a function sees"),
        ("def f(v) { return v; ", "y = x;", "1:1: this function lacks its closing brace"),
        ("def f(v) { return v; v = 1; }", "y = x;", "as the last statement of a function"),
        ("def f(v) { return v; }", "y = f(x, x);", "takes 1 argument(s) without a keyword"),
        ("def f(v): return v", "y = f(x);", "define it as `def f(x) { ... }`"),
        ("", "for i in range(3): y = x;", "write `for i in range(4) { ... }`"),
        ("", "for i in range(N) { y = x; }", "must be a constant integer, not N"),
        ("", "for N in range(2) { y = x; }", "N is already a size"),
        ("", "y, z = sort(x);", "y, z need 2 values, but this gives one"),
        ("", "y = x @ x.T;", "write permute(x, [1, 0])"),
        ("", 'y = gelu(x, approximate="tanh");', "a flag as true"),
        ("", "y = x; y[0][1] = 2;", "write one subscript"),
        ("", "y = topk(x, 2);", "found a list of 2 values"),
        ("", "y = x; y[0] = x;", "x [M, N] must broadcast to the [N]"),
        ("", "y = iota(3); y[0] += 0.5;", "floats cannot be added"),
        ("", "y = iota(3) @ iota(4);", "must be as many as the rows of"),
        ("", "y = x @ x;", "N = 4 differs from M = 3"),
        ("", "for i in range(2) { y = x + x[i:, :N - i]; }", "(with i = 1)"),
        ("", "for i in range(9000000000000000000) { y = x; }", "limit of 20,000"),
        ("", "for i in range(999) { for j in range(999) { y = q; } }", "8:3: this loop would make"),
        ("", "for i in range(999999) { }", "limit of 400,000"),
        ("", "l = [1]; for i in range(60) { l = l + l; }", "list is longer than the limit"),
        ("def f0(v) { return q; }" + DOUBLINGS, "y = f30(x);", "calling f30 would make more"),
        ("def f0(v) { return v; }" + CHAIN, "y = f500(x);", "deeper than the limit of 40"),
    ],
    ids=lambda text: text[:24],
)
def test_refusals(functions, body, message):
    with pytest.raises(Refusal, match=re.escape(message)):
        run(f"{functions}\n{short(body)}", x=X)


def test_an_input_that_is_changed_is_stored_under_another_name():
    with pytest.raises(Refusal, match=re.escape("list `new inplace(x)`")):
        read(short("x[0] = 1;", outputs="x"))


def test_a_value_called_half_does_not_hide_the_type():
    function = "def f(x) { half = size(x, axis=0) / 2; return cast(x[:half], half); }\n"
    body = "half = N / 2; y = f(x); z = iota(half, dtype=half);"
    fusion = read_source(function + short(body, "x: float[N]", "y z"), "f.fir").fusion
    assert [str(fusion[name].dtype) for name in "yz"] == ["half", "half"]
