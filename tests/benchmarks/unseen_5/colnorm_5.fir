# sizes: N=122880 F=376
# tiny: N=90 F=47
# data: obs = 2 * torch.randn(shape) + torch.randn(F)
# data: spread = 2 + 3 * torch.rand(shape)
# data: seen = 3.0 * N
# A humanoid policy's observation filter: a rollout's moments are merged into the running ones, which then standardise and clip it.
Inputs:
  obs: float[N, F]
  centre: float[F]
  spread: float[F]
  seen: double
Outputs:
  z: float
  centre1: float inplace(centre)
  spread1: float inplace(spread)

%kernel_math {
  fresh = N / (seen + N);
  delta = mean(obs, axis=0) - centre;
  centre1 = centre + fresh * delta;
  spread1 = (1.0 - fresh) * spread + fresh * var(obs, axis=0) + fresh * (1.0 - fresh) * delta * delta;
  z = clamp((obs - centre1) / sqrt(spread1 + 1e-8), -5.0, 5.0);
}
