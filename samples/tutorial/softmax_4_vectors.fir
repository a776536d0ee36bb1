# Each load and store moves 16 bytes.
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
  cache-after x,as=row
  split y,1,8
  split y,1,256
  reorder y,0,2,1,3
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  propagate-from y
  parallelize-like y
  inline-at y,1
  parallelize row,2,Unroll
  parallelize row,3,Vectorize
  parallelize y,2,Unroll
  parallelize y,3,Vectorize
}
