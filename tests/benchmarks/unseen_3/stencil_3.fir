# sizes: H=4096 W=4096
# tiny: H=37 W=50
# data: ca = 0.9 + 0.1 * torch.rand(shape)
# data: cb = 0.2 + 0.3 * torch.rand(shape)
# One 2-D FDTD step on a Yee grid with conducting walls: both magnetic fields from Ez, then Ez from their curl in a lossy medium.
Inputs:
  ez: float[H, W]
  hx: float[H - 1, W]
  hy: float[H, W - 1]
  ca: float[H, W]
  cb: float[H, W]
Outputs:
  ez1: float
  hx1: float
  hy1: float

%kernel_math {
  hx1 = hx - 0.5 * (ez[1:] - ez[:-1]);
  hy1 = hy + 0.5 * (ez[:, 1:] - ez[:, :-1]);
  curl = (hy1[1:-1, 1:] - hy1[1:-1, :-1]) - (hx1[1:, 1:-1] - hx1[:-1, 1:-1]);
  ez1 = pad(ca[1:-1, 1:-1] * ez[1:-1, 1:-1] + cb[1:-1, 1:-1] * curl, [[1, 1], [1, 1]]);
}
