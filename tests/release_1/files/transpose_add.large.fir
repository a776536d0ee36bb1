# Add a matrix to another's transpose.
Inputs:
  a: float[M, N]
  b: float[N, M]
Outputs:
  y

%kernel_math {
  y = a + permute(b, [1, 0]);
}
%schedule {
  reset
  recompute
  cache-after b,as=b.tile
  set-memory b.tile,shared
  split b.tile,0,64
  split b.tile,2,32
  reorder b.tile,1,2,0,3
  merge b.tile,1
  split b.tile,2,4
  split b.tile,0,4
  reorder b.tile,0,3,1,2,4
  swizzle b.tile,0
  reorder b.tile,2,0,1,3,4
  merge b.tile,0
  merge b.tile,0
  split b.tile,0,512
  reorder b.tile,2,0,1,3
  parallelize b.tile,0,BIDx
  parallelize b.tile,1,Unroll
  parallelize b.tile,2,TIDx
  parallelize b.tile,3,Vectorize
  split y,1,64
  split y,0,32
  reorder y,0,2,1,3
  merge y,0
  split y,2,4
  split y,2,8
  reorder y,0,2,1,3,4
  merge y,1
  merge y,1
  split y,1,512
  parallelize y,0,BIDx
  parallelize y,1,Unroll
  parallelize y,2,TIDx
  parallelize y,3,Vectorize
  segment y
  inline b.tile,1
}
