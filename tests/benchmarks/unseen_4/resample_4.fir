# sizes: B=8 H=100 W=168 C=256
# tiny: B=2 H=4 W=6 C=16
# data: w = 0.5 + torch.rand(shape)
# A BiFPN node, channels last: a coarser level upsampled, a finer one max-pooled, and this one are mixed by learned weights, then Swish.
Inputs:
  coarse: half[B, H / 2, W / 2, C]
  level: half[B, H, W, C]
  fine: half[B, 2 * H, 2 * W, C]
  w: float[3]
Outputs:
  y: half

%kernel_math {
  k = relu(w) / (sum(relu(w)) + 1e-4);
  up = reshape(expand(coarse[:, :, None, :, None, :], [B, H / 2, 2, W / 2, 2, C]), [B, H, W, C]);
  down = max(reshape(fine, [B, H, 2, W, 2, C]), axis=[2, 4]);
  y = silu(k[0] * level + k[1] * up + k[2] * down);
}
