Inputs:
  x0: uint32[N1, N1, N2, N3]
  x1: bfloat16[N1, N1, N2, 1]
Outputs:
  t0: uint32 inplace(x0)
  t1: half order(2, 1, 3, 0)

%kernel_math {
  t0 = 2 - x0;
  t1 = x0 / (abs(x1 * 1.0) + 1);
}
%schedule {
  cache-after t1.1
  split t1.6,2,2
  propagate-from t1.6
  parallelize t1.6,0,TIDx
  parallelize t1.6,2,BIDx
  parallelize t1.6,4,TIDy
  parallelize-like t1.6
  recompute t1
  inline-at t1.2,2
  replace-sizes
}
