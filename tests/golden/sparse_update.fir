# RUN: fusec explain %s --reference updated
# RUN: fusec print-transforms %s --merge updated,0 --split updated,0,128 --propagate-from updated
# RUN: fusec compile %s --merge updated,0 --split updated,0,128 --propagate-from updated --inline-most --parallelize updated,0,BIDx --parallelize updated,1,TIDx --emit loops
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
