# Bias add, then GELU in its tanh form.
Inputs:
  x: bfloat16[M, N]
  b: bfloat16[N]
Outputs:
  y: bfloat16

%kernel_math {
  h = x + b;
  y = 0.5 * h * (1.0 + tanh(0.7978845608028654 * (h + 0.044715 * h * h * h)));
}
