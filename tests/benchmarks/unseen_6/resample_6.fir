# sizes: B=4 H=2160 W=3840
# tiny: B=2 H=16 W=24
# data: frame = 3 * torch.rand(shape)
# A renderer's bloom pyramid: the part of 4K RGBA frames above white is box filtered to a half, a quarter and an eighth of each side.
Inputs:
  frame: half[B, H, W, 4]
Outputs:
  level1: half
  level2: half
  level3: half

%kernel_math {
  bright = relu(frame - 1.0);
  level1 = mean(reshape(bright, [B, H / 2, 2, W / 2, 2, 4]), axis=[2, 4]);
  level2 = mean(reshape(level1, [B, H / 4, 2, W / 4, 2, 4]), axis=[2, 4]);
  level3 = mean(reshape(level2, [B, H / 8, 2, W / 8, 2, 4]), axis=[2, 4]);
}
