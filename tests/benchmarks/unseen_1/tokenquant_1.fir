# sizes: B=2 S=16380 D=5120
# tiny: B=2 S=7 D=160
# A video DiT in FP8: layer norm without weights, adaLN modulation of each sample, then one scale for each token.
Inputs:
  x: bfloat16[B, S, D]
  modulation: float[B, 6, D]
Outputs:
  q: float8_e4m3
  scale: float

%kernel_math {
  d = x - mean(x, axis=-1, keepdims=true);
  n = d * rsqrt(mean(d * d, axis=-1, keepdims=true) + 1e-6);
  y = n * (1.0 + modulation[:, 1:2]) + modulation[:, 0:1];
  scale = clamp(max(abs(y), axis=-1, keepdims=true), 1e-6, 1200.0) / 448.0;
  q = clamp(y / scale, -448.0, 448.0);
}
