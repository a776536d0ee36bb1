Inputs:
  x0: float[N0, 8, N1]
  x1: double
  x2: int64[N0, N2, N1]
  x3: int64[N0, N2, N1] order(0, 2, 1)
  x4: int64[N0, N2, N1]
Outputs:
  t4: float

%kernel_math {
  t0 = x0 / (abs(x1 * 1.0) + 1);
  t1 = gather(t0, x2, axis=1);
  t2 = gather(t1, x3, axis=2);
  t3 = gather(t2, x4, axis=0);
  t4 = permute(t3, [0, 1, 2]);
}
%schedule {
  propagate-from t2
  inline t4,-1
  split t0,1,2
  computeAt t3,t4,2
  merge x3,0
}
