# sizes: B=2 L=4800 S=4800
# tiny: B=2 L=40 S=56
# data: sim = 0.25 * torch.randn(shape)
# LoFTR's coarse matching: the product of softmaxes along both axes of the similarities, and each cell's best confidence on both sides.
Inputs:
  sim: float[B, L, S]
Outputs:
  conf: float
  best_left: float
  best_right: float

%kernel_math {
  z = sim / 0.1;
  conf = softmax(z, axis=1) * softmax(z, axis=2);
  best_left = max(conf, axis=2);
  best_right = max(conf, axis=1);
}
