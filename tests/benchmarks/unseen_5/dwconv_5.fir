# sizes: B=256 C=144 H=56 W=56
# tiny: B=2 C=6 H=10 W=12
# MobileNetV2 in NCHW: a 3 x 3 depthwise convolution with stride 2, its folded batch norm, and ReLU6.
Inputs:
  x: half[B, C, H, W]
  k: half[C, 3, 3]
  bias: half[C]
Outputs:
  y: half

%kernel_math {
  p = pad(x, [[0, 0], [0, 0], [1, 0], [1, 0]]);
  f = k[:, :, :, None, None];
  top = p[:, :, 0:H:2, 0:W:2] * f[:, 0, 0] + p[:, :, 0:H:2, 1::2] * f[:, 0, 1] + p[:, :, 0:H:2, 2::2] * f[:, 0, 2];
  mid = p[:, :, 1::2, 0:W:2] * f[:, 1, 0] + p[:, :, 1::2, 1::2] * f[:, 1, 1] + p[:, :, 1::2, 2::2] * f[:, 1, 2];
  low = p[:, :, 2::2, 0:W:2] * f[:, 2, 0] + p[:, :, 2::2, 1::2] * f[:, 2, 1] + p[:, :, 2::2, 2::2] * f[:, 2, 2];
  y = clamp(top + mid + low + bias[:, None, None], 0.0, 6.0);
}
