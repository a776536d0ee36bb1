# sizes: B=16 C=64 H=128 W=128
# tiny: B=2 C=3 H=6 W=10
# A U-Net decoder in NCHW: bilinear 2x upsampling without aligned corners, plus the skip connection.
Inputs:
  x: bfloat16[B, C, H, W]
  skip: bfloat16[B, C, 2 * H, 2 * W]
Outputs:
  y: bfloat16

%kernel_math {
  above = cat([x[:, :, :1], x[:, :, :-1]], axis=2);
  below = cat([x[:, :, 1:], x[:, :, -1:]], axis=2);
  t = reshape(cat([lerp(x, above, 0.25)[:, :, :, None], lerp(x, below, 0.25)[:, :, :, None]], axis=3), [B, C, 2 * H, W]);
  left = cat([t[..., :1], t[..., :-1]], axis=3);
  right = cat([t[..., 1:], t[..., -1:]], axis=3);
  y = skip + reshape(cat([lerp(t, left, 0.25)[..., None], lerp(t, right, 0.25)[..., None]], axis=4), [B, C, 2 * H, 2 * W]);
}
