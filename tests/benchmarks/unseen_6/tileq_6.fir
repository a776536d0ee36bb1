# sizes: M=18432 N=7168
# tiny: M=256 N=256
# data: x = (100 * torch.randn(shape)).clamp(-448, 448)
# data: row_scale = 0.005 + 0.01 * torch.rand(shape)
# FP8 training's weight gradient: activations saved in 1 x 128 tiles are dequantised, transposed, and quantised again over 128 tokens.
Inputs:
  x: float8_e4m3[M, N]
  row_scale: float[M, N / 128]
Outputs:
  xt: float8_e4m3
  col_scale: float

%kernel_math {
  real = reshape(cast(x, float), [M, N / 128, 128]) * row_scale[:, :, None];
  tiles = reshape(permute(reshape(real, [M, N]), [1, 0]), [N, M / 128, 128]);
  col_scale = maximum(max(abs(tiles), axis=2), 1e-4) / 448.0;
  xt = reshape(tiles / col_scale[:, :, None], [N, M]);
}
