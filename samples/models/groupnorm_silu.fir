# Group norm with 32 groups, then SiLU. C must be a multiple of 32.
Inputs:
  x: bfloat16[N, C, H, W]
  w: bfloat16[C]
  b: bfloat16[C]
Outputs:
  y: bfloat16

%kernel_math {
  v = reshape(x, [N, 32, -1]);
  d = v - mean(v, axis=2, keepdims=true);
  n = d * rsqrt(mean(d * d, axis=2, keepdims=true) + 1e-5);
  h = reshape(n, [N, C, H, W]) * w[:, None, None] + b[:, None, None];
  y = h * sigmoid(h);
}
