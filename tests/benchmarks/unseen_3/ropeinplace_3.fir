# sizes: T=16384 HQ=28 HK=4 P=32768
# tiny: T=9 HQ=4 HK=2 P=20
# data: pos = torch.randint(0, P, shape)
# touched: cos_sin = 1 - (1 - 1 / P) ** T
# Qwen2-VL's multimodal RoPE in place: the 64 frequencies take their angles from time, height and width in sections of 16, 24 and 24.
Inputs:
  q: bfloat16[T, HQ, 128]
  k: bfloat16[T, HK, 128]
  pos: int64[3, T]
  cos_sin: bfloat16[P, 128]
Outputs:
  q1: bfloat16 inplace(q)
  k1: bfloat16 inplace(k)

%kernel_math {
  cs = index_select(cos_sin, pos, axis=0);
  c = cat([cs[0, :, :16], cs[1, :, 16:40], cs[2, :, 40:64]], axis=1)[:, None, :];
  s = cat([cs[0, :, 64:80], cs[1, :, 80:104], cs[2, :, 104:]], axis=1)[:, None, :];
  q1 = cat([q[..., :64] * c - q[..., 64:] * s, q[..., 64:] * c + q[..., :64] * s], axis=2);
  k1 = cat([k[..., :64] * c - k[..., 64:] * s, k[..., 64:] * c + k[..., :64] * s], axis=2);
}
