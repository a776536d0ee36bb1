# Softmax over each row.
Inputs:
  x: bfloat16[M, N]
Outputs:
  y: bfloat16

%kernel_math {
  e = exp(x - max(x, axis=1, keepdims=true));
  y = e / sum(e, axis=1, keepdims=true);
}
