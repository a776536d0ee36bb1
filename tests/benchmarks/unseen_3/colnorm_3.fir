# sizes: B=96 T=750 C=512
# tiny: B=3 T=21 C=24
# data: length = torch.randint(T // 2, T + 1, shape)
# data: run_var = 0.5 + torch.rand(shape)
# A Conformer's convolution module in training: batch norm over the unpadded frames only, Swish, and running statistics in place.
Inputs:
  x: bfloat16[B, T, C]
  length: int[B]
  w: float[C]
  b: float[C]
  run_mean: float[C]
  run_var: float[C]
Outputs:
  y: bfloat16
  mu: float
  rstd: float
  run_mean1: float inplace(run_mean)
  run_var1: float inplace(run_var)

%kernel_math {
  valid = (iota(T)[None, :] < length[:, None])[:, :, None];
  n = cast(sum(length), float);
  mu = sum(where(valid, x, 0.0), axis=[0, 1]) / n;
  d = where(valid, x - mu, 0.0);
  v = sum(d * d, axis=[0, 1]) / n;
  rstd = rsqrt(v + 1e-5);
  y = where(valid, silu(d * rstd * w + b), 0.0);
  run_mean1 = lerp(run_mean, mu, 0.1);
  run_var1 = lerp(run_var, v * n / (n - 1.0), 0.1);
}
