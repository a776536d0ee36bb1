"""samples/serving on the simulator, against NumPy that shares nothing with the reference."""

from pathlib import Path

import numpy as np
import pytest

from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.simulator.simulate import simulate

FOLDER = Path(__file__).parents[2] / "samples" / "serving"
CASES = {}


def case(sizes, **given):
    """The function gets the sample's inputs, random unless `given`, and returns its outputs."""
    return lambda function: CASES.setdefault(function.__name__, (function, sizes, given))


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


def integers(low, high, *shape):
    return np.random.default_rng(0).integers(low, high, shape)


@case({"T": 5, "E": 24})
def moe_softmax_topk(logits):
    experts = np.argsort(-logits)[:, :8]
    return softmax(np.take_along_axis(logits, experts, 1)), experts


@case({"V": 50}, k=[5, 20, 50], p=[0.99, 0.5, 0.8])
def top_k_top_p_filter(logits, k, p):
    filtered = np.full_like(logits, -np.inf)
    for row, values in enumerate(logits):
        best = np.argsort(-values)[: k[row]]
        kept = best[: np.searchsorted(softmax(values[best]).cumsum(), p[row]) + 1]
        filtered[row, kept] = values[kept]
    return (filtered,)


@case({"D": 8}, experts=integers(0, 6, 7, 2), E=6)
def moe_permute(x, experts, count):
    order = np.argsort(experts.ravel(), kind="stable")
    starts = [(experts < expert).sum() for expert in range(count + 1)]
    return np.repeat(x, 2, 0)[order], np.argsort(order), starts


@case({"R": 2}, packed=integers(-(2**31), 2**31, 4, 8), packed_zeros=[[-99999999], [123456789]])
def gptq_int4_dequantize(packed, packed_zeros, scales):
    w = np.empty((32, 8))
    for k, n in np.ndindex(w.shape):
        q = int(packed[k // 8, n]) >> k % 8 * 4 & 15
        zero = int(packed_zeros[k // 16, 0]) >> n * 4 & 15
        w[k, n] = (q - zero - 1) * scales[k // 16, n]
    return (w,)


@case({"P": 3, "H": 2, "D": 8}, slots=[40, 3, 16])
def paged_kv_write(pool, k, v, slots):
    pool.reshape(2, 48, 2, 8)[:, slots] = k, v
    return pool, [2, 0, 1]


@case({"B": 2, "T": 7, "D": 5})
def linear_recurrence(a, b, h):
    states = [h := a[:, t] * h + b[:, t] for t in range(7)]
    return np.stack(states, 1), h


@case({"B": 3, "N": 40})
def cox_loss_and_running_best(risk, event):
    loss = ((np.log(np.exp(risk).cumsum(1)) - risk) * event).mean(1)
    at = np.stack([risk[:, : n + 1].argmax(1) for n in range(40)], 1)
    return loss, np.take_along_axis(risk, at, 1), at


@case({"T": 3})
def sinkhorn_small_matrices(logits):
    m = softmax(logits)
    for axis in [1, 2] * 20:
        m /= m.sum(axis, keepdims=True) + 1e-6
    return (m,)


@case({"T": 9, "D": 8}, lengths=[9, 1, 4])
def ragged_attention_pool(x, scores, lengths):
    return ([softmax(scores[b, :n]) @ x[b, :n] for b, n in enumerate(lengths)],)


@case({"A": 3, "D": 4, "C": 1}, lr=0.03, step=7, max_norm=1.0)
def clipped_adamw(lr, step, max_norm, *tensors):
    norm = np.linalg.norm(np.concatenate([g.ravel() for g in tensors[4:8]]))
    outputs = [norm]
    for p, g, m, v in (tensors[n::4] for n in range(4)):
        g = g * min(1, max_norm / (norm + 1e-6))
        m, v = 0.9 * m + 0.1 * g, 0.95 * v + 0.05 * g**2
        move = m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.95**step)) + 1e-8)
        outputs += [p - lr * (0.1 * p + move), m, v]
    return outputs


@case({"P": 5, "D": 8}, slots=[4, 0, 2])
def causal_conv1d_update(x, states, slots, w, bias):
    y = silu(np.einsum("bdk,dk->bd", states[slots], w[:, :3]) + x * w[:, 3] + bias)
    states[slots] = np.dstack([states[slots, :, 1:], x])
    return y, states


@case({"M": 2, "D": 16, "F": 6})
def decode_rmsnorm_swiglu(x, gain, w):
    h = x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-6) * gain
    return (silu(h @ w[:6].T) * (h @ w[6:].T),)


@case({"M": 2, "G": 3})
def mxfp4_quantize(x):
    blocks, grid = x.reshape(2, 3, 32), np.array([0, 1, 2, 4, 0.5, 1.5, 3, 6])  # even codes first
    scales = 2 ** (np.floor(np.log2(np.abs(blocks).max(2, keepdims=True))) - 2)
    nearest = grid[np.abs(np.abs(blocks / scales)[..., None] - grid).argmin(3)]
    return np.copysign(nearest, blocks).reshape(2, 96), scales[..., 0]


@case({"M": 1, "G": 2}, q=integers(0, 16, 5, 256))
def int4_gemv(x, q, scales):
    return (x @ ((q.astype(int) - 8) * np.repeat(scales, 128, 1)).T,)


@case({"M": 3, "K": 16, "N": 6, "R": 2})
def lora_linear(x, w, a, b, scaling):
    return (x @ (w + b @ a * scaling).T,)


@case({"M": 3, "D": 16, "E": 12})
def router_topk(x, w):
    return moe_softmax_topk[0](x @ w.T)


@case({"B": 2, "T": 3, "D": 8})
def linear_gelu_residual(x, w, bias, residual):
    h = x @ w.T + bias
    return (residual + h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))),)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.fir")), ids=lambda path: path.stem)
def test_a_sample_computes_what_it_says(path):
    function, sizes, given = CASES[path.stem]
    source = read_source(path.read_text(), path.name)
    arrays, sizes = prepare_inputs(source.fusion, {n: np.array(x) for n, x in given.items()}, sizes)
    wide = [x.astype(float) if x.dtype.kind not in "iub" else x.copy() for x in arrays.values()]
    got = simulate(compile_source(source, Options(bind=sizes)).program, arrays, sizes)
    for name, expected in zip(source.fusion.outputs, function(*wide), strict=True):
        tolerance = 1e-4 if source.fusion[name].dtype.size > 2 else 1e-2
        assert got[name].shape == np.shape(expected)
        np.testing.assert_allclose(got[name].astype(float), expected, tolerance, 1e-5, err_msg=name)
