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
  variant
  assume M >= 1
  assume N >= 1
  assume N % 8 == 0
  recompute
  split dx.1,0,4
  split dx.1,0,57
  resize dx.1,3,0,4096 - N
  split dx.1,3,8
  split dx.1,3,64
  split dx.1,3,4,outer
  reorder dx.1,1,2,0,3,5,4,6
  parallelize dx.1,0,BIDx
  parallelize dx.1,1,TIDy
  parallelize dx.1,3,BIDy
  parallelize dx.1,4,TIDx
  parallelize dx.1,5,Unroll
  parallelize dx.1,6,Vectorize
  cluster dx.1,3
  prefetch dx.1,2
  resident-blocks dx.1,2
  split dx.6,0,4
  split dx.6,0,57
  resize dx.6,3,0,4096 - N
  split dx.6,3,8
  split dx.6,3,64
  split dx.6,3,4,outer
  reorder dx.6,1,2,0,3,5,4,6
  parallelize dx.6,0,BIDx
  parallelize dx.6,1,TIDy
  parallelize dx.6,3,BIDy
  parallelize dx.6,4,TIDx
  parallelize dx.6,5,Unroll
  parallelize dx.6,6,Vectorize
  cluster dx.6,3
  split dw.2,0,4
  split dw.2,0,57
  rfactor dw.2,0,2,as=dw.2.partial
  resize dw.2.partial,3,0,4096 - N
  split dw.2.partial,3,8
  split dw.2.partial,3,64
  split dw.2.partial,3,4,outer
  reorder dw.2.partial,1,2,0,3,5,4,6
  parallelize dw.2.partial,0,BIDx
  parallelize dw.2.partial,1,TIDy
  parallelize dw.2.partial,3,BIDy
  parallelize dw.2.partial,4,TIDx
  parallelize dw.2.partial,5,Unroll
  parallelize dw.2.partial,6,Vectorize
  cluster dw.2.partial,3
  split db.1,0,4
  split db.1,0,57
  rfactor db.1,0,2,as=db.1.partial
  resize db.1.partial,3,0,4096 - N
  split db.1.partial,3,8
  split db.1.partial,3,64
  split db.1.partial,3,4,outer
  reorder db.1.partial,1,2,0,3,5,4,6
  parallelize db.1.partial,0,BIDx
  parallelize db.1.partial,1,TIDy
  parallelize db.1.partial,3,BIDy
  parallelize db.1.partial,4,TIDx
  parallelize db.1.partial,5,Unroll
  parallelize db.1.partial,6,Vectorize
  cluster db.1.partial,3
  split dx,0,4
  split dx,0,57
  resize dx,3,0,4096 - N
  split dx,3,8
  split dx,3,64
  split dx,3,4,outer
  reorder dx,1,2,0,3,5,4,6
  parallelize dx,0,BIDx
  parallelize dx,1,TIDy
  parallelize dx,3,BIDy
  parallelize dx,4,TIDx
  parallelize dx,5,Unroll
  parallelize dx,6,Vectorize
  cluster dx,3
  segment dx,dw.2.partial,db.1.partial
  split dw.2,0,16
  split dw.2,0,4
  split dw.2,3,32
  reorder dw.2,3,4,2,0,1
  parallelize dw.2,0,BIDx
  parallelize dw.2,1,TIDx
  parallelize dw.2,2,TIDy
  parallelize dw.2,4,Unroll
  split db.1,0,16
  split db.1,0,4
  split db.1,3,32
  reorder db.1,3,4,2,0,1
  parallelize db.1,0,BIDx
  parallelize db.1,1,TIDx
  parallelize db.1,2,TIDy
  parallelize db.1,4,Unroll
  split dw,0,32
  parallelize dw,0,BIDx
  parallelize dw,1,TIDx
  split db,0,32
  parallelize db,0,BIDx
  parallelize db,1,TIDx
  segment dw,db
  inline dx.1,3
  inline dx.6,3
  inline dw.2,2
  inline db.1,2
  variant
  recompute
  align dx.1,0,8
  split dx.1,1,8
  split dx.1,1,512
  split dx.1,1,2
  reorder dx.1,0,3,1,2,4
  parallelize dx.1,0,BIDx
  parallelize dx.1,1,TIDx
  parallelize dx.1,3,Unswitch
  parallelize dx.1,4,Vectorize
  align dx.6,0,8
  split dx.6,1,8
  split dx.6,1,512
  split dx.6,1,2
  reorder dx.6,0,3,1,2,4
  parallelize dx.6,0,BIDx
  parallelize dx.6,1,TIDx
  parallelize dx.6,3,Unswitch
  parallelize dx.6,4,Vectorize
  align dx,0,8
  split dx,1,8
  split dx,1,512
  split dx,1,2
  reorder dx,0,3,1,2,4
  parallelize dx,0,BIDx
  parallelize dx,1,TIDx
  parallelize dx,3,Unswitch
  parallelize dx,4,Vectorize
  segment dx
  reorder dw.2,1,0
  split dw.2,1,8
  split dw.2,1,max(1, min(528 / (max(1, ceilDiv(N, 256))), M / 128))
  rfactor dw.2,1,3,as=dw.2.partial
  split dw.2.partial,0,8
  split dw.2.partial,0,32
  reorder dw.2.partial,0,1,4,5,3,2
  parallelize dw.2.partial,0,BIDx
  parallelize dw.2.partial,1,TIDx
  parallelize dw.2.partial,2,BIDy
  parallelize dw.2.partial,3,TIDy
  parallelize dw.2.partial,5,Vectorize
  prefetch dw.2.partial,4
  resident-blocks dw.2.partial,4
  reorder db.1,1,0
  split db.1,1,8
  split db.1,1,max(1, min(528 / (max(1, ceilDiv(N, 256))), M / 128))
  rfactor db.1,1,3,as=db.1.partial
  split db.1.partial,0,8
  split db.1.partial,0,32
  reorder db.1.partial,0,1,4,5,3,2
  parallelize db.1.partial,0,BIDx
  parallelize db.1.partial,1,TIDx
  parallelize db.1.partial,2,BIDy
  parallelize db.1.partial,3,TIDy
  parallelize db.1.partial,5,Vectorize
  segment dw.2.partial,db.1.partial
  split dw.2,1,16
  split dw.2,1,3
  split dw.2,0,32
  reorder dw.2,0,1,4,2,3
  parallelize dw.2,0,BIDx
  parallelize dw.2,1,TIDx
  parallelize dw.2,2,TIDy
  parallelize dw.2,4,Unroll
  split db.1,1,16
  split db.1,1,3
  split db.1,0,32
  reorder db.1,0,1,4,2,3
  parallelize db.1,0,BIDx
  parallelize db.1,1,TIDx
  parallelize db.1,2,TIDy
  parallelize db.1,4,Unroll
  split dw,0,32
  parallelize dw,0,BIDx
  parallelize dw,1,TIDx
  split db,0,32
  parallelize db,0,BIDx
  parallelize db,1,TIDx
  segment dw,db
  inline dx.1,1
  inline dx.6,1
  inline dw.2,2
  inline db.1,2
  variant
  recompute
  split dx.1,1,512
  split dx.1,1,4
  reorder dx.1,0,3,1,2
  parallelize dx.1,0,BIDx
  parallelize dx.1,1,TIDx
  parallelize dx.1,3,Unswitch
  split dx.6,1,512
  split dx.6,1,4
  reorder dx.6,0,3,1,2
  parallelize dx.6,0,BIDx
  parallelize dx.6,1,TIDx
  parallelize dx.6,3,Unswitch
  split dx,1,512
  split dx,1,4
  reorder dx,0,3,1,2
  parallelize dx,0,BIDx
  parallelize dx,1,TIDx
  parallelize dx,3,Unswitch
  segment dx
  reorder dw.2,1,0
  split dw.2,1,8
  split dw.2,1,max(1, min(528 / (max(1, ceilDiv(N, 32))), M / 128))
  split dw.2,1,2
  rfactor dw.2,1,2,4,as=dw.2.partial
  split dw.2.partial,0,32
  reorder dw.2.partial,0,1,4,5,2,3
  parallelize dw.2.partial,0,BIDx
  parallelize dw.2.partial,1,TIDx
  parallelize dw.2.partial,2,BIDy
  parallelize dw.2.partial,3,TIDy
  parallelize dw.2.partial,5,Unroll
  prefetch dw.2.partial,4
  resident-blocks dw.2.partial,4
  reorder db.1,1,0
  split db.1,1,8
  split db.1,1,max(1, min(528 / (max(1, ceilDiv(N, 32))), M / 128))
  split db.1,1,2
  rfactor db.1,1,2,4,as=db.1.partial
  split db.1.partial,0,32
  reorder db.1.partial,0,1,4,5,2,3
  parallelize db.1.partial,0,BIDx
  parallelize db.1.partial,1,TIDx
  parallelize db.1.partial,2,BIDy
  parallelize db.1.partial,3,TIDy
  parallelize db.1.partial,5,Unroll
  segment dw.2.partial,db.1.partial
  split dw.2,1,4
  split dw.2,0,256
  parallelize dw.2,0,BIDx
  parallelize dw.2,1,TIDx
  parallelize dw.2,3,Unroll
  split db.1,1,4
  split db.1,0,256
  parallelize db.1,0,BIDx
  parallelize db.1,1,TIDx
  parallelize db.1,3,Unroll
  split dw,0,256
  parallelize dw,0,BIDx
  parallelize dw,1,TIDx
  split db,0,256
  parallelize db,0,BIDx
  parallelize db,1,TIDx
  segment dw,db
  inline dx.1,1
  inline dx.6,1
  inline dw.2,2
  inline db.1,2
}
