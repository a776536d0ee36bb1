# Layer norm forward, keeping the mean and 1/stddev for the backward pass.
Inputs:
  x: bfloat16[M, N]
  w: bfloat16[N]
  b: bfloat16[N]
Outputs:
  y: bfloat16
  mu
  rstd

%kernel_math {
  mu = mean(x, axis=1, keepdims=true);
  d = x - mu;
  rstd = rsqrt(mean(d * d, axis=1, keepdims=true) + 1e-5);
  y = d * rstd * w + b;
}
%schedule {
  reset
  recompute
  split mu.2,1,4
  split mu.2,0,32
  reorder mu.2,0,1,3,2
  parallelize mu.2,0,BIDx
  parallelize mu.2,1,TIDy
  parallelize mu.2,2,TIDx
  parallelize mu.2,3,Unroll
  split rstd.2,1,4
  split rstd.2,0,32
  reorder rstd.2,0,1,3,2
  parallelize rstd.2,0,BIDx
  parallelize rstd.2,1,TIDy
  parallelize rstd.2,2,TIDx
  parallelize rstd.2,3,Unroll
  split mu,0,32
  parallelize mu,0,BIDx
  parallelize mu,1,TIDy
  split rstd,0,32
  parallelize rstd,0,BIDx
  parallelize rstd,1,TIDy
  cache-before y,as=y.tile
  set-memory y.tile,shared
  split y,0,32
  merge y,1
  split y,1,8
  split y,1,4
  split y,1,32
  reorder y,0,2,3,1,4
  parallelize y,0,BIDx
  parallelize y,1,TIDy
  parallelize y,2,TIDx
  parallelize y,3,Unroll
  parallelize y,4,Vectorize
  split y.tile,1,4
  split y.tile,0,32
  reorder y.tile,0,1,3,2
  parallelize y.tile,0,BIDx
  parallelize y.tile,1,TIDy
  parallelize y.tile,2,TIDx
  parallelize y.tile,3,Unroll
  reorder y.tile,0,1,3,2
  segment mu,rstd,y
  inline mu.2,2
  inline rstd.2,2
  inline y.tile,1
}
