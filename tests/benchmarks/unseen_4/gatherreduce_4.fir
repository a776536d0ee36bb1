# sizes: R=8000000 B=16384 F=39 D=64
# tiny: R=500 B=9 F=7 D=16
# data: ids = torch.randperm(R)[:B * F]
# touched: table = B * F / R
# touched: first = B * F / R
# A factorisation machine on Criteo's 39 fields: first-order weights, plus pairwise terms as the square of sums less the sum of squares.
Inputs:
  table: float[R, D]
  first: float[R]
  ids: int64[B, F]
Outputs:
  interaction: float
  logit: float

%kernel_math {
  e = index_select(table, ids, axis=0);
  s = sum(e, axis=1);
  interaction = 0.5 * (s * s - sum(e * e, axis=1));
  logit = sum(index_select(first, ids, axis=0), axis=1) + sum(interaction, axis=1);
}
