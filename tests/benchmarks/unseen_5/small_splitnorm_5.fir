# sizes: T=20 HQ=64 HK=8
# tiny: T=3 HQ=4 HK=2
# Chameleon-34B decode: split the packed QKV heads, and layer norm each query and key head with a weight and bias of its own.
Inputs:
  qkv: bfloat16[T, HQ + 2 * HK, 128]
  wq: bfloat16[HQ, 128]
  bq: bfloat16[HQ, 128]
  wk: bfloat16[HK, 128]
  bk: bfloat16[HK, 128]
Outputs:
  q: bfloat16
  k: bfloat16
  v: bfloat16

%kernel_math {
  q0 = qkv[:, :HQ];
  k0 = qkv[:, HQ:HQ + HK];
  v = qkv[:, HQ + HK:];
  q = (q0 - mean(q0, axis=2, keepdims=true)) * rsqrt(var(q0, axis=2, keepdims=true) + 1e-5) * wq + bq;
  k = (k0 - mean(k0, axis=2, keepdims=true)) * rsqrt(var(k0, axis=2, keepdims=true) + 1e-5) * wk + bk;
}
