# sizes: B=6 V=201088
# tiny: B=3 V=1900
# data: logits = 2.5 * torch.randn(shape)
# data: temperature = 0.7 + 0.5 * torch.rand(shape)
# data: top_p = 0.8 + 0.15 * torch.rand(shape)
# data: uniform = 0.999 * torch.rand(shape)
# Top-k then top-p sampling: the 40 best logits, a tempered softmax, the nucleus of those, and a draw by inverting its distribution.
Inputs:
  logits: float[B, V]
  temperature: float[B]
  top_p: float[B]
  uniform: float[B]
Outputs:
  token: int64
  chance: float

%kernel_math {
  best, ids = topk(logits, 40, axis=1);
  p = softmax(best / temperature[:, None], axis=1);
  cdf = cumsum(p, axis=1);
  mass = sum(where(cdf - p < top_p[:, None], p, 0.0), axis=1, keepdims=true);
  rank = sum(cast(cdf < uniform[:, None] * mass, int), axis=1, keepdims=true);
  token = gather(ids, rank, axis=1);
  chance = gather(p, rank, axis=1) / mass;
}
