# Layer norm backward: row and column reductions over the same inputs.
Inputs:
  dy: bfloat16[M, N]
  x: bfloat16[M, N]
  mu: float[M, 1]
  rstd: float[M, 1]
  w: bfloat16[N]
Outputs:
  dx: bfloat16
  dw: bfloat16
  db: bfloat16

%kernel_math {
  n = (x - mu) * rstd;
  g = dy * w;
  dx = rstd * (g - mean(g, axis=1, keepdims=true) - n * mean(g * n, axis=1, keepdims=true));
  dw = sum(dy * n, axis=0);
  db = sum(dy, axis=0);
}
%schedule {
  reset
  recompute
  split dx.1,0,264
  split dx.1,0,4
  align dx.1,2,8
  split dx.1,3,8
  split dx.1,3,64
  reorder dx.1,2,1,0,4,3,5
  parallelize dx.1,0,BIDx
  parallelize dx.1,1,TIDy
  parallelize dx.1,3,TIDx
  parallelize dx.1,4,Unroll
  parallelize dx.1,5,Vectorize
  prefetch dx.1,2
  resident-blocks dx.1,2
  split dx.6,0,264
  split dx.6,0,4
  align dx.6,2,8
  split dx.6,3,8
  split dx.6,3,64
  reorder dx.6,2,1,0,4,3,5
  parallelize dx.6,0,BIDx
  parallelize dx.6,1,TIDy
  parallelize dx.6,3,TIDx
  parallelize dx.6,4,Unroll
  parallelize dx.6,5,Vectorize
  split dw.2,0,264
  split dw.2,0,4
  rfactor dw.2,0,1,as=dw.2.partial
  align dw.2.partial,2,8
  split dw.2.partial,3,8
  split dw.2.partial,3,64
  reorder dw.2.partial,2,1,0,4,3,5
  parallelize dw.2.partial,0,BIDx
  parallelize dw.2.partial,1,TIDy
  parallelize dw.2.partial,3,TIDx
  parallelize dw.2.partial,4,Unroll
  parallelize dw.2.partial,5,Vectorize
  split db.1,0,264
  split db.1,0,4
  rfactor db.1,0,1,as=db.1.partial
  align db.1.partial,2,8
  split db.1.partial,3,8
  split db.1.partial,3,64
  reorder db.1.partial,2,1,0,4,3,5
  parallelize db.1.partial,0,BIDx
  parallelize db.1.partial,1,TIDy
  parallelize db.1.partial,3,TIDx
  parallelize db.1.partial,4,Unroll
  parallelize db.1.partial,5,Vectorize
  split dx,0,264
  split dx,0,4
  align dx,2,8
  split dx,3,8
  split dx,3,64
  reorder dx,2,1,0,4,3,5
  parallelize dx,0,BIDx
  parallelize dx,1,TIDy
  parallelize dx,3,TIDx
  parallelize dx,4,Unroll
  parallelize dx,5,Vectorize
  segment dx,dw.2.partial,db.1.partial
  split dw.2,0,128
  split dw.2,0,3
  split dw.2,3,8
  reorder dw.2,3,4,2,0,1
  parallelize dw.2,0,BIDx
  parallelize dw.2,1,TIDx
  parallelize dw.2,2,TIDy
  parallelize dw.2,4,Unroll
  split db.1,0,128
  split db.1,0,3
  split db.1,3,8
  reorder db.1,3,4,2,0,1
  parallelize db.1,0,BIDx
  parallelize db.1,1,TIDx
  parallelize db.1,2,TIDy
  parallelize db.1,4,Unroll
  split dw,0,8
  parallelize dw,0,BIDx
  parallelize dw,1,TIDx
  split db,0,8
  parallelize db,0,BIDx
  parallelize db,1,TIDx
  segment dw,db
  inline dx.1,3
  inline dx.6,3
  inline dw.2,2
  inline db.1,2
}
