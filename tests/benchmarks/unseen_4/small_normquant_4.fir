# sizes: M=8 G=8 D=1024
# tiny: M=3 G=2 D=96
# A Mamba-2 layer's output in decode: gate by SiLU, RMS norm within each of eight groups, then FP8 with one scale for each token.
Inputs:
  y: bfloat16[M, G * D]
  z: bfloat16[M, G * D]
  w: bfloat16[G * D]
Outputs:
  q: float8_e4m3
  scale: float

%kernel_math {
  g = reshape(y * silu(z), [M, G, D]);
  n = reshape(g * rsqrt(mean(g * g, axis=2, keepdims=true) + 1e-5), [M, G * D]) * w;
  scale = maximum(max(abs(n), axis=1, keepdims=true), 1e-10) / 448.0;
  q = clamp(n / scale, -448.0, 448.0);
}
