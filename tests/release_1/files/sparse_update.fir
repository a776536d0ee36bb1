# A scatter loops over its index. In place, and fused with what computes the new rows,
# it is one kernel whose work grows with K, however many rows the table has.
Inputs:
  table: float[V, D]
  rows: int64[K]
  step: float[K, D]
  rate: float
Outputs:
  updated inplace(table)

%kernel_math {
  where_to = expand(rows[:, None], [K, D]);
  updated = scatter(table, where_to, -rate * step, axis=0, accumulate=true);
}
