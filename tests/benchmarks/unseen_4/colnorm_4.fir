# sizes: B=32 G=512 K=32 C=128
# tiny: B=2 G=9 K=8 C=24
# PointNet++ set abstraction in training: batch norm over every grouped point, ReLU, and the maximum of each neighbourhood.
Inputs:
  x: float[B, G, K, C]
  w: float[C]
  b: float[C]
Outputs:
  y: half
  pooled: half
  mu: float
  rstd: float

%kernel_math {
  mu = mean(x, axis=[0, 1, 2]);
  rstd = rsqrt(var(x, axis=[0, 1, 2]) + 1e-5);
  y = relu((x - mu) * rstd * w + b);
  pooled = max(y, axis=2);
}
