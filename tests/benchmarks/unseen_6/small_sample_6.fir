# sizes: B=3 K=4 V=32128
# tiny: B=2 K=4 V=700
# data: logits = 3 * torch.randn(shape)
# data: running = -3 * torch.rand(shape)
# A T5 beam search step: log probabilities join each beam's score, and a sentence's eight best continuations give their parents, tokens and end flags.
Inputs:
  logits: float[B, K, V]
  running: float[B, K]
Outputs:
  score: float
  parent: int
  token: int
  ended: bool

%kernel_math {
  shifted = logits - max(logits, axis=2, keepdims=true);
  total = shifted - log(sum(exp(shifted), axis=2, keepdims=true)) + running[:, :, None];
  score, flat = topk(reshape(total, [B, K * V]), 8, axis=1);
  parent = flat / V;
  token = flat % V;
  ended = token == 1;
}
