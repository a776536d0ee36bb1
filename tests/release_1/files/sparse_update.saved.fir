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
%schedule {
  reset
  variant
  assume V >= 1
  assume D >= 1
  assume K >= 1
  assume D % 4 == 0
  recompute
  merge updated,0
  split updated,0,128
  split updated,0,4
  reorder updated,0,2,1
  parallelize updated,0,BIDx
  parallelize updated,1,TIDx
  parallelize updated,2,Unroll
  segment updated
  variant
  recompute
  merge updated,0
  split updated,0,128
  split updated,0,4
  reorder updated,0,2,1
  parallelize updated,0,BIDx
  parallelize updated,1,TIDx
  parallelize updated,2,Unroll
  segment updated
  variant
  recompute
  merge updated,0
  split updated,0,128
  split updated,0,4
  reorder updated,0,2,1
  parallelize updated,0,BIDx
  parallelize updated,1,TIDx
  parallelize updated,2,Unroll
  segment updated
}
