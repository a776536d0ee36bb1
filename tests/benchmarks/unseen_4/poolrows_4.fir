# sizes: R=2000000 B=200000 D=128
# tiny: R=90 B=11 D=32
# data: row = torch.randperm(R)[:B]
# data: moment = 0.1 + torch.rand(shape)
# data: lr = 0.05
# touched: table = B / R
# touched: table1 = B / R
# touched: moment = B / R
# touched: moment1 = B / R
# Row-wise Adagrad with weight decay on the distinct rows of a recommender's embedding table that a batch used, in place.
Inputs:
  table: float[R, D]
  moment: float[R]
  row: int64[B]
  grad: bfloat16[B, D]
  lr: double
Outputs:
  table1: float inplace(table)
  moment1: float inplace(moment)

%kernel_math {
  old = index_select(table, row, axis=0);
  g = grad + 0.01 * old;
  m = index_select(moment, row, axis=0) + mean(g * g, axis=1);
  new = old - lr * g / (sqrt(m) + 1e-8)[:, None];
  table1 = scatter(table, expand(row[:, None], [B, D]), new, axis=0);
  moment1 = scatter(moment, row, m, axis=0);
}
