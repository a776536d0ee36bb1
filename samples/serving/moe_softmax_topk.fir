# A mixture-of-experts router: each token's 8 likeliest experts, with weights that sum to 1.
# sizes: T=8192 E=128
Inputs:
  logits: float[T, E]
Outputs:
  weights
  experts: int

%kernel_math {
  best, experts = topk(softmax(logits, axis=-1), 8, axis=-1);
  weights = best / sum(best, axis=-1, keepdims=true);
}
