# sizes: B=64 T=784 C=1280
# tiny: B=3 T=37 C=48
# ConvNeXt V2: GELU, then global response normalisation: each channel's norm over the positions, relative to the channels' mean.
Inputs:
  x: bfloat16[B, T, C]
  gamma: float[C]
  beta: float[C]
Outputs:
  y: bfloat16

%kernel_math {
  a = 0.5 * x * (1.0 + erf(x * 0.70710678));
  g = sqrt(sum(a * a, axis=1, keepdims=true));
  n = g / (mean(g, axis=2, keepdims=true) + 1e-6);
  y = gamma * a * n + beta + a;
}
