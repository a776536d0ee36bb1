# sizes: M=7168 N=9216
# tiny: M=256 N=128
# Blockwise FP8 weights for training: one scale for each 128 x 128 tile of the master copy, stored as is and transposed.
Inputs:
  w: float[M, N]
Outputs:
  q: float8_e4m3
  scale: float
  qt: float8_e4m3
  scale_t: float

%kernel_math {
  tiles = reshape(w, [M / 128, 128, N / 128, 128]);
  scale = maximum(max(abs(tiles), axis=[1, 3]), 1e-4) / 448.0;
  q = reshape(clamp(tiles / scale[:, None, :, None], -448.0, 448.0), [M, N]);
  qt = permute(q, [1, 0]);
  scale_t = permute(scale, [1, 0]);
}
