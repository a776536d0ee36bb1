# sizes: M=24 N=7168
# tiny: M=3 N=256
# DeepSeek-V3 decode: add the routed and shared experts to the residual in place, RMS norm, then FP8 in groups of 128.
Inputs:
  routed: bfloat16[M, N]
  shared: bfloat16[M, N]
  r: bfloat16[M, N]
  w: bfloat16[N]
Outputs:
  h: bfloat16 inplace(r)
  q: float8_e4m3
  scale: float

%kernel_math {
  h = r + 2.5 * routed + shared;
  n = h * rsqrt(mean(h * h, axis=1, keepdims=true) + 1e-6) * w;
  groups = reshape(n, [M, N / 128, 128]);
  scale = maximum(max(abs(groups), axis=2), 1e-10) / 448.0;
  q = reshape(clamp(groups / scale[..., None], -448.0, 448.0), [M, N]);
}
