# sizes: B=8 D=192 H=256 W=480
# tiny: B=2 D=24 H=5 W=12
# data: cost = 2 * torch.randn(shape)
# Stereo matching: a softmax over the cost volume's 192 disparities, then the expected disparity, its deviation and the entropy.
Inputs:
  cost: half[B, D, H, W]
Outputs:
  disparity: float
  spread: float
  entropy: float

%kernel_math {
  p = softmax(-cost, axis=1);
  level = cast(iota(D), float)[:, None, None];
  disparity = sum(p * level, axis=1);
  off = level - disparity[:, None];
  spread = sqrt(sum(p * off * off, axis=1));
  entropy = -sum(p * log(p + 1e-12), axis=1);
}
