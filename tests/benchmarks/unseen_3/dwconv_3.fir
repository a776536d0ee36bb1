# sizes: B=32 H=64 W=64 C=512
# tiny: B=2 H=6 W=7 C=16
# SegFormer's Mix-FFN: a 3 x 3 depthwise convolution with a zero border, channels last, then bias and GELU.
Inputs:
  x: half[B, H, W, C]
  w: half[3, 3, C]
  bias: half[C]
Outputs:
  y: half

%kernel_math {
  p = pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]);
  a = p[:, :-2, :-2] * w[0, 0] + p[:, :-2, 1:-1] * w[0, 1] + p[:, :-2, 2:] * w[0, 2]
    + p[:, 1:-1, :-2] * w[1, 0] + p[:, 1:-1, 1:-1] * w[1, 1] + p[:, 1:-1, 2:] * w[1, 2]
    + p[:, 2:, :-2] * w[2, 0] + p[:, 2:, 1:-1] * w[2, 1] + p[:, 2:, 2:] * w[2, 2] + bias;
  y = 0.5 * a * (1.0 + erf(a * 0.70710678));
}
