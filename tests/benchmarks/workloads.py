"""Memory-bound workloads: bf16 storage and fp32 math unless an input says otherwise.

Each is written once as plain math over `Ops`; TORCH and jax_ops() are its two spellings and
REFERENCE its float64 one. `native` is what a PyTorch user would write, fused ops included.
fusec's spelling is the file of the same name in samples/models.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F

Array = Any
Outputs = tuple[Array, ...]
Shape = tuple[int, ...]
EPS, GROUPS, EMBED_SCALE = 1e-5, 32, 8.0
GELU_A, GELU_B = math.sqrt(2 / math.pi), 0.044715
aten = torch.ops.aten


@dataclass(frozen=True)
class Ops:
    """What the libraries spell differently; operators, slices, sum, mean and reshape they share."""

    up: Callable[..., Array]  # storage type -> math type
    down: Callable[..., Array]  # math type -> storage type
    exp: Callable[..., Array]
    log: Callable[..., Array]
    tanh: Callable[..., Array]
    sigmoid: Callable[..., Array]
    rsqrt: Callable[..., Array]
    row_max: Callable[..., Array]
    row_cat: Callable[..., Array]
    row_pick: Callable[..., Array]
    permute: Callable[..., Array]  # materialised row-major


TORCH = Ops(
    up=lambda x: x.float(), down=lambda x: x.bfloat16(),
    exp=torch.exp, log=torch.log, tanh=torch.tanh, sigmoid=torch.sigmoid, rsqrt=torch.rsqrt,
    row_max=lambda x: x.amax(-1, keepdim=True),
    row_cat=lambda a, b: torch.cat((a, b), -1),
    row_pick=lambda x, i: x.gather(-1, i.long()[:, None]),
    permute=lambda x, axes: x.permute(axes).contiguous(),
)  # fmt: skip
REFERENCE = replace(TORCH, up=lambda x: x.double(), down=lambda x: x)


def jax_ops() -> Ops:
    import jax
    import jax.numpy as jnp

    return Ops(
        up=lambda x: x.astype(jnp.float32), down=lambda x: x.astype(jnp.bfloat16),
        exp=jnp.exp, log=jnp.log, tanh=jnp.tanh, sigmoid=jax.nn.sigmoid, rsqrt=jax.lax.rsqrt,
        row_max=lambda x: x.max(-1, keepdims=True),
        row_cat=lambda a, b: jnp.concatenate((a, b), -1),
        row_pick=lambda x, i: jnp.take_along_axis(x, i[:, None], -1),
        permute=jnp.transpose,
    )  # fmt: skip


# Inputs, on torch's default device.
def bf16(*shape: int) -> Array:
    return torch.randn(shape, dtype=torch.bfloat16)


def stat(rows: int) -> Array:
    """A saved per-row statistic (mean or rstd), fp32."""
    return torch.rand(rows, 1) + 0.5


def distinct_ids(below: int, *shape: int) -> Array:
    return torch.randperm(below, dtype=torch.int32)[: math.prod(shape)].reshape(shape)


# The math.
def bias_gelu(o: Ops, x: Array, b: Array) -> Outputs:
    h = o.up(x) + o.up(b)
    return (o.down(0.5 * h * (1 + o.tanh(GELU_A * (h + GELU_B * h * h * h)))),)


def swiglu(o: Ops, x: Array) -> Outputs:
    half = x.shape[-1] // 2
    gate, value = o.up(x[:, :half]), o.up(x[:, half:])
    return (o.down(gate * o.sigmoid(gate) * value),)


def rope(o: Ops, x: Array, cos: Array, sin: Array) -> Outputs:
    x, half = o.up(x), x.shape[-1] // 2
    return (o.down(x * o.up(cos) + o.row_cat(-x[..., half:], x[..., :half]) * o.up(sin)),)


def transpose_add(o: Ops, a: Array, b: Array) -> Outputs:
    return (o.up(a) + o.up(b).T,)


def nchw_to_nhwc(o: Ops, x: Array, scale: Array) -> Outputs:
    return (o.permute(o.down(o.up(x) * o.up(scale)[:, None, None]), (0, 2, 3, 1)),)


def row_sum(o: Ops, x: Array) -> Outputs:
    return (o.down(o.up(x).sum(1)),)


def column_sum(o: Ops, x: Array) -> Outputs:
    return (o.down(o.up(x).sum(0)),)


def sum_squares(o: Ops, x: Array) -> Outputs:
    x = o.up(x)
    return ((x * x).sum(),)


def softmax(o: Ops, x: Array) -> Outputs:
    x = o.up(x)
    e = o.exp(x - o.row_max(x))
    return (o.down(e / e.sum(-1, keepdims=True)),)


def add_rmsnorm(o: Ops, x: Array, residual: Array, w: Array) -> Outputs:
    h = o.up(x) + o.up(residual)
    return o.down(h * o.rsqrt((h * h).mean(-1, keepdims=True) + EPS) * o.up(w)), o.down(h)


def normalize(o: Ops, x: Array) -> Outputs:
    mean = x.mean(-1, keepdims=True)
    d = x - mean
    rstd = o.rsqrt((d * d).mean(-1, keepdims=True) + EPS)
    return d * rstd, mean, rstd


def layernorm(o: Ops, x: Array, w: Array, b: Array) -> Outputs:
    xhat, mean, rstd = normalize(o, o.up(x))
    return o.down(xhat * o.up(w) + o.up(b)), mean, rstd


def layernorm_bwd(o: Ops, dy: Array, x: Array, mean: Array, rstd: Array, w: Array) -> Outputs:
    dy, xhat = o.up(dy), (o.up(x) - mean) * rstd
    g = dy * o.up(w)
    dx = rstd * (g - g.mean(-1, keepdims=True) - xhat * (g * xhat).mean(-1, keepdims=True))
    return o.down(dx), o.down((dy * xhat).sum(0)), o.down(dy.sum(0))


def rmsnorm_bwd(o: Ops, dy: Array, x: Array, rstd: Array, w: Array) -> Outputs:
    dy, xhat = o.up(dy), o.up(x) * rstd
    g = dy * o.up(w)
    dx = rstd * (g - xhat * (g * xhat).mean(-1, keepdims=True))
    return o.down(dx), o.down((dy * xhat).sum(0))


def gelu_bwd_dbias(o: Ops, dy: Array, x: Array) -> Outputs:
    h = o.up(x)
    t = o.tanh(GELU_A * (h + GELU_B * h * h * h))
    dx = o.up(dy) * 0.5 * (1 + t + h * (1 - t * t) * GELU_A * (1 + 3 * GELU_B * h * h))
    return o.down(dx), o.down(dx.sum(0))


def cross_entropy(o: Ops, logits: Array, target: Array) -> Outputs:
    x = o.up(logits)
    top = o.row_max(x)
    lse = o.log(o.exp(x - top).sum(-1, keepdims=True)) + top
    return ((lse - o.up(o.row_pick(logits, target)))[:, 0],)


def groupnorm_silu(o: Ops, x: Array, w: Array, b: Array) -> Outputs:
    xhat = normalize(o, o.up(x).reshape(x.shape[0], GROUPS, -1))[0].reshape(x.shape)
    h = xhat * o.up(w)[:, None, None] + o.up(b)[:, None, None]
    return (o.down(h * o.sigmoid(h)),)


def embedding(o: Ops, table: Array, ids: Array, position: Array) -> Outputs:
    return (o.down(o.up(table[ids]) * EMBED_SCALE + o.up(position)),)


# The native spellings that need more than a line.
def native_rope(x: Array, cos: Array, sin: Array) -> Outputs:
    a, b = x.chunk(2, -1)
    return (torch.addcmul(x * cos, torch.cat((-b, a), -1), sin),)


def native_add_rmsnorm(x: Array, residual: Array, w: Array) -> Outputs:
    h = x + residual
    return F.rms_norm(h, w.shape, w, EPS), h


def native_gelu_bwd_dbias(dy: Array, x: Array) -> Outputs:
    dx = aten.gelu_backward(dy, x, approximate="tanh")
    return dx, dx.sum(0)


@dataclass(frozen=True)
class Workload:
    math: Callable[..., Outputs]
    typical: Shape
    awkward: Shape
    inputs: Callable[..., Outputs]  # (*shape) -> fresh random tensors
    native: Callable[..., Outputs]
    untouched: Callable[..., tuple[int, int]] = lambda *shape: (0, 0)  # bytes not read, not written
    batch_input: int = 0  # the input whose first size is the batch size
    is_random: bool = False  # the last output is a random mask, which `math` can be given

    @property
    def name(self) -> str:
        return self.math.__name__

    def min_bytes(self, shape: Shape) -> tuple[int, int]:
        """(read, written): each needed input byte once, each output byte once."""
        with torch.device("meta"):
            args = self.inputs(*shape)
            outs = self.math(TORCH, *args)
        read, written = (sum(getattr(t, "nbytes", 0) for t in side) for side in (args, outs))
        unread, unwritten = self.untouched(*shape)
        return read - unread, written - unwritten


# fmt: off
WORKLOADS = {w.name: w for w in (
    Workload(bias_gelu, (8192, 14336), (20011, 4099), lambda m, n: (bf16(m, n), bf16(n)),
             lambda x, b: (F.gelu(x + b, approximate="tanh"),)),
    Workload(swiglu, (8192, 14336), (12289, 5461), lambda m, n: (bf16(m, 2 * n),),
             lambda x: (F.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],)),
    Workload(rope, (4, 4096, 32, 128), (7, 2047, 71, 74),
             lambda b, s, h, d: (bf16(b, s, h, d), bf16(s, 1, d), bf16(s, 1, d)), native_rope),
    Workload(transpose_add, (8192, 4096), (8191, 4099),
             lambda m, n: (torch.randn(m, n), torch.randn(n, m)), lambda a, b: (a + b.T,)),
    Workload(nchw_to_nhwc, (128, 256, 56, 56), (512, 3, 223, 223),
             lambda n, c, h, w: (bf16(n, c, h, w), bf16(c)),
             lambda x, s: (x.permute(0, 2, 3, 1).contiguous().mul_(s),)),
    Workload(row_sum, (32768, 4096), (4194301, 27), lambda m, n: (bf16(m, n),),
             lambda x: (x.sum(1),)),
    Workload(column_sum, (32768, 4096), (1000003, 127), lambda m, n: (bf16(m, n),),
             lambda x: (x.sum(0),)),
    Workload(sum_squares, (32768, 4096), (10007, 10009), lambda m, n: (bf16(m, n),),
             lambda x: (torch.linalg.vector_norm(x, dtype=torch.float32).square(),)),
    Workload(softmax, (32768, 4096), (1024, 131072), lambda m, n: (bf16(m, n),),
             lambda x: (x.softmax(-1),)),
    Workload(add_rmsnorm, (16384, 4096), (12289, 5121),
             lambda m, n: (bf16(m, n), bf16(m, n), bf16(n)), native_add_rmsnorm),
    Workload(layernorm, (16384, 4096), (65537, 1001), lambda m, n: (bf16(m, n), bf16(n), bf16(n)),
             lambda x, w, b: torch.native_layer_norm(x, w.shape, w, b, EPS)),
    Workload(layernorm_bwd, (16384, 4096), (65537, 1001),
             lambda m, n: (bf16(m, n), bf16(m, n), stat(m), stat(m), bf16(n)),
             lambda dy, x, mean, rstd, w: aten.native_layer_norm_backward(
                 dy, x, w.shape, mean, rstd, w, w, [True, True, True])),
    Workload(rmsnorm_bwd, (16384, 4096), (524309, 128),
             lambda m, n: (bf16(m, n), bf16(m, n), stat(m), bf16(n)),
             lambda dy, x, rstd, w: aten._fused_rms_norm_backward(
                 dy, x, w.shape, rstd, w, [True, True])),
    Workload(gelu_bwd_dbias, (8192, 14336), (20011, 4099), lambda m, n: (bf16(m, n), bf16(m, n)),
             native_gelu_bwd_dbias),
    Workload(cross_entropy, (4096, 128256), (4096, 50257),
             lambda m, v: (bf16(m, v), distinct_ids(v, m)),
             lambda x, t: (F.cross_entropy(x, t.long(), reduction="none"),)),
    Workload(groupnorm_silu, (64, 320, 64, 64), (2, 128, 511, 511),
             lambda n, c, h, w: (bf16(n, c, h, w), bf16(c), bf16(c)),
             lambda x, w, b: (F.silu(F.group_norm(x, GROUPS, w, b, EPS)),)),
    # The ids are distinct, so every gathered row has to come from memory.
    Workload(embedding, (128256, 8, 4096, 4096), (50257, 47, 1023, 1601),
             lambda v, b, s, d: (bf16(v, d), distinct_ids(v, b, s), bf16(s, d)),
             lambda table, ids, p: (torch.add(p, F.embedding(ids, table), alpha=EMBED_SCALE),),
             untouched=lambda v, b, s, d: (2 * (v - b * s) * d, 0), batch_input=1),
)}
# fmt: on
