# sizes: N=8192
# tiny: N=56
# data: sim = 0.1 * torch.randn(shape) + 0.3 * torch.eye(N)
# data: scale = 14.3
# CLIP's symmetric contrastive loss and its gradient: cross entropy against the diagonal, along the rows and along the columns.
Inputs:
  sim: float[N, N]
  scale: double
Outputs:
  loss: float
  dsim: bfloat16

%kernel_math {
  z = scale * sim;
  row_top = max(z, axis=1, keepdims=true);
  col_top = max(z, axis=0, keepdims=true);
  row_lse = row_top + log(sum(exp(z - row_top), axis=1, keepdims=true));
  col_lse = col_top + log(sum(exp(z - col_top), axis=0, keepdims=true));
  match = iota(N)[:, None] == iota(N)[None, :];
  loss = 0.5 * (mean(row_lse) + mean(col_lse)) - sum(where(match, z, 0.0)) / N;
  dsim = scale * (0.5 * (exp(z - row_lse) + exp(z - col_lse)) - where(match, 1.0, 0.0)) / N;
}
