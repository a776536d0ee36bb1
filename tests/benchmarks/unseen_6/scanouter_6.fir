# sizes: T=365 H=240 W=330
# tiny: T=45 H=5 W=9
# data: low = 9 + 5 * torch.randn(shape)
# data: high = 23 + 5 * torch.randn(shape)
# data: sown = torch.randint(0, T // 3, shape)
# data: need = T * (2 + 2 * torch.rand(shape))
# A crop model on a grid: growing degree days add up from each cell's sowing date, and give the day of maturity and the frosts before it.
Inputs:
  low: float[T, H, W]
  high: float[T, H, W]
  sown: int[H, W]
  need: float[H, W]
Outputs:
  degree_days: float
  mature: int
  frosts: int

%kernel_math {
  planted = iota(T)[:, None, None] >= sown;
  heat = 0.5 * (clamp(low, 10.0, 30.0) + clamp(high, 10.0, 30.0)) - 10.0;
  degree_days = cumsum(where(planted, heat, 0.0), axis=0);
  growing = degree_days < need;
  mature = sum(growing, axis=0);
  frosts = sum(planted && growing && (low < 0.0), axis=0);
}
