# sizes: N=169343 C=256
# tiny: N=131 C=24
# data: keep = torch.rand(shape) < 0.5
# A GCN on ogbn-arxiv: BatchNorm1d over all nodes in training, ReLU, and dropout from a saved mask.
Inputs:
  h: float[N, C]
  gamma: float[C]
  beta: float[C]
  keep: bool[N, C]
Outputs:
  out: float
  save_mean: float
  save_invstd: float

%kernel_math {
  save_mean = sum(h, axis=0) / N;
  centred = h - save_mean;
  save_invstd = 1.0 / sqrt(sum(centred * centred, axis=0) / N + 1e-5);
  out = where(keep, relu(centred * save_invstd * gamma + beta) * 2.0, 0.0);
}
