# sizes: B=5 H=1080 W=1920
# tiny: B=2 H=13 W=22
# One Horn-Schunck optical flow iteration on HD frames: weighted means of eight neighbours, zero beyond the border, corrected along the image gradient.
Inputs:
  flow: float[B, 2, H, W]
  ix: float[B, H, W]
  iy: float[B, H, W]
  it: float[B, H, W]
  alpha: double
Outputs:
  flow1: float

%kernel_math {
  p = pad(flow, [[0, 0], [0, 0], [1, 1], [1, 1]]);
  sides = p[:, :, :-2, 1:-1] + p[:, :, 2:, 1:-1] + p[:, :, 1:-1, :-2] + p[:, :, 1:-1, 2:];
  corners = p[:, :, :-2, :-2] + p[:, :, :-2, 2:] + p[:, :, 2:, :-2] + p[:, :, 2:, 2:];
  local = sides / 6.0 + corners / 12.0;
  miss = (ix * local[:, 0] + iy * local[:, 1] + it) / (alpha * alpha + ix * ix + iy * iy);
  flow1 = local - cat([ix[:, None], iy[:, None]], axis=1) * miss[:, None];
}
