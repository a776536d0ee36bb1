# sizes: H=3600 W=4200
# tiny: H=21 W=36
# data: h = 1 + torch.rand(shape)
# data: ratio = 0.05
# A flood model: one Lax-Friedrichs step of the shallow-water equations for depth and both discharges, inside a ring of ghost cells.
Inputs:
  h: float[H + 2, W + 2]
  qx: float[H + 2, W + 2]
  qy: float[H + 2, W + 2]
  ratio: double
Outputs:
  h1: float
  qx1: float
  qy1: float

%kernel_math {
  fxx = qx * qx / h + 4.905 * h * h;
  fyy = qy * qy / h + 4.905 * h * h;
  fxy = qx * qy / h;
  h1 = 0.25 * (h[1:-1, 2:] + h[1:-1, :-2] + h[2:, 1:-1] + h[:-2, 1:-1])
     - 0.5 * ratio * (qx[1:-1, 2:] - qx[1:-1, :-2] + qy[2:, 1:-1] - qy[:-2, 1:-1]);
  qx1 = 0.25 * (qx[1:-1, 2:] + qx[1:-1, :-2] + qx[2:, 1:-1] + qx[:-2, 1:-1])
      - 0.5 * ratio * (fxx[1:-1, 2:] - fxx[1:-1, :-2] + fxy[2:, 1:-1] - fxy[:-2, 1:-1]);
  qy1 = 0.25 * (qy[1:-1, 2:] + qy[1:-1, :-2] + qy[2:, 1:-1] + qy[:-2, 1:-1])
      - 0.5 * ratio * (fxy[1:-1, 2:] - fxy[1:-1, :-2] + fyy[2:, 1:-1] - fyy[:-2, 1:-1]);
}
