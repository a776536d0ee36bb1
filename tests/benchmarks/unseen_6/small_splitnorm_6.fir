# sizes: T=20 HQ=8 HK=2 D=256
# tiny: T=3 HQ=4 HK=2 D=32
# Gemma 3n decode: split the QKV projection into heads and RMS norm all three; the values' norm has no weight.
Inputs:
  qkv: bfloat16[T, (HQ + 2 * HK) * D]
  q_weight: bfloat16[D]
  k_weight: bfloat16[D]
Outputs:
  q: bfloat16
  k: bfloat16
  v: bfloat16

%kernel_math {
  q = rms_norm(reshape(qkv[:, :HQ * D], [T, HQ, D]), q_weight, 1e-6);
  k = rms_norm(reshape(qkv[:, HQ * D:(HQ + HK) * D], [T, HK, D]), k_weight, 1e-6);
  value = reshape(qkv[:, (HQ + HK) * D:], [T, HK, D]);
  v = value * rsqrt(mean(value * value, axis=2, keepdims=true) + 1e-6);
}
