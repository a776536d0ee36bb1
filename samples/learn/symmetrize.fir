# x + x.T maps the two axes of x to each other. print-maps reports it; it is still one kernel.
Inputs:
  x: float[N, N]
Outputs:
  y

%kernel_math {
  y = x + permute(x, [1, 0]);
}
