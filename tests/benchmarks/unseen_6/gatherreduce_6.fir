# sizes: R=409600 T=4000 K=32 D=1024
# tiny: R=400 T=7 K=8 D=48
# data: chosen = torch.randperm(R)[:T * K]
# touched: values = T * K / R
# A product-key memory layer: each token's 32 chosen value rows are mixed by the softmax of their scores, then gated by SiLU.
Inputs:
  values: bfloat16[R, D]
  chosen: int64[T, K]
  score: float[T, K]
  gate: bfloat16[T, D]
Outputs:
  y: bfloat16

%kernel_math {
  share = softmax(score, axis=1);
  recalled = sum(share[:, :, None] * index_select(values, chosen, axis=0), axis=1);
  y = recalled * silu(gate);
}
