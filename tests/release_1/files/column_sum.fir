# The sum of each column: a reduction over the outer axis.
Inputs:
  x: bfloat16[M, N]
Outputs:
  y: bfloat16

%kernel_math {
  y = sum(x, axis=0);
}
