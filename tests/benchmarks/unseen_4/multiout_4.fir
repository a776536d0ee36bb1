# sizes: N=4000000
# tiny: N=301
# data: state = torch.cat([1 + torch.rand(N, 1), 0.3 * torch.randn(N, 3), 4 + torch.rand(N, 1)], 1)
# data: width = 0.01 + 0.01 * torch.rand(shape)
# A finite-volume Euler solver: conserved variables to velocity, pressure, Mach number, the flux through a face and a local time step.
Inputs:
  state: float[N, 5]
  normal: float[N, 3]
  width: float[N]
Outputs:
  velocity: float
  pressure: float
  mach: half
  flux: float
  dt: float

%kernel_math {
  rho = state[:, 0];
  momentum = state[:, 1:4];
  energy = state[:, 4];
  velocity = momentum / rho[:, None];
  speed2 = sum(velocity * velocity, axis=1);
  pressure = 0.4 * (energy - 0.5 * rho * speed2);
  sound = sqrt(1.4 * pressure / rho);
  mach = sqrt(speed2) / sound;
  un = sum(velocity * normal, axis=1);
  flux = cat([(rho * un)[:, None], momentum * un[:, None] + pressure[:, None] * normal,
              ((energy + pressure) * un)[:, None]], axis=1);
  dt = 0.8 * width / (sqrt(speed2) + sound);
}
