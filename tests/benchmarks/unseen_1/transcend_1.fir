# sizes: B=16 C=96 T=65536
# tiny: B=2 C=5 T=200
# data: log_alpha = 0.3 * torch.randn(shape)
# data: log_beta = 0.3 * torch.randn(shape)
# BigVGAN's SnakeBeta activation, x + sin(alpha x)^2 / beta, with its parameters kept as logarithms.
Inputs:
  x: half[B, C, T]
  log_alpha: float[C]
  log_beta: float[C]
Outputs:
  y: half

%kernel_math {
  alpha = exp(log_alpha)[None, :, None];
  beta = exp(log_beta)[None, :, None];
  y = x + 1.0 / (beta + 1e-9) * pow(sin(x * alpha), 2.0);
}
