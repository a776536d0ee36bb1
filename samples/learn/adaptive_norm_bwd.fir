# The backward pass of an RMS norm whose gain and shift differ for each sample.
Inputs:
  dy: bfloat16[B, S, N]
  x: bfloat16[B, S, N]
  rstd: float[B, S, 1]
  gain: bfloat16[B, 1, N]
Outputs:
  dx: bfloat16
  dgain: bfloat16
  dshift: bfloat16

%kernel_math {
  n = x * rstd;
  g = dy * gain;
  dx = rstd * (g - n * mean(g * n, axis=2, keepdims=true));
  dgain = sum(dy * n, axis=1);
  dshift = sum(dy, axis=1);
}
