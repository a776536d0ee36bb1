# Sampling: keep each row's k best logits, and of those the fewest whose probability passes p.
# sizes: B=64 V=128256
Inputs:
  logits: float[B, V]
  k: int64[B]
  p: float[B]
Outputs:
  filtered

%kernel_math {
  ordered, order = topk(logits, V, axis=1);
  least = gather(ordered, clamp(k[:, None], 1, V) - 1, axis=1);
  ordered = where(ordered < least, -inf, ordered);
  probs = softmax(ordered, axis=1);
  ordered = where(cumsum(probs, axis=1) - probs > p[:, None], -inf, ordered);
  filtered = scatter(full([B, V], 0), order, ordered, axis=1);
}
