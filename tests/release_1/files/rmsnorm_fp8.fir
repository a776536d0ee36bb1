# Residual add and RMS norm, quantised to FP8 with one scale for each token.
Inputs:
  x: bfloat16[M, N]
  r: bfloat16[M, N]
  w: bfloat16[N]
Outputs:
  q: float8_e4m3
  scale
  h: bfloat16

%kernel_math {
  h = x + r;
  y = h * rsqrt(mean(h * h, axis=1, keepdims=true) + 1e-5) * w;
  scale = maximum(max(abs(y), axis=1, keepdims=true), 1e-10) / 448.0;
  q = y / scale;
}
