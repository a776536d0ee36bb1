# A router with its projection: each token's 8 best experts, and a softmax over them.
# sizes: M=16 D=4096 E=128
Inputs:
  x: bfloat16[M, D]
  w: bfloat16[E, D]
Outputs:
  weights: bfloat16
  experts

%kernel_math {
  logits, experts = topk(linear(x, w), 8);
  weights = softmax(logits);
}
