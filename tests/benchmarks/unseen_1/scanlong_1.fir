# sizes: B=48 L=720000
# tiny: B=3 L=4100
# data: f0 = 100 + 300 * torch.rand(shape)
# data: voiced = torch.rand(shape) < 0.7
# A vocoder's source: instantaneous pitch integrated to a phase in double precision, then a sine where voiced, and noise.
Inputs:
  f0: float[B, L]
  voiced: bool[B, L]
  noise: half[B, L]
Outputs:
  source: float

%kernel_math {
  cycles = cumsum(cast(f0, double) / 24000.0, axis=1);
  phase = cast(cycles - floor(cycles), float);
  source = where(voiced, 0.1 * sin(6.2831853 * phase) + 0.003 * noise, 0.033 * noise);
}
