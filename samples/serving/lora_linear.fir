# A linear layer with a low-rank adapter.
# sizes: M=8 K=4096 N=4096 R=16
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
