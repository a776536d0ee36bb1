# sizes: B=16 H=1080 W=1920
# tiny: B=2 H=11 W=24
# data: grey = torch.randint(0, 256, shape)
# Sobel gradients of grey video frames with a zero border: both components and their magnitude.
Inputs:
  grey: uint8[B, H, W]
Outputs:
  gx: half
  gy: half
  magnitude: float

%kernel_math {
  p = pad(cast(grey, float) / 255.0, [[0, 0], [1, 1], [1, 1]]);
  down = p[:, :-2] + 2.0 * p[:, 1:-1] + p[:, 2:];
  across = p[:, :, :-2] + 2.0 * p[:, :, 1:-1] + p[:, :, 2:];
  gx = down[:, :, 2:] - down[:, :, :-2];
  gy = across[:, 2:] - across[:, :-2];
  magnitude = sqrt(gx * gx + gy * gy + 1e-6);
}
