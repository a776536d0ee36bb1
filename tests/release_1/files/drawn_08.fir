Inputs:
  x0: half[N0, N1, 8, N2]
  x1: bfloat16[N0, N1, 8, N2] order(3, 0, 1, 2)
Outputs:
  t1

%kernel_math {
  t0 = cast(x0, double);
  t1 = x1 - t0;
}
%schedule {
  prefetch x1,0
  parallelize x1,0,BIDx
  assume N1 >= 1
  reset
  inline-most
  computeAt x0,t1,3
  assume N1 <= 64
}
