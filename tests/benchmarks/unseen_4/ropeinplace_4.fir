# sizes: B=64 T=1024 H=16
# tiny: B=2 T=9 H=3
# data: angle = 6.283 * torch.rand(shape)
# touched: qkv = 2 / 3
# touched: qkv1 = 2 / 3
# DINOv3's axial RoPE in place, on the queries and keys of a packed QKV buffer; the class token and four registers are left alone.
Inputs:
  qkv: bfloat16[B, T + 5, 3, H, 64]
  angle: float[T, 32]
Outputs:
  qkv1: bfloat16 inplace(qkv)

%kernel_math {
  c = cos(angle)[:, None, None, :];
  s = sin(angle)[:, None, None, :];
  lo = qkv[:, 5:, :2, :, :32];
  hi = qkv[:, 5:, :2, :, 32:];
  turned = cat([lo * c - hi * s, hi * c + lo * s], axis=4);
  qkv1 = cat([qkv[:, :5], cat([turned, qkv[:, 5:, 2:]], axis=2)], axis=1);
}
