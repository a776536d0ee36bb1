# sizes: B=224 H=28 W=28 C=160
# tiny: B=3 H=5 W=7 C=24
# A RepVGG block in training, channels last: the 3 x 3, 1 x 1 and identity branches are each batch normed, then added before one ReLU.
Inputs:
  dense: half[B, H, W, C]
  point: half[B, H, W, C]
  x: half[B, H, W, C]
  gamma: float[3, C]
  beta: float[3, C]
Outputs:
  y: half
  means: float
  invstds: float

%kernel_math {
  m0 = mean(dense, axis=[0, 1, 2]);
  m1 = mean(point, axis=[0, 1, 2]);
  m2 = mean(x, axis=[0, 1, 2]);
  r0 = rsqrt(var(dense, axis=[0, 1, 2]) + 1e-5);
  r1 = rsqrt(var(point, axis=[0, 1, 2]) + 1e-5);
  r2 = rsqrt(var(x, axis=[0, 1, 2]) + 1e-5);
  y = relu((dense - m0) * r0 * gamma[0] + beta[0] + (point - m1) * r1 * gamma[1] + beta[1] + (x - m2) * r2 * gamma[2] + beta[2]);
  means = cat([m0[None], m1[None], m2[None]], axis=0);
  invstds = cat([r0[None], r1[None], r2[None]], axis=0);
}
