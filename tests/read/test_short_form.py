import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.ir.ops import Elementwise
from fusec.read import parse_size, read_source, split_arguments
from fusec.reference.evaluate import evaluate
from fusec.symbolic import ceil_div, floor_div, minimum, mod, symbol
from tests.lower.lowered import checked
from tests.read.sources import read, run, shape, short

X = np.arange(24, dtype=np.float32).reshape(4, 6) % 7 - 2
INDEX = np.array([[3, 0], [1, 1]])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 + x * -2 - x / 4", 1 + X * -2 - X / 4),
        ("x > 0 && x < 3 || !(x != -2)", (X > 0) & (X < 3) | (X == -2)),
        ("cast(x, int) & 3 == 1", X.astype(int) & 3 == 1),
        ("cast(x, int) / 2 + -7 % 4", np.trunc(X / 2) - 3),
        ("max(x, 0) + max(x)", np.maximum(X, 0) + X.max()),
        ("mean(x, axis=-1, keepdims=true)", X.mean(-1, keepdims=True)),
        ("var(x, axis=[0], correction=1)", X.var(0, ddof=1)),
        ("var(x[0, 0]) + sum(x, axis=[])", X),
        ("argmax(x, axis=1)", X.argmax(1)),
        ("argmin(x, keepdims=true)", X.argmin(keepdims=True)),
        ("cumsum(x > 0, axis=1)", (X > 0).cumsum(1)),
        ("sum(expand(x[:, :1], [M, 5]), axis=1)", X[:, 0] * 5),
        ("reshape(x, [1, -1, 1, 2])", X.reshape(1, -1, 1, 2)),
        ("reshape(x[:1, :1], [])", X[0, 0]),
        ("reshape(x, -1)", X.ravel()),
        ("scatter(x[0], index[0], 9, axis=0, mask=None)", [9, -1, 0, 9, 2, 3]),
        ("permute(x[None], [2, 0, 1])", X[None].transpose(2, 0, 1)),
        (
            "pad(x, [[1, 0], [-1, 2]], value=9)",
            np.pad(X[:, 1:], [(1, 0), (0, 2)], constant_values=9),
        ),
        ("cat([x, x[:1] > 0, x[:0]], axis=0)", np.concatenate([X, X[:1] > 0])),
        ("iota(N) * full([M, 1], 2, int)", np.arange(6) * np.full((4, 1), 2)),
        ("index_select(x, index, axis=1)", X.take(INDEX, 1)),
        ("gather(x, index[:, :1], axis=0) + x[0]", X[INDEX[:, :1], 0] + X[0]),
        ("where(M > 3, x, 0) + x[:, : where(N > 9, 1, N)]", X * 2),
        ("x - x[:, 1:2] * x[-1:]", X - X[:, 1:2] * X[-1:]),
        ("N / -4", -1),
        ("cast(x, int) & 0xF0 | 1_000", X.astype(int) & 0xF0 | 1000),
        ("sum(pad(x, ((0, 1), (2, 0))), axis=(0,))", np.pad(X, ((0, 1), (2, 0))).sum(0)),
        ("squeeze(x[:, :1])", X[:, 0]),
        ("cast(x, int8) < 200 && cast(x, int8) < N * 40", X < 200),
        ("clamp(cast(x + 2, uint8), -1, 257)", X + 2),
    ],
)
def test_statements_read_as_numpy(expression, expected):
    text = short(f"y = {expression};", "x: float[M, N]\n index: int64[2, 2]")
    got = run(text, x=X, index=INDEX)["y"]
    assert got.shape == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("u > n", [True, True]),
        ("i < big", [True, True]),
        ("maximum(w, 5)", [5, 2**63 + 8]),
        ("huge > 5", True),
        ("maximum(huge, 5)", 2**63 + 8),
        ("(huge * 3) >> 63", 1),
        ("9223372036854775816 > 5", True),
        ("(a / -n) * a", 10**10),
        ("(a & a) * a", 10**10),
        ("cast(0.1, double)", 0.1),
    ],
)
def test_scalars_keep_their_values(expression, expected):
    inputs = "u: uint32[2]; i: int[2]; w: uint64[2]; n: int; a: int; big: uint32; huge: uint64"
    arrays = {"u": [0, 7], "i": [-1, 7], "w": np.uint64([0, 2**63 + 8])}
    scalars = {"n": -1, "a": 10**5, "big": 3 * 10**9, "huge": np.uint64(2**63 + 8)}
    assert run(short(f"y = {expression};", inputs), **arrays, **scalars)["y"].tolist() == expected


@pytest.mark.parametrize(
    "expression", ["w > -1", "maximum(w, n)", "i < w", "i < 9223372036854775808"]
)
def test_a_uint64_is_not_compared_with_what_may_be_negative(expression):
    with pytest.raises(Refusal, match="cast them to one type"):
        read(short(f"y = {expression};", "w: uint64[2]; i: int64[2]; n: int"))


@pytest.mark.parametrize("dtype", ["half", "bfloat16", "float8_e4m3"])
@pytest.mark.parametrize("tenth", ["0.1", "s", "t"])
def test_a_scalar_that_is_compared_takes_the_type_of_the_tensor(dtype, tenth):
    tenth = "0.1" if dtype == "float8_e4m3" else tenth
    body = f"a = x == {tenth}; b = {tenth} < x; c = x >= {tenth}; d = threshold(x, {tenth}, 9) > 8;"
    text = short(body, f"x: {dtype}[N]; s: double; t: float[]", "a b c d")
    got = run(text, x=[0.1, 0.2], s=0.1, t=0.1)
    assert [got[name].tolist() for name in "abcd"] == [[1, 0], [0, 1], [1, 1], [1, 0]]
    checked(text)


def test_a_literal_beyond_a_type_that_saturates_keeps_its_value():
    assert run(short("y = x < 1000;", "x: float8_e4m3[N]"), x=[448.0])["y"].all()


@pytest.mark.parametrize("size", [(3, 0), (0, 0), (0, 2)])
@pytest.mark.parametrize("bound", [False, True])
def test_a_slice_of_one_element_broadcasts_over_an_empty_axis(size, bound):
    text = short("y = x - x[:, :1] * 2 + x[:1, :1];")
    assert run(text, x=np.zeros(size))["y"].shape == size
    checked(text, bound, dict(zip("MN", size, strict=True)))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x + w[:, :1] * 2", r"the value at 7:20 needs an element to broadcast"),
        ("exp(x[:, 1:] + w)", "the sizes of w and a slice of x must agree"),
        ("squeeze(w[:, :1], axis=1)", "an axis of a slice of w is squeezed"),
        ("sum(x + 1, axis=2)", "the value at 7:13 has no axis 2"),
        ("cat([x[0], -x])", "a slice of x has 1 axes and the value at 7:18 has 2"),
        ("gather(x * 2, iota(2), axis=0)", "the value at 7:21 has 1 axes and the value at 7:16"),
    ],
)
def test_no_message_names_a_temporary(expression, message):
    text = short(f"y = {expression};", "x: float[M, N]; w: float[M, K]")
    with pytest.raises(Refusal, match=message) as refusal:
        run(text, x=np.zeros((2, 3)), w=np.zeros((2, 0)))
    assert "y." not in refusal.value.message


@pytest.mark.parametrize("dtype", ["float4_e2m1", "float8_e8m0", "int4", "uint4"])
def test_storage_types_are_printed_and_read_back(dtype):
    body = f"y = cast(x * 2, {dtype}); y[at] = 1; z = pad(cast(y, int), [[1, 0]]) + (x[0] == 1);"
    got = run(short(body, f"x: {dtype}[N]; at: int[1]", "y z"), x=[1, 2], at=[0])
    assert got["z"].tolist() == [1, 2, 5]


def test_an_expanded_input_stores_one_element():
    fusion = read(short("y = x + 1;", "x: float[M, N] expanded(0)"))
    assert list(map(str, fusion["x"].strides)) == ["0", "1"]
    assert shape(fusion, "y") == ["M", "N"]


@pytest.mark.parametrize("power", ["\n ** -0.5", " **\n -0.5"])
def test_a_power_at_a_line_break_is_not_taken_for_bold_type(power):
    with pytest.raises(Refusal, match="pow"):
        read(short(f"y = (x + 1){power};"))


@pytest.mark.parametrize(
    ("axis", "warned"), [("1", True), ("0", False), ("1, keepdims=true", False)]
)
def test_a_forgotten_keepdims_gets_a_warning(axis, warned):
    notices = read_source(short(f"y = x - mean(x, axis={axis});"), "t").fusion.notices
    assert ["keepdims=true" in each.message for each in notices] == [True] * warned


@pytest.mark.parametrize("step", ["", "2", "-1", "-3"])
@pytest.mark.parametrize("size", [0, 1, 5])
def test_slices_clamp_as_numpy_does(size, step):
    x, ends = np.arange(size), ["", "0", "2", "9", "-1", "-9", "k", "-k"]
    ranges = [f"{start}:{stop}:{step}" for start in ends for stop in ends]
    body = "".join(f"y{n} = x[{each}];\n" for n, each in enumerate(ranges))
    text = short(body, "x: int64[N]\n k: int64", " ".join(f"y{n}" for n in range(len(ranges))))
    got = evaluate(read_source(text, "t").fusion, {"x": x, "k": np.asarray(2)}, {"N": size, "k": 2})
    for n, each in enumerate(ranges):
        assert got[f"y{n}"].tolist() == eval(f"x[{each}]", {"x": x, "k": 2}).tolist(), each


def test_provable_bounds_are_not_clamped_and_repeated_slices_stay_small():
    fusion = read(short("y = x[:, :N / 2];\n z = x" + "[1:-1]" * 30 + ";", outputs="y z"))
    assert shape(fusion, "y") == ["M", "N / 2"]
    assert shape(fusion, "z") == ["M - min(60, M)", "N"]


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("h + h", "float"),
        ("h[1:]", "bfloat16"),
        ("cat([h, h], axis=0)", "bfloat16"),
        ("h * d", "float"),
        ("i * 2", "int"),
        ("i * 0.5", "float"),
        ("i + sum(i)", "int"),
        ("i + sum(cast(i, double))", "double"),
        ("sum(i > 0)", "int64"),
        ("max(i)", "int"),
        ("floor(i)", "int"),
        ("cast(i, uint8) + cast(i, int8)", "int16"),
        ("where(i > 0, 1.0, 0)", "float"),
        ("d * 2", "double"),
    ],
)
def test_promotion(expression, dtype):
    fusion = read(short(f"y = {expression};", "h: bfloat16[N]\n i: int32[N]\n d: float64"))
    assert str(fusion["y"].dtype) == dtype
    assert not fusion["y"].is_scalar


def test_an_output_is_cast_on_store_only_and_each_input_is_cast_once():
    text = short("h = x + 1.001; dead = exp(x); y = h * x;", "x: half[N]", "h: half\n y")
    fusion = read(text)
    casts = [op for op in fusion.ops() if isinstance(op, Elementwise) and op.function == "cast"]
    assert [fusion[op.results[0]].dtype for op in casts] == [DType.FLOAT, DType.HALF]
    assert "dead" not in fusion.tensors
    assert run(text, x=[1.0])["y"][0] == np.float32(1) + np.float32(1.001)


def test_layouts_and_in_place_outputs():
    inputs = "x: half[M, 2 * n] order(1, 0) strided(1)\n n: int64"
    fusion = read(
        short("y = x * 2; z = expand(n, [2, 3]);", inputs, "y inplace(x)\n z: int order(1, 0)")
    )
    assert fusion.inputs == ["x", "n"]
    assert fusion.inplace == {"y": "x"}
    assert fusion["y"].dtype is DType.HALF
    assert list(map(str, fusion["x"].strides)) == ["1", "x.stride1"]
    assert fusion["y"].memory_order == fusion["y"].axes[::-1]
    assert list(map(str, fusion["z"].strides)) == ["1", "2"]


@pytest.mark.parametrize("sign", [",", ";"])
def test_declarations_may_be_parted_by_a_sign(sign):
    inputs, outputs = f"x: float[N] strided{sign} k: int{sign}", f"y1{sign} half{sign} z: int"
    fusion = read(short("y1 = x * k; half = x / 2; z = -x;", inputs, outputs))
    assert (fusion.inputs, fusion.outputs) == (["x", "k"], ["y1", "half", "z"])
    assert fusion["x"].strided


def test_a_size_is_no_output():
    with pytest.raises(Refusal, match="N is a size; assign `y = N;`"):
        read(short("", outputs="N"))


def test_a_value_may_be_named_like_a_type():
    fusion = read(short("half = N / 2; y = cast(x[:, :half], half);"))
    assert (fusion["y"].dtype, shape(fusion, "y")) == (DType.HALF, ["M", "N / 2"])


@pytest.mark.parametrize(
    ("body", "where", "message"),
    [
        ("y = x\n  z = x;", "7:8", "expected ';'"),
        ("y = x +;", "7:10", "expected a value, found ';'"),
        ("y = x ** 2;", "7:9", "write pow(a, b)"),
        ("y = x // 2;", "7:9", "write a / b"),
        ("y = 0 < x < 1;", "7:13", "write a < b && b < c"),
        ("y = !x == x;", "7:10", "write (!a) == b or !(a == b)"),
        ("y = x > 0 and x < 1;", "7:13", "write &&"),
        ("y = sigmod(x);", "7:7", "unknown op sigmod; did you mean sigmoid"),
        ("y = x[0] // 2;", "7:12", "write a / b"),
        ("y = x[x > 0];", "7:7", "write where(mask, x, 0)"),
        ("y = (float)(x);", "7:14", "write a cast as cast(x, TYPE)"),
        ("y = xx;", "7:7", "xx is not defined; did you mean x?"),
        ("y = t; t = x;", "7:7", "t is not defined yet"),
        ("y = dot(x, x);", "7:7", "write a @ b"),
        ("N = x;", "7:3", "N is already a size"),
        ("z = x;", "4:3", "the output y is never assigned"),
        ("y = sum(x, 1);", "7:7", "write sum(x, axis=..., keepdims=...)"),
        ("y = sum(x, axis=2);", "7:7", "its axes are -2 to 1"),
        ("y = x & 1;", "7:9", "needs integers or bools"),
        ("y = iota(3) + iota(4);", "7:15", "do not agree"),
        ("y = reshape(iota(6), [4, -1]);", "7:7", "6 differs from 8"),
        ("y = iota(3)[3];", "7:7", "the subscript 3 must lie inside"),
        ("y = x[0, 0, 0];", "7:7", "x has 2 axes, but 3 are subscripted"),
        ("y = gather(x, x, axis=0);", "7:7", "must be of an integer type"),
        ("y = cast(x, flaot);", "7:15", "flaot is not defined; did you mean float"),
        ("y = reshape(x, [M, 0.5]);", "7:7", "but 0.5 is a double"),
        ("y = x * (N / 0);", "7:14", "by zero"),
        ("y = x * 99999999999999999999;", "7:11", "64 bits"),
    ],
)
def test_a_refusal_gives_the_place_and_the_cause(body, where, message):
    with pytest.raises(Refusal) as refusal:
        read_source(short(body), "f.fir")
    assert str(refusal.value.location) == f"f.fir:{where}"
    assert message in refusal.value.message


def test_schedule_sections_are_concatenated():
    steps = (
        "%schedule {\n split y, 0, ceilDiv(N, 8) # why\n inline-most\n}\nlog\n%schedule { reset }"
    )
    source = read_source(short("y = x;") + steps, "f.fir")
    assert [step[:2] for step in source.steps] == [
        ("split", ("y", "0", "ceilDiv(N, 8)")),
        ("inline-most", ()),
        ("reset", ()),
    ]
    assert str(source.steps[1].location) == "f.fir:11:2"
    assert split_arguments("N % 8 == 0,min(a, b)") == ("N % 8 == 0", "min(a, b)")


def test_parse_size_reads_what_an_expression_prints():
    m, n = symbol("M"), symbol("N")
    for size in (floor_div(m - 9, 4) * n - 1, mod(m, n) + ceil_div(minimum(m, 7) * n, 8), -m):
        assert parse_size(str(size), {"M": m, "N": n}) == size
    with pytest.raises(Refusal, match="K is no size; the sizes are M"):
        parse_size("K + 1", {"M": m})
