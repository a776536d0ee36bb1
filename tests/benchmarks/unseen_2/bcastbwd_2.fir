# sizes: B=192 T=257 D=1536
# tiny: B=3 T=17 D=48
# data: keep = (torch.rand(shape) < 0.8) / 0.8
# DINOv2: backward of x + drop_path(gamma * (f + bias)), LayerScale with a per-sample keep factor.
Inputs:
  grad: float[B, T, D]
  f: bfloat16[B, T, D]
  bias: float[D]
  gamma: float[D]
  keep: float[B, 1, 1]
Outputs:
  df: bfloat16
  dgamma: float
  dbias: float

%kernel_math {
  g = grad * keep;
  df = g * gamma;
  dgamma = sum(sum(g * (f + bias), axis=0), axis=0);
  dbias = sum(reshape(df, [B * T, D]), axis=0);
}
