Inputs:
  x0: bfloat16[N0, N1, N2, 3]
  x1: int64[N0, N3, N2, 3]
Outputs:
  t0: bool
  t2: int order(0, 4, 2, 3, 1)
  t3
  t4
  t7

%kernel_math {
  t0 = sum(x0, axis=[2, 3], keepdims=true);
  t1 = gather(x0, (N1 - 1 - x1), axis=1);
  t2 = reshape(t1, [N0, N3, N2, 3, -1]);
  t3 = var(t0, axis=[1]);
  t4 = mean(t3, axis=[1], keepdims=true);
  t5 = reshape(t4, [N0, 1]);
  t6 = max(t5, t3);
  t7 = reshape(t6, [N0, N0, -1, 1]);
}
%schedule {
  split t2,2,5
  split t2,5,32,outer
  propagate-from t2
  parallelize t2,4,TIDx
  parallelize t2,6,Serial
  parallelize t2,1,BIDx
  parallelize-like t2
  parallelize t2,5,Unswitch
  set-memory t4.1,shared
  segment t4
  inline-most
  prefetch t2,-1
}
