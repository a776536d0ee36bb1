Inputs:
  x0: float[N0] strided(0)
  x1: float[N1]
  x2: int[N1]
Outputs:
  t0: float
  t4: float inplace(x0)

%kernel_math {
  t0 = exp2(((x0 * 1.0) / (abs((x0 * 1.0)) * 2.0 + 1.0)));
  t1 = atan((x0 * 1.0));
  t2 = t1 - x0;
  t3 = tanh((t2 * 1.0));
  t4 = scatter(t3, x2, x1, axis=0, accumulate=true);
}
%schedule {
  parallelize t4,0,Serial
  split t4,-1,4
  parallelize t4,0,BIDz
  compute-at x2,t4,1
}
