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
  one-pass lse.3
  recompute
  align top.2,0,8
  split top.2,1,8
  split top.2,1,256
  split top.2,1,2
  reorder top.2,0,3,1,2,4
  parallelize top.2,0,BIDx
  parallelize top.2,1,TIDx
  parallelize top.2,3,Unswitch
  parallelize top.2,4,Vectorize
  parallelize loss,0,BIDx
  segment loss
  inline top.2,1
}
