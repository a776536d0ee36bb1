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
