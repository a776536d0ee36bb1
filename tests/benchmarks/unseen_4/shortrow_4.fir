# sizes: B=128 A=8400
# tiny: B=2 A=23
# data: target = 14.99 * torch.rand(shape)
# data: weight = torch.rand(shape)
# YOLOv8's distribution focal loss: a softmax over 16 bins for each box side, the expected distance, and the loss on the two nearest bins.
Inputs:
  logits: half[B, A, 4, 16]
  target: float[B, A, 4]
  weight: float[B, A]
Outputs:
  distance: float
  loss: float

%kernel_math {
  z = logits - max(logits, axis=3, keepdims=true);
  logp = z - log(sum(exp(z), axis=3, keepdims=true));
  bins = cast(iota(16), float);
  distance = sum(exp(logp) * bins, axis=3);
  share = relu(1.0 - abs(target[..., None] - bins));
  loss = -mean(sum(share * logp, axis=3), axis=2) * weight;
}
