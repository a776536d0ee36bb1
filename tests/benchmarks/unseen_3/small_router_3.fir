# sizes: T=32 E=384
# tiny: T=5 E=24
# data: bias = 0.1 * torch.randn(shape)
# Kimi K2's router: sigmoid scores, the eight best experts after a balancing bias, and their unbiased weights, normalised and scaled.
Inputs:
  logits: float[T, E]
  bias: float[E]
Outputs:
  ids: int
  weights: float

%kernel_math {
  score = sigmoid(logits);
  best, ids = topk(score + bias, 8, axis=1);
  chosen = gather(score, ids, axis=1);
  weights = 2.827 * chosen / (sum(chosen, axis=1, keepdims=true) + 1e-20);
}
