# RMS norm backward: a row reduction for dx and a column reduction for dw.
Inputs:
  dy: bfloat16[M, N]
  x: bfloat16[M, N]
  rstd: float[M, 1]
  w: bfloat16[N]
Outputs:
  dx: bfloat16
  dw: bfloat16

%kernel_math {
  n = x * rstd;
  g = dy * w;
  dx = rstd * (g - n * mean(g * n, axis=1, keepdims=true));
  dw = sum(dy * n, axis=0);
}
