# sizes: Z=256 Y=320 X=320
# tiny: Z=7 Y=9 X=20
# data: t = 300 + 50 * torch.rand(shape)
# data: k = 0.2 + torch.rand(shape)
# data: dt = 0.1
# One explicit step of 3-D heat conduction: face conductivities are the means of neighbouring cells, and the boundary keeps its values.
Inputs:
  t: float[Z, Y, X]
  k: float[Z, Y, X]
  source: float[Z - 2, Y - 2, X - 2]
  dt: double
Outputs:
  t1: float

%kernel_math {
  fz = 0.5 * (k[1:] + k[:-1]) * (t[1:] - t[:-1]);
  fy = 0.5 * (k[:, 1:] + k[:, :-1]) * (t[:, 1:] - t[:, :-1]);
  fx = 0.5 * (k[:, :, 1:] + k[:, :, :-1]) * (t[:, :, 1:] - t[:, :, :-1]);
  net = fz[1:, 1:-1, 1:-1] - fz[:-1, 1:-1, 1:-1] + fy[1:-1, 1:, 1:-1] - fy[1:-1, :-1, 1:-1]
      + fx[1:-1, 1:-1, 1:] - fx[1:-1, 1:-1, :-1];
  t1 = t + pad(dt * (net + source), [[1, 1], [1, 1], [1, 1]]);
}
