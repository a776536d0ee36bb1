# sizes: N=9000000
# tiny: N=1501
# data: v = -80 + 110 * torch.rand(shape)
# data: m = torch.rand(shape)
# data: h = torch.rand(shape)
# data: n = torch.rand(shape)
# data: dt = 0.025
# Hodgkin-Huxley neurons: one exponential Euler step of the three gates and the membrane voltage, in place.
Inputs:
  v: float[N]
  m: float[N]
  h: float[N]
  n: float[N]
  current: float[N]
  dt: double
Outputs:
  v1: float inplace(v)
  m1: float inplace(m)
  h1: float inplace(h)
  n1: float inplace(n)

%kernel_math {
  xm = -0.1 * (v + 40.0);
  xn = -0.1 * (v + 55.0);
  am = where(abs(xm) < 1e-6, 1.0, xm / expm1(xm));
  an = 0.1 * where(abs(xn) < 1e-6, 1.0, xn / expm1(xn));
  ah = 0.07 * exp(-(v + 65.0) / 20.0);
  rm = am + 4.0 * exp(-(v + 65.0) / 18.0);
  rn = an + 0.125 * exp(-(v + 65.0) / 80.0);
  rh = ah + sigmoid(0.1 * (v + 35.0));
  m1 = lerp(am / rm, m, exp(-dt * rm));
  n1 = lerp(an / rn, n, exp(-dt * rn));
  h1 = lerp(ah / rh, h, exp(-dt * rh));
  sodium = 120.0 * m1 * m1 * m1 * h1;
  potassium = 36.0 * n1 * n1 * n1 * n1;
  g = sodium + potassium + 0.3;
  v1 = lerp((current + 50.0 * sodium - 77.0 * potassium - 16.32) / g, v, exp(-dt * g));
}
