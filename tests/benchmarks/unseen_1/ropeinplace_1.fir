# sizes: T=16384 HQ=32 HK=4 P=40960
# tiny: T=7 HQ=4 HK=2 P=20
# data: positions = torch.arange(T) % 3000 % P
# touched: cos_sin = 3000 / P
# touched: qkv = (HQ + HK) / (HQ + 2 * HK)
# touched: qkv1 = (HQ + HK) / (HQ + 2 * HK)
# Qwen3 prefill: per-head RMS norm and rotate-half RoPE on the Q and K heads of a packed QKV buffer, in place.
Inputs:
  qkv: bfloat16[T, HQ + 2 * HK, 128]
  q_weight: bfloat16[128]
  k_weight: bfloat16[128]
  cos_sin: float[P, 128]
  positions: int64[T]
Outputs:
  qkv1: bfloat16 inplace(qkv)

%kernel_math {
  row = index_select(cos_sin, positions, axis=0)[:, None];
  c = cat([row[..., :64], row[..., :64]], axis=2);
  s = cat([row[..., 64:], row[..., 64:]], axis=2);
  q = qkv[:, :HQ];
  k = qkv[:, HQ:HQ + HK];
  qn = q * rsqrt(mean(q * q, axis=2, keepdims=true) + 1e-6) * q_weight;
  kn = k * rsqrt(mean(k * k, axis=2, keepdims=true) + 1e-6) * k_weight;
  qr = qn * c + cat([-qn[..., 64:], qn[..., :64]], axis=2) * s;
  kr = kn * c + cat([-kn[..., 64:], kn[..., :64]], axis=2) * s;
  qkv1 = cat([qr, kr, qkv[:, HQ + HK:]], axis=1);
}
