# sizes: B=128 C=128 H=64 W=64
# tiny: B=3 C=10 H=6 W=8
# data: rstd = 0.5 + torch.rand(shape)
# A PatchGAN discriminator in NCHW: backward of batch norm and LeakyReLU, whose slope comes from the sign of the saved output.
Inputs:
  dy: half[B, C, H, W]
  y: half[B, C, H, W]
  x: half[B, C, H, W]
  mu: float[C]
  rstd: float[C]
  w: float[C]
Outputs:
  dx: half
  dw: float
  db: float

%kernel_math {
  g = where(y > 0.0, dy, 0.2 * dy);
  n = (x - mu[:, None, None]) * rstd[:, None, None];
  db = sum(g, axis=[0, 2, 3]);
  dw = sum(g * n, axis=[0, 2, 3]);
  count = B * H * W;
  dx = (g - (db / count)[:, None, None] - n * (dw / count)[:, None, None]) * (w * rstd)[:, None, None];
}
