# sizes: B=2 I=4096 X=333 H=38
# tiny: B=2 I=16 X=5 H=3
# Stable Diffusion 3.5 joint attention: split the image and text QKV projections and join them along the sequence, heads first.
Inputs:
  img: bfloat16[B, I, 3 * H * 64]
  txt: bfloat16[B, X, 3 * H * 64]
Outputs:
  q: bfloat16
  k: bfloat16
  v: bfloat16

%kernel_math {
  a = permute(reshape(img, [B, I, 3, H, 64]), [2, 0, 3, 1, 4]);
  b = permute(reshape(txt, [B, X, 3, H, 64]), [2, 0, 3, 1, 4]);
  q = cat([a[0], b[0]], axis=2) * 0.125;
  k = cat([a[1], b[1]], axis=2);
  v = cat([a[2], b[2]], axis=2);
}
