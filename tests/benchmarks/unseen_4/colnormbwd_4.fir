# sizes: N=400000 C=96
# tiny: N=130 C=24
# data: rstd = 0.5 + torch.rand(shape)
# data: slope = 0.1 + 0.3 * torch.rand(shape)
# A sparse voxel network: backward of batch norm over the active voxels, a shortcut and PReLU, with the gradient of the slopes.
Inputs:
  dy: half[N, C]
  x: half[N, C]
  pre: half[N, C]
  mu: float[C]
  rstd: float[C]
  w: float[C]
  slope: float[C]
Outputs:
  dx: half
  dshortcut: half
  dw: float
  db: float
  dslope: float

%kernel_math {
  dslope = sum(dy * minimum(pre, 0.0), axis=0);
  dshortcut = where(pre > 0.0, dy, dy * slope);
  n = (x - mu) * rstd;
  db = sum(dshortcut, axis=0);
  dw = sum(dshortcut * n, axis=0);
  dx = w * rstd * (dshortcut - db / N - n * dw / N);
}
