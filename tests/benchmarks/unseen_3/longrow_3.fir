# sizes: B=2 C=4 D=155 H=240 W=240
# tiny: B=2 C=2 D=9 H=14 W=18
# data: scan = (600 + 150 * torch.randn(shape)).clamp(min=1) * (torch.rand(shape) < 0.4)
# Brain MRI input: each modality is z-scored over its nonzero voxels and clipped; the background stays zero.
Inputs:
  scan: float[B, C, D, H, W]
Outputs:
  y: half
  mu: float
  sd: float

%kernel_math {
  brain = scan > 0.0;
  n = sum(cast(brain, float), axis=[2, 3, 4], keepdims=true);
  mu = sum(scan, axis=[2, 3, 4], keepdims=true) / n;
  d = where(brain, scan - mu, 0.0);
  sd = sqrt(sum(d * d, axis=[2, 3, 4], keepdims=true) / n);
  y = clamp(d / maximum(sd, 1e-8), -5.0, 5.0);
}
