# Softmax over each row.
Inputs:
  x: bfloat16[M, N]
Outputs:
  y: bfloat16

%kernel_math {
  e = exp(x - max(x, axis=1, keepdims=true));
  y = e / sum(e, axis=1, keepdims=true);
}
%schedule {
  reset
  one-pass y.1
  recompute
  split e.2,1,8
  split e.2,1,256
  split e.2,1,8,outer
  reorder e.2,0,1,3,2,4
  parallelize e.2,0,BIDx
  parallelize e.2,1,BIDy
  parallelize e.2,2,TIDx
  parallelize e.2,3,Unroll
  parallelize e.2,4,Vectorize
  cluster e.2,1
  split y,1,8
  split y,1,256
  split y,1,8,outer
  reorder y,0,1,3,2,4
  parallelize y,0,BIDx
  parallelize y,1,BIDy
  parallelize y,2,TIDx
  parallelize y,3,Unroll
  parallelize y,4,Vectorize
  cluster y,1
  segment y
  inline e.2,1
}
