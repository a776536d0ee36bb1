# sizes: B=36 S=96 H=8 K=256 E=512
# tiny: B=3 S=6 H=2 K=16 E=24
# data: slot = torch.randperm(S)[:B]
# touched: memory = B / S
# touched: memory1 = B / S
# touched: norm = B / S
# touched: norm1 = B / S
# xLSTM decode: each request's matrix memory and normaliser, kept in a pool, are gated, given the new key and value, and read by the query.
Inputs:
  memory: float[S, H, K, E]
  norm: float[S, H, K]
  slot: int64[B]
  q: bfloat16[B, H, K]
  k: bfloat16[B, H, K]
  v: bfloat16[B, H, E]
  in_gate: float[B, H]
  forget_gate: float[B, H]
Outputs:
  h: bfloat16
  memory1: float inplace(memory)
  norm1: float inplace(norm)

%kernel_math {
  keep = sigmoid(forget_gate)[:, :, None];
  key = sigmoid(in_gate)[:, :, None] * k;
  c = keep[..., None] * memory[slot] + key[..., None] * v[:, :, None, :];
  n = keep * norm[slot] + key;
  query = q * 0.0625;
  h = sum(c * query[..., None], axis=2) / maximum(abs(sum(n * query, axis=2, keepdims=true)), 1.0);
  memory1 = scatter(memory, expand(slot[:, None, None, None], [B, H, K, E]), c, axis=0);
  norm1 = scatter(norm, expand(slot[:, None, None], [B, H, K]), n, axis=0);
}
