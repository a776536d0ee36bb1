# sizes: B=4 H=540 W=960
# tiny: B=2 H=5 W=12
# data: x = 0.5 + 0.3 * torch.randn(shape)
# A 4x super-resolution tail: pixel shuffle of 48 NCHW channels into 4K frames of interleaved RGB bytes.
Inputs:
  x: half[B, 48, H, W]
Outputs:
  frame: uint8

%kernel_math {
  planes = reshape(permute(reshape(x, [B, 3, 4, 4, H, W]), [0, 1, 4, 2, 5, 3]), [B, 3, 4 * H, 4 * W]);
  frame = permute(nearbyint(clamp(planes, 0.0, 1.0) * 255.0), [0, 2, 3, 1]);
}
