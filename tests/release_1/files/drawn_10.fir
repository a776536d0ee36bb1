Inputs:
  x0: float[1, N0] strided(0)
Outputs:
  t0
  t2

%kernel_math {
  t0 = reshape(x0, [1, 4, (N0) / 4]);
  t1 = pad(x0, [[0, 0], [0, 2]], value=1);
  t2 = pad(t1, [[1, 0], [2, 0]], value=0);
}
%schedule {
  cache-after t0.2
  cache-before t2
  split t1,-1,1,outer
  split t1,2,64,outer
  swizzle t1,0
  propagate-from t1
  parallelize t1,2,BIDx
  parallelize t1,1,Unswitch
  parallelize t1,3,TIDx
  parallelize t1,0,BIDy
  parallelize-like t1
  recompute
  segment t0.2
  inline-most
  assume N0 <= 64
  parallelize-like t2.cache
}
