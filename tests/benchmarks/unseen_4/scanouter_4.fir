# sizes: K=137 H=361 W=720
# tiny: K=23 H=5 W=12
# data: temperature = 220 + 70 * torch.rand(shape)
# data: humidity = 0.01 * torch.rand(shape)
# data: surface_pressure = 90000 + 12000 * torch.rand(shape)
# data: surface = 5000 * torch.rand(shape)
# data: sigma = torch.linspace(1, 0.01, K + 1)
# A weather model's hydrostatic integral: geopotential on 137 levels, summed upward from the surface, and each column's water vapour.
Inputs:
  temperature: float[K, H, W]
  humidity: float[K, H, W]
  surface_pressure: float[H, W]
  surface: float[H, W]
  sigma: float[K + 1]
Outputs:
  geopotential: float
  vapour: float

%kernel_math {
  p = sigma[:, None, None] * surface_pressure;
  thickness = 287.06 * temperature * (1.0 + 0.608 * humidity) * log(p[:-1] / p[1:]);
  geopotential = surface + cumsum(thickness, axis=0) - 0.5 * thickness;
  vapour = sum(humidity * (p[:-1] - p[1:]), axis=0) / 9.80665;
}
