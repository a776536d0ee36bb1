# The sum of each column: a reduction over the outer axis.
Inputs:
  x: bfloat16[M, N]
Outputs:
  y: bfloat16

%kernel_math {
  y = sum(x, axis=0);
}
%schedule {
  reset
  variant
  assume M >= 1
  assume N >= 1
  assume N % 8 == 0
  recompute
  reorder y.2,1,0
  split y.2,1,8
  split y.2,1,max(1, min(528 / (ceilDiv(N / 8, 32)), M / 128))
  split y.2,1,2
  rfactor y.2,1,2,4,as=y.2.partial
  split y.2.partial,0,8
  split y.2.partial,0,32
  reorder y.2.partial,0,1,5,6,3,4,2
  parallelize y.2.partial,0,BIDx
  parallelize y.2.partial,1,TIDx
  parallelize y.2.partial,2,BIDy
  parallelize y.2.partial,3,TIDy
  parallelize y.2.partial,5,Unroll
  parallelize y.2.partial,6,Vectorize
  prefetch y.2.partial,4
  resident-blocks y.2.partial,4
  segment y.2.partial
  split y.2,1,16
  split y.2,1,3
  split y.2,0,32
  reorder y.2,0,1,4,2,3
  parallelize y.2,0,BIDx
  parallelize y.2,1,TIDx
  parallelize y.2,2,TIDy
  parallelize y.2,4,Unroll
  split y,0,32
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  segment y
  inline y.2,2
  variant
  recompute
  reorder y.2,1,0
  split y.2,1,8
  split y.2,1,8
  split y.2,1,max(1, min(528 / (max(1, ceilDiv(N, 32))), M / 1024))
  split y.2,1,2
  rfactor y.2,1,2,4,as=y.2.partial
  merge y.2,1
  reorder y.2.partial,1,2,3,4,5,0
  merge y.2.partial,4
  split y.2.partial,4,8
  split y.2.partial,4,32
  reorder y.2.partial,4,5,2,3,0,1,6
  parallelize y.2.partial,0,BIDx
  parallelize y.2.partial,1,TIDx
  parallelize y.2.partial,2,BIDy
  parallelize y.2.partial,3,TIDy
  parallelize y.2.partial,5,Unroll
  parallelize y.2.partial,6,Vectorize
  prefetch y.2.partial,4
  resident-blocks y.2.partial,4
  segment y.2.partial
  split y.2,1,8
  split y.2,1,4
  split y.2,0,32
  reorder y.2,0,1,4,2,3
  parallelize y.2,0,BIDx
  parallelize y.2,1,TIDx
  parallelize y.2,2,TIDy
  parallelize y.2,4,Unroll
  split y,0,32
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  segment y
  inline y.2,2
  variant
  recompute
  reorder y.2,1,0
  split y.2,1,8
  split y.2,1,max(1, min(528 / (max(1, ceilDiv(N, 32))), M / 128))
  split y.2,1,4
  rfactor y.2,1,2,4,as=y.2.partial
  split y.2.partial,0,32
  reorder y.2.partial,0,1,4,5,2,3
  parallelize y.2.partial,0,BIDx
  parallelize y.2.partial,1,TIDx
  parallelize y.2.partial,2,BIDy
  parallelize y.2.partial,3,TIDy
  parallelize y.2.partial,5,Unroll
  prefetch y.2.partial,4
  resident-blocks y.2.partial,4
  segment y.2.partial
  split y.2,1,4
  split y.2,0,256
  parallelize y.2,0,BIDx
  parallelize y.2,1,TIDx
  parallelize y.2,3,Unroll
  split y,0,256
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  segment y
  inline y.2,2
}
