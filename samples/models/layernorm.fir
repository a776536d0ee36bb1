# Layer norm forward, keeping the mean and 1/stddev for the backward pass.
Inputs:
  x: bfloat16[M, N]
  w: bfloat16[N]
  b: bfloat16[N]
Outputs:
  y: bfloat16
  mu
  rstd

%kernel_math {
  mu = mean(x, axis=1, keepdims=true);
  d = x - mu;
  rstd = rsqrt(mean(d * d, axis=1, keepdims=true) + 1e-5);
  y = d * rstd * w + b;
}
