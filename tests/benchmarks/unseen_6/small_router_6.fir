# sizes: T=48 E=128 P=160
# tiny: T=5 E=24 P=32
# data: replicas = torch.stack([torch.arange(E), torch.where(torch.arange(E) < P - E, torch.arange(E) + E, torch.arange(E))], 1)
# Qwen3-MoE's router with redundant experts: the eight best and their renormalised weights, one of two replicas by token parity, and the replicas' loads in place.
Inputs:
  logits: float[T, E]
  replicas: int[E, 2]
  load: int[P]
Outputs:
  weights: float
  physical: int
  load1: int inplace(load)

%kernel_math {
  best, expert = topk(softmax(logits, axis=1), 8, axis=1);
  weights = best / sum(best, axis=1, keepdims=true);
  physical = replicas[expert, (iota(T) % 2)[:, None]];
  load1 = scatter(load, reshape(physical, [T * 8]), full([T * 8], 1, int), axis=0, accumulate=true);
}
