# sizes: M=4096 N=4096
# tiny: M=40 N=56
# data: v = 0.1 + torch.rand(shape)
# data: lr = 0.02
# LAMB on one BERT-style matrix: Adam moments, then a trust ratio from the norms of the weights and of the update.
Inputs:
  w: float[M, N]
  g: half[M, N]
  m: float[M, N]
  v: float[M, N]
  lr: double
Outputs:
  w1: float inplace(w)
  m1: float inplace(m)
  v1: float inplace(v)

%kernel_math {
  m1 = 0.9 * m + 0.1 * g;
  v1 = 0.999 * v + 0.001 * g * g;
  update = m1 / (sqrt(v1) + 1e-6) + 0.01 * w;
  wn = sqrt(sum(w * w));
  un = sqrt(sum(update * update));
  trust = where(wn > 0.0 && un > 0.0, wn / un, 1.0);
  w1 = w - lr * trust * update;
}
