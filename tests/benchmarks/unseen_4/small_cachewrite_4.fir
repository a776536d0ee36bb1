# sizes: B=32 HQ=64 HK=8 L=128
# tiny: B=3 HQ=4 HK=2 L=8
# data: pos = torch.randint(0, 100, shape)
# data: inv_freq = 150000.0 ** (-torch.arange(32) / 32)
# touched: k_ring = 0
# touched: v_ring = 0
# touched: k_ring1 = 1 / L
# touched: v_ring1 = 1 / L
# A sliding-window layer in decode: rotate the new query and key, and write key and value into each request's head-major ring buffer.
Inputs:
  q: bfloat16[B, HQ, 64]
  k: bfloat16[B, HK, 64]
  v: bfloat16[B, HK, 64]
  pos: int64[B]
  inv_freq: float[32]
  k_ring: bfloat16[B, HK, L, 64]
  v_ring: bfloat16[B, HK, L, 64]
Outputs:
  q1: bfloat16
  k_ring1: bfloat16 inplace(k_ring)
  v_ring1: bfloat16 inplace(v_ring)

%kernel_math {
  angle = cast(pos, float)[:, None, None] * inv_freq;
  c = cos(angle);
  s = sin(angle);
  q1 = cat([q[..., :32] * c - q[..., 32:] * s, q[..., 32:] * c + q[..., :32] * s], axis=2);
  k1 = cat([k[..., :32] * c - k[..., 32:] * s, k[..., 32:] * c + k[..., :32] * s], axis=2);
  at = expand((pos % L)[:, None, None, None], [B, HK, 1, 64]);
  k_ring1 = scatter(k_ring, at, cast(k1[:, :, None, :], bfloat16), axis=2);
  v_ring1 = scatter(v_ring, at, v[:, :, None, :], axis=2);
}
