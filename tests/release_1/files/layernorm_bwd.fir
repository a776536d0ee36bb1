# Layer norm backward: row and column reductions over the same inputs.
Inputs:
  dy: bfloat16[M, N]
  x: bfloat16[M, N]
  mu: float[M, 1]
  rstd: float[M, 1]
  w: bfloat16[N]
Outputs:
  dx: bfloat16
  dw: bfloat16
  db: bfloat16

%kernel_math {
  n = (x - mu) * rstd;
  g = dy * w;
  dx = rstd * (g - mean(g, axis=1, keepdims=true) - n * mean(g * n, axis=1, keepdims=true));
  dw = sum(dy * n, axis=0);
  db = sum(dy, axis=0);
}
