# sizes: B=96 C=512 T=870
# tiny: B=3 C=12 T=37
# data: saved_mean = 0.1 * torch.randn(shape)
# data: invstd = 0.8 + 0.4 * torch.rand(shape)
# Tacotron 2's post-net, channels first: backward of batch norm, tanh and dropout of one half.
Inputs:
  dout: half[B, C, T]
  x: half[B, C, T]
  kept: bool[B, C, T]
  saved_mean: float[C]
  invstd: float[C]
  gamma: float[C]
  beta: float[C]
Outputs:
  dx: half
  dgamma: float
  dbeta: float

%kernel_math {
  xhat = (x - saved_mean[:, None]) * invstd[:, None];
  act = tanh(xhat * gamma[:, None] + beta[:, None]);
  dpre = where(kept, 2.0 * dout, 0.0) * (1.0 - act * act);
  dbeta = sum(dpre, axis=[0, 2]);
  dgamma = sum(dpre * xhat, axis=[0, 2]);
  dx = (gamma * invstd)[:, None] * (dpre - dbeta[:, None] / (B * T) - xhat * dgamma[:, None] / (B * T));
}
