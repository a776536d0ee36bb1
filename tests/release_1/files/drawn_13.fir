Inputs:
  x0: float[N0]
Outputs:
  t0: float
  t1
  t4
  t5: float
  t6
  t9: float
  t10

%kernel_math {
  t0 = min(x0, axis=[0], keepdims=true);
  t1 = x0[1:-1];
  t2 = t1[::2];
  t3 = isreal(t2 + 0.5);
  t4 = argmax(where(t3 > 2, inf, t3), axis=[0]);
  t5 = isnan(log(t4 * 1.0));
  t6 = argmin(t1, axis=[0]);
  t7 = t1[8:];
  t8 = reshape(t7, [(N0 - min(10, N0)) / 2, 2]);
  t9 = reshape(t8, [2, (N0 - min(10, N0)) / 2]);
  t10 = t9[1:-1];
}
%schedule {
  split t0,-1,5
  merge t0,0
  propagate-from t0
  parallelize t0,0,BIDx
  parallelize-like t0
  recompute
  segment t5
}
