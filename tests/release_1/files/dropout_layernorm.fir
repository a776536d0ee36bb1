# Dropout with probability p, a residual add and layer norm, keeping what the backward pass needs.
Inputs:
  x: bfloat16[M, N]
  r: bfloat16[M, N]
  w: bfloat16[N]
  b: bfloat16[N]
  p: float
  seed: int64
  offset: int64
Outputs:
  y: bfloat16
  h: bfloat16
  mu
  rstd
  keep

%kernel_math {
  keep = rand([M, N], seed, offset) >= p;
  h = where(keep, x * (1.0 / (1.0 - p)), 0.0) + r;
  mu = mean(h, axis=1, keepdims=true);
  d = h - mu;
  rstd = rsqrt(mean(d * d, axis=1, keepdims=true) + 1e-5);
  y = d * rstd * w + b;
}
