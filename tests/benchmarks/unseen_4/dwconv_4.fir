# sizes: B=32 C=512 T=4500
# tiny: B=2 C=6 T=50
# Vocos's ConvNeXt block, channels first: the previous block's scaled residual, then a depthwise convolution of 7 taps along time.
Inputs:
  r: half[B, C, T]
  f: half[B, C, T]
  gamma: half[C, 1]
  w: half[C, 7]
  bias: half[C, 1]
Outputs:
  h: half
  y: half

%kernel_math {
  h = r + gamma * f;
  p = pad(h, [[0, 0], [0, 0], [3, 3]]);
  y = p[..., :-6] * w[:, 0:1] + p[..., 1:-5] * w[:, 1:2] + p[..., 2:-4] * w[:, 2:3] + p[..., 3:-3] * w[:, 3:4]
    + p[..., 4:-2] * w[:, 4:5] + p[..., 5:-1] * w[:, 5:6] + p[..., 6:] * w[:, 6:7] + bias;
}
