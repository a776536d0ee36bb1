# sizes: B=300 T=98280
# tiny: B=3 T=2730
# data: position = torch.rand(shape)
# data: ret = 1e-3 * torch.randn(shape) + 2e-5
# data: fee = 1e-5 * torch.rand(shape)
# Backtests over a year of minute bars: the last bar's position earns each return less trading fees, compounded to an equity curve, with its low and Sharpe ratio.
Inputs:
  position: half[B, T]
  ret: float[B, T]
  fee: float[B]
Outputs:
  equity: float
  lowest: float
  sharpe: float

%kernel_math {
  held = pad(position[:, :-1], [[0, 0], [1, 0]]);
  net = held * ret - fee[:, None] * abs(position - held);
  equity = exp(cumsum(log1p(net), axis=1));
  lowest = min(equity, axis=1);
  sharpe = 313.5 * mean(net, axis=1) * rsqrt(var(net, axis=1, correction=1));
}
