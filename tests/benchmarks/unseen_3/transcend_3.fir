# sizes: B=16 A=22400 C=80
# tiny: B=2 A=77 C=10
# data: logit = 2 * torch.randn(shape) - 2
# data: quality = torch.rand(shape) * (torch.rand(shape) < 0.05)
# A dense detector's quality focal loss for each anchor and class, with an exponent of 1.5, and its gradient.
Inputs:
  logit: half[B, A, C]
  quality: half[B, A, C]
Outputs:
  loss: half
  dlogit: bfloat16

%kernel_math {
  p = sigmoid(logit);
  bce = relu(logit) - logit * quality + log1p(exp(-abs(logit)));
  miss = p - quality;
  focus = pow(abs(miss), 1.5);
  loss = focus * bce;
  dlogit = focus * miss + 1.5 * where(miss < 0.0, -1.0, 1.0) * sqrt(abs(miss)) * p * (1.0 - p) * bce;
}
