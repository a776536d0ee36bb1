# sizes: N=2449029 B=45000 K=15 D=100
# tiny: N=400 B=9 K=5 D=20
# data: neighbour = torch.randperm(N)[:B * K]
# data: node = torch.randperm(N)[:B]
# data: degree = torch.randint(1, 8 * K, shape).clamp(max=K)
# touched: feature = 1 - (1 - B * K / N) * (1 - B / N)
# GraphSAGE on ogbn-products: the mean of up to 15 sampled neighbours' features, joined to the node's own.
Inputs:
  feature: float[N, D]
  node: int64[B]
  neighbour: int64[B, K]
  degree: int[B]
Outputs:
  h: bfloat16

%kernel_math {
  valid = iota(K)[None, :] < degree[:, None];
  rows = where(valid[:, :, None], index_select(feature, neighbour, axis=0), 0.0);
  pooled = sum(rows, axis=1) / cast(degree, float)[:, None];
  h = cat([index_select(feature, node, axis=0), pooled], axis=1);
}
