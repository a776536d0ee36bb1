# Attention pooling over rows of different lengths.
# sizes: B=64 T=4096 D=1024
# touched: x = 0.5
Inputs:
  x: bfloat16[B, T, D]
  scores: float[B, T]
  lengths: int[B]
Outputs:
  y: bfloat16

%kernel_math {
  live = iota(T) < lengths[:, None];
  weights = softmax(where(live, scores, -inf), axis=1);
  y = sum(where(live[..., None], x, 0) * weights[..., None], axis=1);
}
