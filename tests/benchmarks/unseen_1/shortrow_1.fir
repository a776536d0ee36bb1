# sizes: B=128 NW=64 H=4
# tiny: B=2 NW=2 H=2
# data: mask = -100.0 * (torch.rand(shape) < 0.2)
# Swin's window attention: scaled scores, relative position bias and the shift mask, then a softmax over 49 keys.
Inputs:
  scores: half[B * NW, H, 49, 49]
  bias: float[H, 49, 49]
  mask: float[NW, 49, 49]
Outputs:
  attn: half

%kernel_math {
  biased = reshape(scores * 0.17677669 + bias, [B, NW, H, 49, 49]);
  s = reshape(biased + mask[None, :, None], [B * NW, H, 49, 49]);
  e = exp(s - max(s, axis=-1, keepdims=true));
  attn = e / sum(e, axis=-1, keepdims=true);
}
