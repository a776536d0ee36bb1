# sizes: S=10200 H=24 D=128
# tiny: S=19 H=3 D=32
# FP8 attention in a video DiT: the packed projection takes its bias, then queries, keys and values are cast, each under one scale for the whole tensor.
Inputs:
  qkv: bfloat16[S, 3, H, D]
  bias: bfloat16[3, H, D]
Outputs:
  q: float8_e4m3
  k: float8_e4m3
  v: float8_e4m3
  descale: float

%kernel_math {
  x = qkv + bias;
  descale = maximum(max(abs(x), axis=[0, 2, 3]), 1e-10) / 448.0;
  q = x[:, 0] / descale[0];
  k = x[:, 1] / descale[1];
  v = x[:, 2] / descale[2];
}
