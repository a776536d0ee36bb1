# sizes: B=10 L=2646000
# tiny: B=3 L=4410
# data: estimate = 0.8 * torch.sin(0.06 * torch.arange(L)) + 0.3 * torch.randn(shape)
# data: target = torch.sin(0.06 * torch.arange(L)) + 0.1 * torch.randn(shape)
# Music source separation: the scale-invariant signal-to-distortion loss of one-minute stems, and its gradient.
Inputs:
  estimate: float[B, L]
  target: float[B, L]
Outputs:
  loss: float
  grad: float

%kernel_math {
  e = estimate - mean(estimate, axis=1, keepdims=true);
  t = target - mean(target, axis=1, keepdims=true);
  cross = sum(e * t, axis=1, keepdims=true);
  alpha = cross / (sum(t * t, axis=1, keepdims=true) + 1e-8);
  rest = e - alpha * t;
  distortion = sum(rest * rest, axis=1, keepdims=true) + 1e-8;
  loss = 4.3429448 * log(distortion / (alpha * cross + 1e-8));
  grad = 8.6858896 * (rest / distortion - t / cross);
}
