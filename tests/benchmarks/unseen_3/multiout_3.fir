# sizes: N=4000000
# tiny: N=301
# data: pos = 49 * torch.rand(shape)
# data: mass = 1 + 15 * torch.rand(shape)
# data: box = 50 + torch.rand(shape)
# data: image = torch.randint(-2, 3, shape)
# data: dt = 0.1
# Molecular dynamics: a leapfrog kick and drift, wrapped into the periodic box, with image counts, cell numbers and kinetic energies.
Inputs:
  pos: float[N, 3]
  vel: float[N, 3]
  force: float[N, 3]
  image: int[N, 3]
  mass: float[N]
  box: float[3]
  dt: double
Outputs:
  pos1: float inplace(pos)
  vel1: float inplace(vel)
  image1: int inplace(image)
  cell: int
  kinetic: float

%kernel_math {
  vel1 = vel + dt * force / mass[:, None];
  moved = pos + dt * vel1;
  crossed = floor(moved / box);
  pos1 = moved - crossed * box;
  image1 = image + cast(crossed, int);
  c = cast(clamp(pos1 / box * 32.0, 0.0, 31.0), int);
  cell = (c[:, 2] * 32 + c[:, 1]) * 32 + c[:, 0];
  kinetic = 0.5 * mass * sum(vel1 * vel1, axis=1);
}
