"""Larger fusions of the kind that people ship, in PyTorch. Some write over their inputs."""

from functools import partial

import torch

from tests.benchmarks.workloads import EPS, TORCH, Workload, bf16, distinct_ids, normalize


def rmsnorm_fp8(o, x, r, w):
    h = o.up(x) + o.up(r)
    y = h * o.rsqrt((h * h).mean(-1, keepdims=True) + EPS) * o.up(w)
    scale = o.row_max(y.abs()).clamp(min=1e-10) / 448
    q = y / scale
    return q.to(torch.float8_e4m3fn) if o is TORCH else q, scale, o.down(h)


def rope_kv_cache(o, q, k, v, angles, position, slot, k_cache, v_cache):
    c, s = o.up(angles[position])[:, None].chunk(2, -1)

    def rotated(x):
        a, b = o.up(x).chunk(2, -1)
        return o.row_cat(a * c - b * s, b * c + a * s)

    k_cache[slot] = rotated(k).to(k_cache.dtype)  # no slot is padding here
    v_cache[slot] = v
    return o.down(rotated(q)), k_cache, v_cache


def rope_inputs(tokens, heads, groups, width, slots):
    q, k, v = (bf16(tokens, n, width) for n in (heads, groups, groups))
    places = distinct_ids(tokens, tokens).long(), distinct_ids(slots, tokens).long()
    caches = bf16(slots, groups, width), bf16(slots, groups, width)
    return q, k, v, torch.randn(tokens, width), *places, *caches


def untouched_cache(tokens, heads, groups, width, slots):
    return 4 * slots * groups * width, 4 * (slots - tokens) * groups * width


def cross_entropy_fwd_bwd(o, logits, target, scale):
    x, wanted = o.up(logits), target[:, None]
    top = o.row_max(x)
    lse = o.log(o.exp(x - top).sum(-1, keepdims=True)) + top
    loss = torch.where(wanted >= 0, lse - o.up(o.row_pick(logits, target.clamp(min=0))), 0)
    is_wanted = torch.arange(x.shape[1], device=x.device) == wanted
    dx = (o.exp(x - lse) - o.up(is_wanted)) * torch.where(wanted >= 0, scale, 0)
    return loss[:, 0], o.down(dx)


def dropout_layernorm(o, x, r, w, b, p, seed, offset, keep=None):
    if keep is None:
        keep = torch.rand(x.shape, device=x.device) >= p
    elif abs(float(keep.float().mean()) - (1 - p)) > 1e-3:
        raise ValueError(f"the mask does not keep {1 - p} of the elements")
    h = torch.where(keep, o.up(x) / (1 - p), 0) + o.up(r)
    n, mean, rstd = normalize(o, h)
    return o.down(n * o.up(w) + o.up(b)), o.down(h), mean, rstd, keep


def adamw(o, w, g, m, v, rate, decay, correction1, correction2):
    g = o.up(g)
    m_next, v_next = 0.9 * o.up(m) + 0.1 * g, 0.999 * o.up(v) + 0.001 * g * g
    update = (m_next / correction1) / ((v_next / correction2).sqrt() + 1e-8)
    return w.copy_(o.up(w) - rate * (update + decay * w)), m.copy_(m_next), v.copy_(v_next)


def adamw_inputs(n):
    """The rate is large, so that a wrong update would show in the weights."""
    return torch.randn(n), bf16(n), torch.randn(n), torch.rand(n) + 0.1, 0.5, 0.1, 0.65, 0.7


def _workload(math, typical, awkward, inputs, **options):
    return Workload(math, typical, awkward, inputs, partial(math, TORCH), **options)


# fmt: off
SHIPPING = {w.name: w for w in (
    _workload(rmsnorm_fp8, (16384, 4096), (12289, 7168),
              lambda m, n: (bf16(m, n), bf16(m, n), bf16(n))),
    _workload(rope_kv_cache, (16384, 32, 8, 128, 65536), (20011, 28, 4, 128, 50000), rope_inputs,
              untouched=untouched_cache),
    _workload(cross_entropy_fwd_bwd, (1024, 128256), (2047, 50257),
              lambda m, v: (bf16(m, v), distinct_ids(v, m).long(), 1 / m)),
    _workload(dropout_layernorm, (16384, 4096), (65537, 768),
              lambda m, n: (bf16(m, n), bf16(m, n), bf16(n), bf16(n), 0.1, 1234, 0),
              is_random=True),
    _workload(adamw, (1 << 25,), (30000001,), adamw_inputs),
)}
# fmt: on
