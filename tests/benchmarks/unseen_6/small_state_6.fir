# sizes: B=24 C=512
# tiny: B=3 C=40
# data: fresh = torch.arange(B) % 8 == 1
# data: taps = 0.3 * torch.randn(shape)
# A streaming Conformer, one frame for each call: GLU, a history of 14 frames shifted in place and cleared for new calls, 15 depthwise taps, then Swish.
Inputs:
  x: half[B, 2 * C]
  history: half[B, 14, C]
  fresh: bool[B]
  taps: half[15, C]
  bias: half[C]
Outputs:
  y: half
  history1: half inplace(history)

%kernel_math {
  frame = x[:, :C] * sigmoid(x[:, C:]);
  frames = cat([where(fresh[:, None, None], 0.0, history), frame[:, None, :]], axis=1);
  y = silu(bias + sum(frames * taps, axis=1));
  history1 = frames[:, 1:];
}
