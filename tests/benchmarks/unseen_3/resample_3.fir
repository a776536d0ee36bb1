# sizes: B=16 C=128 H=256 W=256
# tiny: B=2 C=5 H=12 W=16
# StyleGAN2's discriminator in NCHW: bias and leaky ReLU, then a separable [1, 3, 3, 1] blur that halves each side.
Inputs:
  x: half[B, C, H, W]
  bias: float[C]
Outputs:
  y: half

%kernel_math {
  a = x + bias[:, None, None];
  p = pad(where(a > 0.0, a, 0.2 * a) * 1.41421356, [[0, 0], [0, 0], [1, 1], [1, 1]]);
  rows = p[:, :, 0:H:2] + 3.0 * (p[:, :, 1:H + 1:2] + p[:, :, 2:H + 2:2]) + p[:, :, 3:H + 2:2];
  y = (rows[..., 0:W:2] + 3.0 * (rows[..., 1:W + 1:2] + rows[..., 2:W + 2:2]) + rows[..., 3:W + 2:2]) / 64.0;
}
