# sizes: B=16384 K=3000
# tiny: B=70 K=44
# data: similarity = 0.08 * torch.randn(shape)
# SwAV's assignments by one Sinkhorn round: sharpened similarities are balanced over the batch for each prototype, then over the prototypes for each sample.
Inputs:
  similarity: half[B, K]
Outputs:
  code: float
  usage: float

%kernel_math {
  kernel = exp(similarity / 0.05);
  balanced = kernel / (sum(kernel, axis=0, keepdims=true) * K);
  code = balanced / sum(balanced, axis=1, keepdims=true);
  usage = mean(code, axis=0);
}
