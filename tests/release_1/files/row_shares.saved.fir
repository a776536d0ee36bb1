# Each element's share of its row, by softmax, and the total share of each column.
Inputs:
  x: float[M, N]
  temperature: float
Outputs:
  shares
  totals

%kernel_math {
  e = exp((x - max(x, axis=1, keepdims=true)) / temperature);
  shares = e / sum(e, axis=1, keepdims=true);
  totals = sum(shares, axis=0);
}
%schedule {
  reset
  variant
  assume M >= 1
  assume N >= 1
  assume N % 4 == 0
  recompute
  split e.1,0,4
  split e.1,0,57
  resize e.1,3,0,4096 - N
  split e.1,3,4
  split e.1,3,64
  split e.1,3,4,outer
  reorder e.1,1,2,0,3,5,4,6
  parallelize e.1,0,BIDx
  parallelize e.1,1,TIDy
  parallelize e.1,3,BIDy
  parallelize e.1,4,TIDx
  parallelize e.1,5,Unroll
  parallelize e.1,6,Vectorize
  cluster e.1,3
  prefetch e.1,2
  resident-blocks e.1,2
  split shares.1,0,4
  split shares.1,0,57
  resize shares.1,3,0,4096 - N
  split shares.1,3,4
  split shares.1,3,64
  split shares.1,3,4,outer
  reorder shares.1,1,2,0,3,5,4,6
  parallelize shares.1,0,BIDx
  parallelize shares.1,1,TIDy
  parallelize shares.1,3,BIDy
  parallelize shares.1,4,TIDx
  parallelize shares.1,5,Unroll
  parallelize shares.1,6,Vectorize
  cluster shares.1,3
  split totals,0,4
  split totals,0,57
  rfactor totals,0,2,as=totals.partial
  resize totals.partial,3,0,4096 - N
  split totals.partial,3,4
  split totals.partial,3,64
  split totals.partial,3,4,outer
  reorder totals.partial,1,2,0,3,5,4,6
  parallelize totals.partial,0,BIDx
  parallelize totals.partial,1,TIDy
  parallelize totals.partial,3,BIDy
  parallelize totals.partial,4,TIDx
  parallelize totals.partial,5,Unroll
  parallelize totals.partial,6,Vectorize
  cluster totals.partial,3
  split shares,0,4
  split shares,0,57
  resize shares,3,0,4096 - N
  split shares,3,4
  split shares,3,64
  split shares,3,4,outer
  reorder shares,1,2,0,3,5,4,6
  parallelize shares,0,BIDx
  parallelize shares,1,TIDy
  parallelize shares,3,BIDy
  parallelize shares,4,TIDx
  parallelize shares,5,Unroll
  parallelize shares,6,Vectorize
  cluster shares,3
  segment shares,totals.partial
  split totals,0,16
  split totals,0,4
  split totals,3,32
  reorder totals,3,4,2,0,1
  parallelize totals,0,BIDx
  parallelize totals,1,TIDx
  parallelize totals,2,TIDy
  parallelize totals,4,Unroll
  segment totals
  inline e.1,3
  inline shares.1,3
  variant
  recompute
  align e.1,0,4
  split e.1,1,4
  split e.1,1,512
  split e.1,1,4
  reorder e.1,0,3,1,2,4
  parallelize e.1,0,BIDx
  parallelize e.1,1,TIDx
  parallelize e.1,3,Unswitch
  parallelize e.1,4,Vectorize
  align shares.1,0,4
  split shares.1,1,4
  split shares.1,1,512
  split shares.1,1,4
  reorder shares.1,0,3,1,2,4
  parallelize shares.1,0,BIDx
  parallelize shares.1,1,TIDx
  parallelize shares.1,3,Unswitch
  parallelize shares.1,4,Vectorize
  align shares,0,4
  split shares,1,4
  split shares,1,512
  split shares,1,4
  reorder shares,0,3,1,2,4
  parallelize shares,0,BIDx
  parallelize shares,1,TIDx
  parallelize shares,3,Unswitch
  parallelize shares,4,Vectorize
  segment e.1,shares.1,shares
  reorder totals,1,0
  split totals,1,8
  split totals,1,max(1, min(528 / (max(1, ceilDiv(N, 128))), M / 128))
  split totals,1,2
  rfactor totals,1,2,4,as=totals.partial
  split totals.partial,0,4
  split totals.partial,0,32
  reorder totals.partial,0,1,5,6,3,4,2
  parallelize totals.partial,0,BIDx
  parallelize totals.partial,1,TIDx
  parallelize totals.partial,2,BIDy
  parallelize totals.partial,3,TIDy
  parallelize totals.partial,5,Unroll
  parallelize totals.partial,6,Vectorize
  prefetch totals.partial,4
  resident-blocks totals.partial,4
  segment totals.partial
  split totals,1,4
  split totals,1,4
  split totals,0,64
  reorder totals,0,1,4,2,3
  parallelize totals,0,BIDx
  parallelize totals,1,TIDx
  parallelize totals,2,TIDy
  parallelize totals,4,Unroll
  segment totals
  inline e.1,1
  inline shares.1,1
  variant
  recompute
  split e.1,1,512
  split e.1,1,8
  reorder e.1,0,3,1,2
  parallelize e.1,0,BIDx
  parallelize e.1,1,TIDx
  parallelize e.1,3,Unswitch
  split shares.1,1,512
  split shares.1,1,8
  reorder shares.1,0,3,1,2
  parallelize shares.1,0,BIDx
  parallelize shares.1,1,TIDx
  parallelize shares.1,3,Unswitch
  split shares,1,512
  split shares,1,8
  reorder shares,0,3,1,2
  parallelize shares,0,BIDx
  parallelize shares,1,TIDx
  parallelize shares,3,Unswitch
  segment e.1,shares.1,shares
  reorder totals,1,0
  split totals,1,8
  split totals,1,max(1, min(528 / (max(1, ceilDiv(N, 32))), M / 128))
  split totals,1,4
  rfactor totals,1,2,4,as=totals.partial
  split totals.partial,0,32
  reorder totals.partial,0,1,4,5,2,3
  parallelize totals.partial,0,BIDx
  parallelize totals.partial,1,TIDx
  parallelize totals.partial,2,BIDy
  parallelize totals.partial,3,TIDy
  parallelize totals.partial,5,Unroll
  prefetch totals.partial,4
  resident-blocks totals.partial,4
  segment totals.partial
  split totals,1,4
  split totals,0,256
  parallelize totals,0,BIDx
  parallelize totals,1,TIDx
  parallelize totals,3,Unroll
  segment totals
  inline e.1,1
  inline shares.1,1
}
