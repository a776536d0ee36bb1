# A linear layer with a low-rank adapter.
Inputs:
  x: bfloat16[M, K]
  w: bfloat16[N, K]
  a: bfloat16[R, K]
  b: bfloat16[N, R]
  scaling: double
Outputs:
  y: bfloat16

%kernel_math {
  y = linear(x, w) + linear(linear(x, a), b) * scaling;
}
