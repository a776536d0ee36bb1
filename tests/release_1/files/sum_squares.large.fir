# The sum of all squares, as in a gradient norm.
Inputs:
  x: bfloat16[M, N]
Outputs:
  y

%kernel_math {
  y = sum(x * x);
}
%schedule {
  reset
  variant
  assume M >= 1
  recompute
  merge y,0
  split y,0,8
  split y,0,256
  split y,0,4
  split y,0,1056
  rfactor y,0,2,3,4,as=y.partial
  reorder y.partial,1,3,0,2,4
  parallelize y.partial,0,BIDy
  parallelize y.partial,1,TIDx
  parallelize y.partial,3,Unswitch
  parallelize y.partial,4,Vectorize
  segment y.partial
  split y,0,544
  split y,0,2
  reorder y,2,0,1
  parallelize y,0,TIDx
  parallelize y,2,Unswitch
  segment y
  variant
  recompute
  merge y,0
  split y,0,256
  split y,0,8
  split y,0,1056
  rfactor y,0,2,3,as=y.partial
  reorder y.partial,1,3,0,2
  parallelize y.partial,0,BIDy
  parallelize y.partial,1,TIDx
  parallelize y.partial,3,Unswitch
  segment y.partial
  split y,0,544
  split y,0,2
  reorder y,2,0,1
  parallelize y,0,TIDx
  parallelize y,2,Unswitch
  segment y
}
