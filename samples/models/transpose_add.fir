# Add a matrix to another's transpose.
Inputs:
  a: float[M, N]
  b: float[N, M]
Outputs:
  y

%kernel_math {
  y = a + permute(b, [1, 0]);
}
