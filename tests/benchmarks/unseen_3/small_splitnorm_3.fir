# sizes: T=16 HQ=16 HK=2 D=256
# tiny: T=3 HQ=4 HK=2 D=32
# Qwen3-Next decode: split the projection into queries with their output gates, keys and values; zero-centred RMS norm of each Q and K head.
Inputs:
  x: bfloat16[T, 2 * HQ * D + 2 * HK * D]
  wq: bfloat16[D]
  wk: bfloat16[D]
Outputs:
  q: bfloat16
  gate: bfloat16
  k: bfloat16
  v: bfloat16

%kernel_math {
  qg = reshape(x[:, :2 * HQ * D], [T, HQ, 2 * D]);
  kv = reshape(x[:, 2 * HQ * D:], [T, 2 * HK, D]);
  a = qg[..., :D];
  b = kv[:, :HK];
  q = a * rsqrt(mean(a * a, axis=2, keepdims=true) + 1e-6) * (1.0 + wq);
  k = b * rsqrt(mean(b * b, axis=2, keepdims=true) + 1e-6) * (1.0 + wk);
  gate = sigmoid(qg[..., D:]);
  v = kv[:, HK:];
}
