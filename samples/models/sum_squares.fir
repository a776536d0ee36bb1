# The sum of all squares, as in a gradient norm.
Inputs:
  x: bfloat16[M, N]
Outputs:
  y

%kernel_math {
  y = sum(x * x);
}
