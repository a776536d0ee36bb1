Inputs:
  x0: half[16, N0]
Outputs:
  t0: index
  t1

%kernel_math {
  t0 = signbit(x0 + 0.5);
  t1 = x0[:(16) / 2];
}
%schedule {
  split t0.3,-1,4
  merge t0.3,0
  resize t0.3,-1,2,0
  split t0.3,0,2
  parallelize t0.3,1,TIDx
  parallelize-like t0.3
}
