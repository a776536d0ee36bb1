# sizes: N=2304000
# tiny: N=173
# data: f = 0.03 + 0.04 * torch.rand(shape)
# data: direction = (lambda c: c[c.abs().sum(1) < 3])(torch.cartesian_prod(*[torch.arange(-1, 2)] * 3))
# data: weight = (lambda n: torch.tensor([1 / 3, 1 / 18, 1 / 36])[n[n < 3]])(torch.cartesian_prod(*[torch.arange(-1, 2)] * 3).abs().sum(1))
# data: omega = 1.6
# Lattice Boltzmann collision on D3Q19: density and velocity from each cell's 19 populations, which then relax towards equilibrium.
Inputs:
  f: float[N, 19]
  direction: float[19, 3]
  weight: float[19]
  omega: double
Outputs:
  relaxed: float
  rho: float
  u: float

%kernel_math {
  rho = sum(f, axis=1, keepdims=true);
  u = sum(f[:, :, None] * direction, axis=1) / rho;
  along = sum(u[:, None, :] * direction, axis=2);
  speed2 = sum(u * u, axis=1, keepdims=true);
  balance = weight * rho * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * speed2);
  relaxed = f + omega * (balance - f);
}
