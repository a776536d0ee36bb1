# AdamW on four parameters of different shapes, their gradients clipped by one norm.
# sizes: A=12288 D=4096 C=1024
def adamw(p, g, m, v) {
  m = lerp(m, g, 0.1);
  v = 0.95 * v + 0.05 * g * g;
  scale = sqrt(v / (1 - pow(0.95, step))) + 1e-8;
  return p * (1 - lr * 0.1) - lr / (1 - pow(0.9, step)) * m / scale, m, v;
}
Inputs:
  lr: double, step: int64, max_norm: double
  p0: float[A, D], p1: float[D], p2: float[C, 3, 7, 7], p3: float[]
  g0: float[A, D], g1: float[D], g2: float[C, 3, 7, 7], g3: float[]
  m0: float[A, D], m1: float[D], m2: float[C, 3, 7, 7], m3: float[]
  v0: float[A, D], v1: float[D], v2: float[C, 3, 7, 7], v3: float[]
Outputs:
  norm
  new_p0 inplace(p0), new_m0 inplace(m0), new_v0 inplace(v0)
  new_p1 inplace(p1), new_m1 inplace(m1), new_v1 inplace(v1)
  new_p2 inplace(p2), new_m2 inplace(m2), new_v2 inplace(v2)
  new_p3 inplace(p3), new_m3 inplace(m3), new_v3 inplace(v3)

%kernel_math {
  norm = sqrt(sum(g0 * g0) + sum(g1 * g1) + sum(g2 * g2) + g3 * g3);
  clip = minimum(max_norm / (norm + 1e-6), 1.0);
  new_p0, new_m0, new_v0 = adamw(p0, g0 * clip, m0, v0);
  new_p1, new_m1, new_v1 = adamw(p1, g1 * clip, m1, v1);
  new_p2, new_m2, new_v2 = adamw(p2, g2 * clip, m2, v2);
  new_p3, new_m3, new_v3 = adamw(p3, g3 * clip, m3, v3);
}
