# sizes: B=96 S=256 H=32 K=128 V=128
# tiny: B=3 S=7 H=2 K=16 V=16
# data: slot = torch.randperm(S)[:B]
# data: g = -torch.rand(shape)
# touched: pool = B / S
# touched: pool1 = B / S
# Gated DeltaNet decode: each request's state in a pool of slots is decayed, corrected by the delta rule, and read by the query.
Inputs:
  pool: float[S, H, K, V]
  slot: int64[B]
  q: bfloat16[B, H, K]
  k: bfloat16[B, H, K]
  v: bfloat16[B, H, V]
  g: float[B, H]
  beta: bfloat16[B, H]
Outputs:
  o: bfloat16
  pool1: float inplace(pool)

%kernel_math {
  qn = q * rsqrt(sum(q * q, axis=2, keepdims=true) + 1e-6) * 0.08838835;
  kn = k * rsqrt(sum(k * k, axis=2, keepdims=true) + 1e-6);
  decayed = index_select(pool, slot, axis=0) * exp(g)[:, :, None, None];
  delta = (v - sum(decayed * kn[..., None], axis=2)) * sigmoid(beta)[..., None];
  state = decayed + kn[..., None] * delta[:, :, None, :];
  o = sum(state * qn[..., None], axis=2);
  pool1 = scatter(pool, expand(slot[:, None, None, None], [B, H, K, V]), state, axis=0);
}
