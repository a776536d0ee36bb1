# sizes: K=8192 N=14336
# tiny: K=256 N=24
# Weight-only 4-bit packing of an [in, out] matrix: a scale and zero for each 128 input rows, two values to a byte.
Inputs:
  w: half[K, N]
Outputs:
  packed: uint8
  scales: half
  zeros: uint8

%kernel_math {
  groups = reshape(w, [K / 128, 128, N]);
  lo = min(groups, axis=1);
  scales = maximum(max(groups, axis=1) - lo, 1e-5) / 15.0;
  zeros = clamp(nearbyint(-lo / scales), 0.0, 15.0);
  level = clamp(nearbyint(groups / scales[:, None]) + zeros[:, None], 0.0, 15.0);
  q = reshape(cast(level, int), [K, N]);
  packed = q[:, 0::2] | (q[:, 1::2] << 4);
}
