# Batch norm in training, channels last: a normalization over the outer axes.
Inputs:
  x: half[N, H, W, C]
  w: float[C]
  b: float[C]
Outputs:
  y: half
  mu
  variance

%kernel_math {
  mu = mean(x, axis=[0, 1, 2]);
  variance = var(x, axis=[0, 1, 2]);
  y = (x - mu) * rsqrt(variance + 1e-5) * w + b;
}
%schedule {
  reset
  variant
  assume N >= 1
  assume H >= 1
  assume W >= 1
  assume C >= 1
  assume C % 8 == 0
  recompute
  reorder mu.2,3,0,1,2
  merge mu.2,1
  merge mu.2,1
  split mu.2,1,32
  split mu.2,1,max(1, min(264 / (ceilDiv(C / 8, 8)), (H * N * W) / 512))
  split mu.2,1,8
  rfactor mu.2,1,2,4,as=mu.2.partial
  split mu.2.partial,0,8
  split mu.2.partial,0,8
  reorder mu.2.partial,0,1,5,6,3,4,2
  parallelize mu.2.partial,0,BIDx
  parallelize mu.2.partial,1,TIDx
  parallelize mu.2.partial,2,BIDy
  parallelize mu.2.partial,3,TIDy
  parallelize mu.2.partial,5,Unroll
  parallelize mu.2.partial,6,Vectorize
  resident-blocks mu.2.partial,2
  reorder variance.1,3,0,1,2
  merge variance.1,1
  merge variance.1,1
  split variance.1,1,32
  split variance.1,1,max(1, min(264 / (ceilDiv(C / 8, 8)), (H * N * W) / 512))
  split variance.1,1,8
  rfactor variance.1,1,2,4,as=variance.1.partial
  split variance.1.partial,0,8
  split variance.1.partial,0,8
  reorder variance.1.partial,0,1,5,6,3,4,2
  parallelize variance.1.partial,0,BIDx
  parallelize variance.1.partial,1,TIDx
  parallelize variance.1.partial,2,BIDy
  parallelize variance.1.partial,3,TIDy
  parallelize variance.1.partial,5,Unroll
  parallelize variance.1.partial,6,Vectorize
  segment mu.2.partial,variance.1.partial
  split mu.2,1,128
  split mu.2,1,3
  split mu.2,0,8
  reorder mu.2,0,1,4,2,3
  parallelize mu.2,0,BIDx
  parallelize mu.2,1,TIDx
  parallelize mu.2,2,TIDy
  parallelize mu.2,4,Unroll
  split variance.1,1,128
  split variance.1,1,3
  split variance.1,0,8
  reorder variance.1,0,1,4,2,3
  parallelize variance.1,0,BIDx
  parallelize variance.1,1,TIDx
  parallelize variance.1,2,TIDy
  parallelize variance.1,4,Unroll
  split mu,0,8
  parallelize mu,0,BIDx
  parallelize mu,1,TIDx
  split variance,0,8
  parallelize variance,0,BIDx
  parallelize variance,1,TIDx
  segment mu.2,mu,variance.2,variance
  merge y,0
  merge y,0
  merge y,0
  split y,0,8
  split y,0,128
  split y,0,4
  reorder y,0,2,1,3
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  parallelize y,2,Unroll
  parallelize y,3,Vectorize
  segment y
  inline mu.2,2
  inline variance.1,2
  variant
  recompute
  reorder mu.2,3,0,1,2
  merge mu.2,1
  merge mu.2,1
  split mu.2,1,32
  split mu.2,1,max(1, min(264 / (max(1, ceilDiv(C, 64))), (H * N * W) / 512))
  split mu.2,1,8
  rfactor mu.2,1,2,4,as=mu.2.partial
  split mu.2.partial,0,8
  split mu.2.partial,0,8
  reorder mu.2.partial,0,1,5,6,3,4,2
  parallelize mu.2.partial,0,BIDx
  parallelize mu.2.partial,1,TIDx
  parallelize mu.2.partial,2,BIDy
  parallelize mu.2.partial,3,TIDy
  parallelize mu.2.partial,5,Unroll
  parallelize mu.2.partial,6,Vectorize
  resident-blocks mu.2.partial,2
  reorder variance.1,3,0,1,2
  merge variance.1,1
  merge variance.1,1
  split variance.1,1,32
  split variance.1,1,max(1, min(264 / (max(1, ceilDiv(C, 64))), (H * N * W) / 512))
  split variance.1,1,8
  rfactor variance.1,1,2,4,as=variance.1.partial
  split variance.1.partial,0,8
  split variance.1.partial,0,8
  reorder variance.1.partial,0,1,5,6,3,4,2
  parallelize variance.1.partial,0,BIDx
  parallelize variance.1.partial,1,TIDx
  parallelize variance.1.partial,2,BIDy
  parallelize variance.1.partial,3,TIDy
  parallelize variance.1.partial,5,Unroll
  parallelize variance.1.partial,6,Vectorize
  segment mu.2.partial,variance.1.partial
  split mu.2,1,128
  split mu.2,1,3
  split mu.2,0,8
  reorder mu.2,0,1,4,2,3
  parallelize mu.2,0,BIDx
  parallelize mu.2,1,TIDx
  parallelize mu.2,2,TIDy
  parallelize mu.2,4,Unroll
  split variance.1,1,128
  split variance.1,1,3
  split variance.1,0,8
  reorder variance.1,0,1,4,2,3
  parallelize variance.1,0,BIDx
  parallelize variance.1,1,TIDx
  parallelize variance.1,2,TIDy
  parallelize variance.1,4,Unroll
  split mu,0,8
  parallelize mu,0,BIDx
  parallelize mu,1,TIDx
  split variance,0,8
  parallelize variance,0,BIDx
  parallelize variance,1,TIDx
  segment mu.2,mu,variance.2,variance
  merge y,0
  merge y,0
  merge y,0
  split y,0,8
  split y,0,128
  split y,0,4
  reorder y,0,2,1,3
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  parallelize y,2,Unroll
  parallelize y,3,Vectorize
  segment y
  inline mu.2,2
  inline variance.1,2
  variant
  recompute
  reorder mu.2,3,0,1,2
  merge mu.2,1
  merge mu.2,1
  split mu.2,1,8
  split mu.2,1,max(1, min(264 / (max(1, ceilDiv(C, 32))), (H * N * W) / 128))
  split mu.2,1,16
  rfactor mu.2,1,2,4,as=mu.2.partial
  split mu.2.partial,0,32
  reorder mu.2.partial,0,1,4,5,2,3
  parallelize mu.2.partial,0,BIDx
  parallelize mu.2.partial,1,TIDx
  parallelize mu.2.partial,2,BIDy
  parallelize mu.2.partial,3,TIDy
  parallelize mu.2.partial,5,Unroll
  resident-blocks mu.2.partial,2
  reorder variance.1,3,0,1,2
  merge variance.1,1
  merge variance.1,1
  split variance.1,1,8
  split variance.1,1,max(1, min(264 / (max(1, ceilDiv(C, 32))), (H * N * W) / 128))
  split variance.1,1,16
  rfactor variance.1,1,2,4,as=variance.1.partial
  split variance.1.partial,0,32
  reorder variance.1.partial,0,1,4,5,2,3
  parallelize variance.1.partial,0,BIDx
  parallelize variance.1.partial,1,TIDx
  parallelize variance.1.partial,2,BIDy
  parallelize variance.1.partial,3,TIDy
  parallelize variance.1.partial,5,Unroll
  segment mu.2.partial,variance.1.partial
  split mu.2,1,64
  split mu.2,1,3
  split mu.2,0,8
  reorder mu.2,0,1,4,2,3
  parallelize mu.2,0,BIDx
  parallelize mu.2,1,TIDx
  parallelize mu.2,2,TIDy
  parallelize mu.2,4,Unroll
  split variance.1,1,64
  split variance.1,1,3
  split variance.1,0,8
  reorder variance.1,0,1,4,2,3
  parallelize variance.1,0,BIDx
  parallelize variance.1,1,TIDx
  parallelize variance.1,2,TIDy
  parallelize variance.1,4,Unroll
  split mu,0,8
  parallelize mu,0,BIDx
  parallelize mu,1,TIDx
  split variance,0,8
  parallelize variance,0,BIDx
  parallelize variance,1,TIDx
  segment mu.2,mu,variance.2,variance
  merge y,0
  merge y,0
  merge y,0
  split y,0,128
  split y,0,4
  reorder y,0,2,1
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  parallelize y,2,Unroll
  segment y
  inline mu.2,2
  inline variance.1,2
}
