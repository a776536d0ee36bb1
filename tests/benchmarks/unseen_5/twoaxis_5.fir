# sizes: M=5120 N=13824
# tiny: M=40 N=108
# data: act_norm = 0.5 + 4 * torch.rand(shape)
# Pruning scores by relative importance: a weight's share of its row's and its column's magnitude, times the root of its input's norm.
Inputs:
  w: half[M, N]
  act_norm: float[N]
Outputs:
  score: float
  channel_score: float

%kernel_math {
  a = abs(w);
  share = a / sum(a, axis=1, keepdims=true) + a / sum(a, axis=0, keepdims=true);
  score = share * sqrt(act_norm);
  channel_score = sum(score, axis=0);
}
