# sizes: B=2 T=61 G=16 C=4 H=128 W=128
# tiny: B=2 T=11 G=3 C=4 H=5 W=6
# data: observed = torch.arange(T) < torch.randint(2 * T // 3, T + 1, (B, 1))
# Crop mapping from satellite time series: at each pixel, every head's softmax over the observed dates collapses its group of channels.
Inputs:
  feature: half[B, T, G * C, H, W]
  logit: half[B, T, G, H, W]
  observed: bool[B, T]
Outputs:
  collapsed: half

%kernel_math {
  attention = softmax(where(observed[:, :, None, None, None], logit, -inf), axis=1);
  grouped = reshape(feature, [B, T, G, C, H, W]);
  collapsed = reshape(sum(attention[:, :, :, None] * grouped, axis=1), [B, G * C, H, W]);
}
