# sizes: N=256
# tiny: N=11
# data: ap = torch.randn(shape, generator=torch.Generator(torch.empty(0).device).manual_seed(1)) * 3 + torch.randn(shape)
# data: p = torch.randn(shape, generator=torch.Generator(torch.empty(0).device).manual_seed(1))
# data: rr = N ** 3 * (1 + torch.rand(shape))
# A conjugate-gradient step of a pressure solve, after the operator: two dot products over the grid, and three updates in place.
Inputs:
  x: float[N, N, N]
  r: float[N, N, N]
  p: float[N, N, N]
  ap: float[N, N, N]
  rr: float[]
Outputs:
  x1: float inplace(x)
  r1: float inplace(r)
  p1: float inplace(p)
  rr1: float

%kernel_math {
  alpha = rr / sum(p * ap);
  x1 = x + alpha * p;
  r1 = r - alpha * ap;
  rr1 = sum(r1 * r1);
  p1 = r1 + rr1 / rr * p;
}
