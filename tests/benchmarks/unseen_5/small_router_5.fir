# sizes: T=48 E=160
# tiny: T=5 E=40
# DeepSeek-V2's device-limited router: a softmax over the experts, the best three of eight groups, then the best six experts inside those.
Inputs:
  logits: float[T, E]
Outputs:
  experts: int
  gates: float

%kernel_math {
  p = reshape(softmax(logits, axis=1), [T, 8, E / 8]);
  group_score, group = topk(max(p, axis=2), 3, axis=1);
  open = any(group[:, None, :] == iota(8)[:, None], axis=2);
  best, experts = topk(reshape(where(open[:, :, None], p, 0.0), [T, E]), 6, axis=1);
  gates = 16.0 * best;
}
