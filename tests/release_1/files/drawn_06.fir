Inputs:
  x0: float[N0, N1, N2]
  x1: float[N0, N1, N3]
  x2: int64[N0, N1, N3]
  x3: bool[N0, N1, N3] strided(2)
Outputs:
  t1: float8_e5m2

%kernel_math {
  t0 = scatter(x0, x2, x1, axis=2, mask=x3);
  t1 = t0[:, 8:];
}
%schedule {
  merge x1,1
  split x1,0,1,outer
  merge x1,0
  propagate-from x1
  parallelize x1,1,TIDx
  parallelize x1,0,Unswitch
  parallelize-like x1
  inline-most
}
