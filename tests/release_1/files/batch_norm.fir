# Batch norm in training, channels last: a normalization over the outer axes.
Inputs:
  x: half[N, H, W, C]
  w: float[C]
  b: float[C]
Outputs:
  y: half
  mu
  variance

%kernel_math {
  mu = mean(x, axis=[0, 1, 2]);
  variance = var(x, axis=[0, 1, 2]);
  y = (x - mu) * rsqrt(variance + 1e-5) * w + b;
}
