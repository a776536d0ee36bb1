# sizes: M=11000 N=7168 K=64
# tiny: M=7 N=224 K=8
# data: outlier = torch.randperm(N)[:K].sort()[0]
# Mixed int8 in OPT-30B: layer norm, then known outlier channels are set aside in half precision and the rest get absmax int8 for each token.
Inputs:
  x: half[M, N]
  gamma: half[N]
  beta: half[N]
  outlier: int64[K]
Outputs:
  q: int8
  absmax: float
  aside: half

%kernel_math {
  centred = x - mean(x, axis=1, keepdims=true);
  normed = centred * rsqrt(mean(centred * centred, axis=1, keepdims=true) + 1e-5) * gamma + beta;
  aside = index_select(normed, outlier, axis=1);
  ordinary = normed * scatter(full([N], 1.0, float), outlier, full([K], 0.0, float), axis=0);
  absmax = max(abs(ordinary), axis=1);
  q = nearbyint(ordinary * (127.0 / absmax)[:, None]);
}
