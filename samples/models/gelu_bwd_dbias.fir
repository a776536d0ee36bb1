# GELU backward, with the bias gradient summed over the rows.
Inputs:
  dy: bfloat16[M, N]
  x: bfloat16[M, N]
Outputs:
  dx: bfloat16
  db: bfloat16

%kernel_math {
  t = tanh(0.7978845608028654 * (x + 0.044715 * x * x * x));
  dx = dy * 0.5 * (1.0 + t + x * (1.0 - t * t) * 0.7978845608028654 * (1.0 + 0.134145 * x * x));
  db = sum(dx, axis=0);
}
