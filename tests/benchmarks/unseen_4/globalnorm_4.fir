# sizes: D=1664 F=8192
# tiny: D=24 F=80
# data: rho = 0.5
# Adaptive sharpness-aware minimisation on a ViT's MLP: one norm of the weighted gradients, then the weights are perturbed in place.
Inputs:
  w1: float[F, D]
  w2: float[D, F]
  b1: float[F]
  g1: float[F, D]
  g2: float[D, F]
  gb: float[F]
  rho: double
Outputs:
  p1: float inplace(w1)
  p2: float inplace(w2)
  pb: float inplace(b1)
  norm: float

%kernel_math {
  t1 = abs(w1) + 0.01;
  t2 = abs(w2) + 0.01;
  u1 = t1 * g1;
  u2 = t2 * g2;
  norm = sqrt(sum(u1 * u1) + sum(u2 * u2) + sum(gb * gb));
  k = rho / (norm + 1e-12);
  p1 = w1 + k * t1 * u1;
  p2 = w2 + k * t2 * u2;
  pb = b1 + k * gb;
}
