# Residual add, then RMS norm; the sum is an output too.
Inputs:
  x: bfloat16[M, N]
  r: bfloat16[M, N]
  w: bfloat16[N]
Outputs:
  y: bfloat16
  h: bfloat16

%kernel_math {
  h = x + r;
  y = h * rsqrt(mean(h * h, axis=1, keepdims=true) + 1e-5) * w;
}
