# Scale each channel and change the layout from NCHW to NHWC.
Inputs:
  x: bfloat16[N, C, H, W]
  scale: bfloat16[C]
Outputs:
  y: bfloat16

%kernel_math {
  y = permute(x * scale[:, None, None], [0, 2, 3, 1]);
}
%schedule {
  reset
  variant
  assume N >= 1
  assume C >= 1
  assume H >= 1
  assume W >= 1
  assume W % 8 == 0
  assume C % 8 == 0
  recompute
  cache-after x,as=x.tile
  set-memory x.tile,shared
  merge x.tile,2
  split x.tile,1,64
  split x.tile,3,64
  reorder x.tile,0,3,1,2,4
  merge x.tile,0
  merge x.tile,0
  split x.tile,2,8
  split x.tile,1,8
  reorder x.tile,0,1,3,2,4
  swizzle x.tile,1
  reorder x.tile,0,3,1,2,4
  merge x.tile,1
  merge x.tile,1
  split x.tile,1,256
  parallelize x.tile,0,BIDx
  parallelize x.tile,1,Unroll
  parallelize x.tile,2,TIDx
  parallelize x.tile,3,Vectorize
  merge y,1
  split y,2,64
  split y,1,64
  reorder y,0,1,3,2,4
  merge y,0
  merge y,0
  split y,2,8
  split y,2,8
  reorder y,0,2,1,3,4
  merge y,1
  merge y,1
  split y,1,256
  parallelize y,0,BIDx
  parallelize y,1,Unroll
  parallelize y,2,TIDx
  parallelize y,3,Vectorize
  segment y
  inline x.tile,1
  variant
  recompute
  cache-after x,as=x.tile
  set-memory x.tile,shared
  merge x.tile,2
  split x.tile,1,64
  split x.tile,3,64
  reorder x.tile,0,3,1,2,4
  merge x.tile,0
  merge x.tile,0
  swizzle x.tile,1
  merge x.tile,1
  split x.tile,1,256
  parallelize x.tile,0,BIDx
  parallelize x.tile,1,Unroll
  parallelize x.tile,2,TIDx
  merge y,1
  split y,2,64
  split y,1,64
  reorder y,0,1,3,2,4
  merge y,0
  merge y,0
  split y,2,32
  reorder y,0,2,1,3
  merge y,1
  merge y,1
  split y,1,256
  parallelize y,0,BIDx
  parallelize y,1,Unroll
  parallelize y,2,TIDx
  segment y
  inline x.tile,1
  variant
  recompute
  cache-after x,as=x.tile
  set-memory x.tile,shared
  merge x.tile,2
  split x.tile,1,64
  split x.tile,3,64
  reorder x.tile,0,3,1,2,4
  merge x.tile,0
  merge x.tile,0
  swizzle x.tile,1
  merge x.tile,1
  split x.tile,1,256
  parallelize x.tile,0,BIDx
  parallelize x.tile,1,Unroll
  parallelize x.tile,2,TIDx
  merge y,1
  split y,2,64
  split y,1,64
  reorder y,0,1,3,2,4
  merge y,0
  merge y,0
  split y,2,32
  reorder y,0,2,1,3
  merge y,1
  merge y,1
  split y,1,256
  parallelize y,0,BIDx
  parallelize y,1,Unroll
  parallelize y,2,TIDx
  segment y
  inline x.tile,1
}
