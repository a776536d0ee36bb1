# sizes: T=12288 H=64 D=128
# tiny: T=9 H=4 D=32
# Chunked prefill: merge the prefix's and the suffix's attention outputs by their log-sum-exps, then FP8 per token for the output projection.
Inputs:
  prefix: bfloat16[T, H, D]
  suffix: bfloat16[T, H, D]
  lse_prefix: float[H, T]
  lse_suffix: float[H, T]
Outputs:
  q: float8_e4m3
  scale: float

%kernel_math {
  share = permute(sigmoid(lse_prefix - lse_suffix), [1, 0])[:, :, None];
  o = reshape(share * prefix + (1.0 - share) * suffix, [T, H * D]);
  scale = maximum(max(abs(o), axis=1, keepdims=true), 1e-10) / 448.0;
  q = clamp(o / scale, -448.0, 448.0);
}
