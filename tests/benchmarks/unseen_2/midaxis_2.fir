# sizes: B=8 C=19 H=512 W=1024
# tiny: B=2 C=19 H=6 W=20
# data: label = torch.randint(0, C, shape).masked_fill(torch.rand(shape) < 0.1, 255)
# Cityscapes segmentation: cross entropy over 19 classes at each pixel with an ignored label, and its gradient.
Inputs:
  logits: half[B, C, H, W]
  label: uint8[B, H, W]
Outputs:
  loss: float
  dlogits: half

%kernel_math {
  z = logits - max(logits, axis=1, keepdims=true);
  logp = z - log(sum(exp(z), axis=1, keepdims=true));
  target = cast(label, int64)[:, None];
  hot = iota(C)[None, :, None, None] == target;
  loss = -sum(where(hot, logp, 0.0), axis=1);
  dlogits = where(target != 255, exp(logp) - cast(hot, float), 0.0);
}
