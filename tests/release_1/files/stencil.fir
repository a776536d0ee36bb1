# One step of heat diffusion on the interior of a grid: five overlapping slices.
Inputs:
  u: float[H, W]
Outputs:
  next

%kernel_math {
  centre = u[1:-1, 1:-1];
  around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:];
  next = centre + 0.2 * (around - 4.0 * centre);
}
