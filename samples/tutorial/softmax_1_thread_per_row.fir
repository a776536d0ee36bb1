# A thread for each row, which it reads three times.
Inputs:
  x: bfloat16[M, 4096]
Outputs:
  y: bfloat16

%kernel_math {
  peak = max(x, axis=1);
  e = exp(x - peak[:, None]);
  total = sum(e, axis=1);
  y = e / total[:, None];
}

%schedule {
  recompute
  split y,0,128
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  propagate-from y
  parallelize-like y
  inline-at y,2
}
