# The sum of each row: a reduction over the inner axis.
Inputs:
  x: bfloat16[M, N]
Outputs:
  y: bfloat16

%kernel_math {
  y = sum(x, axis=1);
}
