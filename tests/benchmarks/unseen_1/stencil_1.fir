# sizes: Z=300 Y=300 X=300
# tiny: Z=9 Y=10 X=13
# data: courant = 0.05 + 0.1 * torch.rand(shape)
# Seismic modelling: one leapfrog step of the 3-D acoustic wave equation, fourth order in space, with a halo of two.
Inputs:
  u: float[Z + 4, Y + 4, X + 4]
  before: float[Z, Y, X]
  courant: float[Z, Y, X]
Outputs:
  after: float

%kernel_math {
  c = u[2:-2, 2:-2, 2:-2];
  near = u[1:-3, 2:-2, 2:-2] + u[3:-1, 2:-2, 2:-2] + u[2:-2, 1:-3, 2:-2] + u[2:-2, 3:-1, 2:-2] + u[2:-2, 2:-2, 1:-3] + u[2:-2, 2:-2, 3:-1];
  far = u[:-4, 2:-2, 2:-2] + u[4:, 2:-2, 2:-2] + u[2:-2, :-4, 2:-2] + u[2:-2, 4:, 2:-2] + u[2:-2, 2:-2, :-4] + u[2:-2, 2:-2, 4:];
  after = 2.0 * c - before + courant * (near * (4.0 / 3.0) - far / 12.0 - 7.5 * c);
}
