# sizes: T=32 R=256 N=16
# tiny: T=3 R=48 N=8
# Jamba decode: split the Mamba layer's projection into the time step's low-rank part, B and C, and RMS norm each.
Inputs:
  x: bfloat16[T, R + 2 * N]
  w_dt: bfloat16[R]
  w_b: bfloat16[N]
  w_c: bfloat16[N]
Outputs:
  dt: bfloat16
  b: float
  c: float

%kernel_math {
  dt = rms_norm(x[:, :R], w_dt, 1e-6);
  b = rms_norm(x[:, R:R + N], w_b, 1e-6);
  c = rms_norm(x[:, R + N:], w_c, 1e-6);
}
