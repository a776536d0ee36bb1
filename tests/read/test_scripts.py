"""What nvFuser's ops mean in a script. The expected values are NumPy's."""

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.evaluate import evaluate
from fusec.reference.numerics import portable
from fusec.write import print_fusion
from tests.write.round_trip import check_short_form

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3, 4)).astype(np.float32)
H = RANDOM.standard_normal((3, 4)).astype(np.float16)
V = RANDOM.standard_normal(4).astype(np.float32)
K = np.array([[2, 0, 1, 1], [0, 1, 2, 2], [1, 2, 0, 0]], np.int32)
AT = np.array([2, 0, 2, 1, 1])
INPUTS = """
    x = fd.define_tensor([-1, -1], True)
    h = fd.define_tensor(shape=[-1, -1], contiguity=[True, True], dtype=DataType.Half)
    v = fd.define_tensor([-1])
    k = fd.define_tensor([3, 4], [1 == 1] * 2, DataType.Int32)
    at = fd.define_tensor(symbolic_sizes=[-1], contiguous=[True], dtype=DataType.Int)
    n = fd.define_scalar(None, dtype=DataType.Int)
    ops = fd.ops
"""
ARRAYS = {"x": X, "h": H, "v": V, "k": K, "at": AT, "n": 2}


def script(*lines):
    return "def f(fd):" + INPUTS + "".join(f"    {line}\n" for line in lines)


def outputs(text, arrays=ARRAYS):
    """Also through both printers."""
    fusion = read_source(text, "report.txt").fusion
    inputs, sizes = prepare_inputs(fusion, arrays)
    check_short_form(fusion, inputs, sizes)
    printed = read_source(print_fusion(fusion), "printed.fir").fusion
    assert print_fusion(printed) == print_fusion(fusion)
    return evaluate(fusion, inputs, sizes)


WIDE = H.astype(np.float32)
CASES = {
    "ops.add(h, h)": WIDE * 2,
    "ops.abs(h)": abs(H),
    "ops.cast(ops.cast(k * 5, DataType.Float4_e2m1fn), DataType.Int32)": np.int32([0, 4, 6])[K],
    "ops.full(size=[2], arg=7, dtype=DataType.Int)": np.full(2, 7),
    "ops.matmul(arg1=x, arg2=v)": X @ V,
    "ops.where(h > 0.1, h, 0.0)": np.where(WIDE > 0.1, H, 0),
    "ops.where(x > 0, 0.1, 0.2)": np.where(X > 0, 0.1, 0.2),
    "ops.mul(k, 0.1)": K * 0.1,
    "ops.mul(k, fd.define_scalar(0.5, DataType.Float))": K.astype(np.float32) / 2,
    "(k - 3) / 2": -((3 - K) // 2),
    "(k - 3) % 2": np.fmod(K - 3, 2),
    "ops.truediv(k, 2)": K.astype(np.float32) / 2,
    "ops.sqrt(k)": np.sqrt(K.astype(np.float32)),
    "ops.round(h)": np.round(H),
    "ops.ceil(k)": K,
    "ops.sign(h)": np.sign(H),
    "ops.sign(k - 1)": np.sign(K - 1),
    "ops.clamp(h, max=0.5)": np.minimum(H, 0.5),
    "ops.clamp(x, -0.5, None)": np.maximum(X, -0.5),
    "ops.threshold(x, threshold=0.5, value=7)": np.where(X <= 0.5, 7, X),
    "ops.addcmul(x, x, v, 3)": X + X * V * 3,
    "ops.sub_alpha(x, v, 2.0)": X - 2 * V,
    "ops.logical_right_shift(-k, 28)": ((-K).view(np.uint32) >> 28).astype(np.int32),
    "~(x > 0) | (2 ** k == 2)": (X <= 0) | (K == 1),
    "x * ops.truediv(n, 4) * 2 ** -1": X / 4,
    "ops.sum(h, 1)": WIDE.sum(1).astype(np.float16),
    "ops.sum(h, DataType.Float)": WIDE.sum(),
    "ops.sum(x > 0, axes=[0], keepdim=1, dtype=DataType.Null)": (X > 0).sum(0, keepdims=True),
    "ops.prod(k + 1, dim=-1, dtype=DataType.Int32)": (K + 1).prod(-1).astype(np.int32),
    "ops.max(k)": K.max(),
    "ops.min(x, [])": X,
    "ops.var(x, [0])": X.var(0, ddof=1),
    "ops.var_mean(x, [-1], 0, True)[0]": X.var(1, keepdims=True),
    "ops.var_mean(x, dims=[0, 1])[1]": X.mean(),
    "ops.welford(x, [1])[1]": X.var(1) * 4,
    "ops.cumsum(h, -1)": WIDE.cumsum(1).astype(np.float16),
    "ops.cummin(k, 0)": np.minimum.accumulate(K),
    "ops.argsort(k, 1, descending=True, stable=True)": np.argsort(-K, 1, kind="stable"),
    "ops.topk(h, n, sorted=True)[0]": -np.sort(-H)[:, :2],
    "ops.matmul(h, ops.permute(h, [1, 0]))": (WIDE @ WIDE.T).astype(np.float16),
    "ops.linear(x, x, ops.sum(x, 1))": X @ X.T + X.sum(1),
    "ops.broadcast_in_dim(v, [n, -1, 3], [1])": np.broadcast_to(V[:, None], (2, 4, 3)),
    "ops.broadcast_in_dim(v, output_shape=x.shape(), broadcast_dims=[1])": np.tile(V, (3, 1)),
    "ops.broadcast(v, [0, 1])": V[:, None],
    "ops.squeeze(ops.expand(ops.broadcast(v, [1, 0]), [5, -1]), [0], True)": V,
    "ops.squeeze(ops.broadcast(v, [1, 0]), [1, 4], [0])": V,
    "ops.reshape(x, [3, 4], [n, -1])": X.reshape(2, 6),
    "ops.reshape(x, [x.size(1), ops.at(ops.shape(x), -2)])": X.reshape(4, 3),
    "ops.reshape(x, [n, ops.where(n == -1, 1, x.size(0) * x.size(1) / n)])": X.reshape(2, 6),
    "ops.slice(x, [1, 0], [99, n])": X[1:, :2],
    "ops.slice(x, [2, 3], [1, 4])": X[2:1, 3:],
    "x - ops.slice(x, [0, 2], [x.size(0), 3])": X - X[:, 2:3],
    "ops.pad(x, [1, -2, 0, 1], 9)": np.pad(X[:, :-2], [(0, 1), (1, 0)], constant_values=9),
    "ops.cat((x, x), -1)": np.hstack([X, X]),
    "ops.cat([ops.set(ops.pad(v, [0, 4])), ops.pad(v, [4, 0])], 0, True)": np.tile(V, 2),
    "ops.index_select(x, at, -1)": X[:, AT],
    "ops.index_select(x, ops.broadcast(at, [False, True]), dim=0)": X[AT],
    "ops.select(x, n, 1)": X[:, 2],
    "ops.select(x, 1, 0) @ v": X[1] @ V,
    "ops.gather(x, k, 0)": np.take_along_axis(X, K, 0),
    "ops.take_along_axis(x, ops.broadcast(at, [1, 0]), 1)": X[:, AT],
    "ops.take_along_axis(ops.broadcast(v, [1, 0]), k, 1)": V[K],
    "ops.scatter(v, at, 1.5, 0)": np.array([1.5, 1.5, 1.5, V[3]], np.float32),
    "ops.embedding_fwd(k, x, None, None, 2.0)": X[K],
    "ops.iota(4, n, None, DataType.Float)": np.arange(2, 6, dtype=np.float32),
    "ops.full(fd.define_scalar(2), shape=[n, 1], dtype=DataType.Half)": np.full((2, 1), 2, "f2"),
    "ops.triu(h, -1)": np.triu(H, -1),
    "ops.segment_set(x)": X,
    "ops.mul(n, 1.5)": np.float64(3),
}


@pytest.mark.parametrize("expression", CASES)
def test_an_op_has_nvfusers_value_and_type(expression):
    (got,) = outputs(script(f"fd.add_output({expression})")).values()
    expected = np.asarray(CASES[expression])
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(portable(got), expected, 1e-3 if got.itemsize == 2 else 1e-5, 1e-6)


def test_a_computed_size_broadcasts_if_the_scripts_inputs_need_that():
    text = script(
        "column = ops.reshape(ops.sum(x, 1), [x.size(0), n - 1])",
        "fd.add_output(x * column + ops.pad(x, [0, -1 - n]))",
    )
    given = "torch.ones(3, 4), torch.ones(3, 4), torch.ones(4), torch.ones(3, 4), torch.ones(5), 2"
    got = outputs(f"{text}fd.execute([{given}])")["out0"]
    np.testing.assert_allclose(got, X * X.sum(1, keepdims=True) + X[:, :1], 1e-5)


def test_random_ops_share_a_last_input_unless_they_name_a_seed():
    text = script(
        "a = ops.uniform(2.0, 3.0, [1000], dtype=DataType.Double)",
        "late = fd.define_scalar()",
        "b = ops.normal(5.0, late, [1000])",
        "c = ops.uniform(0, 1, [4], rng_seed=n, rng_offset=3)",
        "d = ops.uniform(0, 1, [4], DataType.Float, n, 3)",
        *(f"fd.add_output({name})" for name in "abcd"),
    )
    assert read_source(text, "r.py").fusion.inputs[-2:] == ["late", "seed"]
    a, b, c, d = outputs(text, {**ARRAYS, "late": 0.1}).values()
    assert (a.dtype, round(a.min(), 1), round(a.max(), 1)) == (np.float64, 2, 3)
    assert (b.mean(), b.std()) == pytest.approx((5, 0.1), abs=0.02)
    assert c.tolist() == d.tolist()


def test_tensors_keep_their_variables_names_and_each_output_is_an_array():
    text = script(
        "x = ops.neg(x)",
        "y = x + 1",
        "y *= 2",
        "same = y",
        "inf = ops.broadcast_in_dim(v, [2, 4], [1])",
        *(f"fd.add_output({value})" for value in ("same", "y", "v", "x + v", "inf", "x")),
    )
    got = outputs(text)
    assert list(got) == ["y", "y_out", "v_out", "out3", "inf2", "x_1"]
    assert got["y_out"].tolist() == ((1 - X) * 2).tolist()


def test_a_tuple_of_values_is_assigned_at_once():
    text = script(
        "a, b = fd.define_scalar(), fd.define_scalar()",
        "a, b = b, a - b",
        "fd.add_output(ops.full([], a * b, DataType.Float))",
    )
    assert outputs(text, {**ARRAYS, "a": 7, "b": 2})["out0"] == 10


def layout(*lines, name="t"):
    text = "".join(f"{line}\n" for line in (*lines, "fd.add_output(fd.ops.neg(t))"))
    tensor = read_source(text, "r.py").fusion[name]
    return [str(stride) for stride in tensor.strides]


@pytest.mark.parametrize(
    ("definition", "strides"),
    [
        ("define_tensor([2, 3, 4, 5], True, stride_order=[3, 0, 2, 1])", [60, 1, 15, 3]),
        ("define_tensor([2, 3], [False, True], stride_order=[0, 1])", [1, "t.stride1"]),
        ("define_tensor([2, 3, 4], [True, None, True], stride_order=[1, 0, 2])", [0, 1, 3]),
        ("define_tensor([2, 1, 4], [False, True])", ["t.stride0", 0, 1]),
        ("define_tensor(ndims=2)", ["t.stride0", "t.stride1"]),
        ("define_tensor([2, 3])", ["t.stride0", "t.stride1"]),
        ("define_tensor([2, 3], [1, 2], static_sizes=True)", [1, 2]),
        ("define_tensor(sizes=[2, 1, 3], strides=[0, 7, 1])", [0, 0, 1]),
        ("from_pytorch(torch.rand(4, 6)[:, :3])", ["t.stride0", 1]),
        ("from_pytorch(torch.rand(6).view(2, -1).T, static_sizes=True)", [1, 3]),
        ("from_pytorch(torch.ones(3).unsqueeze(1).expand(3, 5))", [1, 0]),
        (
            "from_pytorch(torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last), True)",
            [60, 1, 15, 3],
        ),
    ],
)
def test_an_inputs_layout(definition, strides):
    assert layout(f"t = fd.{definition}") == list(map(str, strides))


def test_an_outputs_layout_and_an_output_in_place():
    text = script(
        "a = ops.stride_order(k, [0, 1])",
        "b, c, d = k + 1, k + 2, x + h",
        "fd.add_output(a)",
        "fd.add_output(b, [0, 1])",
        "fd.add_output(c, stride_order=[1, 0])",
        "fd.add_output(d, h)",
    )
    fusion = read_source(text, "r.py").fusion
    assert [fusion[name].strides for name in "abc"] == [(1, 3), (1, 3), (4, 1)]
    assert fusion.inplace == {"d_out": "h"}
    assert outputs(text)["d_out"].tolist() == (X + H).astype(np.float16).tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = ops.sdpfa_fwd(x, x, x)", "sdpfa_fwd is attention"),
        ("y = ops.scaled_mm(x, x)", "scaled_mm is a grouped or scaled"),
        ("y = ops.summ(x)", "unknown op summ; did you mean sum"),
        ("y = ops.cast(x, DataType.ComplexFloat)", "ComplexFloat is complex"),
        ("y = ops.cast(x, DataType.Float4)", "unknown type Float4"),
        ("y = ops.embedding_fwd(k, x, max_norm=1.0)", "with max_norm"),
        ("x.set_device_mesh(mesh)", "set_device_mesh: fusec does not offer several devices"),
        ("fd.sched.split(x, 0, 4)", "sched: fusec does not offer a schedule"),
        ("x.split(0, 4)", "split is no op"),
        ("for i in range(2): x = x + 1", "a `for` loop is Python that needs running"),
        ("y = helper(fd, x)", "`helper` is Python that needs running"),
        ("y = ops.cat([x for _ in range(2)])", "a comprehension is Python that needs running"),
        ("y = x * __import__('os').getpid()", "needs running"),
        ("y = ops.add(x, z)", "z is not defined"),
        ("y = ops.add(x, [1])", "found a list"),
        ("y = ops.sum(x, dims=[2])", "x has no axis 2"),
        ("y = ops.sum(x, keep=True)", "takes no keep"),
        ("y = ops.permute(x)", "needs its dims"),
        ("y = ops.slice(x, [0, 0], [2, 2], [1, 2])", "strides of a slice must be 1"),
        ("y = ops.slice(x, [0, 0], [2, -1])", "must not be negative"),
        ("y = ops.broadcast_in_dim(x, [4, 3], [1, 0])", "rising axes"),
        ("y = x * 9 ** 9 ** 9", "too large"),
        ("y = x * (1 / 0)", "division by zero"),
        ("y, z = ops.neg(x)", "2 variables cannot take"),
        ("y = fd.ops.neg(x", "this is not Python"),
        ("...", "leaves lines out"),
    ],
)
def test_what_is_outside_the_subset_is_refused_by_name_at_its_line(line, message):
    with pytest.raises(Refusal) as caught:
        read_source(script(line, "fd.add_output(x)"), "report.txt")
    assert message in caught.value.message
    assert caught.value.location[:2] == ("report.txt", 9)


def test_a_scaled_operand_is_promoted_before_it_is_scaled():
    lines = "u = ops.cast(k, DataType.Byte)", "y = ops.sub_alpha(x, u, 200)", "fd.add_output(y)"
    got = outputs(script(*lines, "z = ops.addcmul(x, u, u, 100)", "fd.add_output(z)"))
    np.testing.assert_allclose([got["y"], got["z"]], [X - K * 200, X + K * K * 100], rtol=1e-6)


def test_a_list_is_extended_in_place():
    lines = "dims = [0]", "same = dims", "same += [1]", "y = ops.sum(k, dims)", "fd.add_output(y)"
    assert outputs(script(*lines))["y"].tolist() == K.sum()
