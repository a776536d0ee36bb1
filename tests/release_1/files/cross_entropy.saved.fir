# Cross entropy of each row of logits against its target class.
Inputs:
  x: bfloat16[M, V]
  target: int[M]
Outputs:
  loss

%kernel_math {
  top = max(x, axis=1, keepdims=true);
  lse = log(sum(exp(x - top), axis=1, keepdims=true)) + top;
  loss = squeeze(lse - gather(x, target[:, None], axis=1), axis=1);
}
%schedule {
  reset
  variant
  assume M >= 1
  assume V >= 1
  assume V % 8 == 0
  one-pass lse.3
  recompute
  resize top.2,1,0,4096 - V
  split top.2,1,8
  split top.2,1,128
  reorder top.2,0,2,1,3
  parallelize top.2,0,BIDx
  parallelize top.2,1,TIDx
  parallelize top.2,2,Unroll
  parallelize top.2,3,Vectorize
  parallelize loss,0,BIDx
  segment loss
  inline top.2,1
  variant
  one-pass lse.3
  recompute
  align top.2,0,8
  split top.2,1,8
  split top.2,1,192
  split top.2,1,3
  reorder top.2,0,3,1,2,4
  parallelize top.2,0,BIDx
  parallelize top.2,1,TIDx
  parallelize top.2,3,Unswitch
  parallelize top.2,4,Vectorize
  parallelize loss,0,BIDx
  segment loss
  inline top.2,1
  variant
  one-pass lse.3
  recompute
  split top.2,1,256
  split top.2,1,8
  reorder top.2,0,3,1,2
  parallelize top.2,0,BIDx
  parallelize top.2,1,TIDx
  parallelize top.2,3,Unswitch
  parallelize loss,0,BIDx
  segment loss
  inline top.2,1
}
