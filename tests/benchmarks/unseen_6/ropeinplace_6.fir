# sizes: L=28 S=5000 H=4
# tiny: L=2 S=11 H=3
# data: moved = torch.where(torch.arange(S) < 4, 0, -(S // 10))
# data: inv_freq = 1e6 ** (-torch.arange(64) / 64)
# A context shift after evicting old tokens: every layer's cached keys are rotated in place by the distance that their cell moved.
Inputs:
  keys: half[L, S, H, 128]
  moved: int[S]
  inv_freq: float[64]
Outputs:
  keys1: half inplace(keys)

%kernel_math {
  angle = cast(moved, float)[:, None, None] * inv_freq;
  re = keys[..., :64];
  im = keys[..., 64:];
  keys1 = cat([re * cos(angle) - im * sin(angle), re * sin(angle) + im * cos(angle)], axis=3);
}
