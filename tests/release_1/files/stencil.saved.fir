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
%schedule {
  reset
  variant
  assume H >= 1
  assume W >= 1
  assume W % 8 == 0
  recompute
  align next,0,4
  split next,1,4
  merge next,0
  split next,0,128
  parallelize next,0,BIDx
  parallelize next,1,TIDx
  parallelize next,2,Vectorize
  segment next
  variant
  recompute
  align next,0,4
  split next,1,4
  merge next,0
  split next,0,128
  parallelize next,0,BIDx
  parallelize next,1,TIDx
  parallelize next,2,Vectorize
  segment next
  variant
  recompute
  merge next,0
  split next,0,128
  parallelize next,0,BIDx
  parallelize next,1,TIDx
  segment next
}
