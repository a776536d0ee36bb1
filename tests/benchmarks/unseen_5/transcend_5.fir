# sizes: B=2 L=13 Y=721 X=1440
# tiny: B=2 L=3 Y=9 X=22
# data: kelvin = 240 + 55 * torch.rand(shape)
# data: humidity = 0.05 + 0.95 * torch.rand(shape)
# data: hpa = torch.linspace(300, 1000, L)
# A forecast's moist diagnostics on pressure levels, by Bolton's formulas: dew point in Celsius and equivalent potential temperature.
Inputs:
  kelvin: float[B, L, Y, X]
  humidity: half[B, L, Y, X]
  hpa: float[L]
Outputs:
  dew: half
  theta_e: float

%kernel_math {
  p = hpa[:, None, None];
  celsius = kelvin - 273.15;
  vapour = humidity * 6.112 * exp(17.67 * celsius / (celsius + 243.5));
  g = log(vapour / 6.112);
  dew = 243.5 * g / (17.67 - g);
  r = 0.622 * vapour / (p - vapour);
  condense = 55.0 + 1.0 / (1.0 / (kelvin - 55.0) - log(humidity) / 2840.0);
  theta = kelvin * pow(1000.0 / p, 0.2854 * (1.0 - 0.28 * r));
  theta_e = theta * exp((3376.0 / condense - 2.54) * r * (1.0 + 0.81 * r));
}
