# sizes: B=192 L=144000
# tiny: B=3 L=3001
# data: ir = torch.randn(shape) * torch.exp(-4.0 * torch.arange(L) / L)
# Room acoustics: Schroeder's energy decay curve of three-second impulse responses, in decibels down to -20, and the clarity C50.
Inputs:
  ir: float[B, L]
Outputs:
  decay_db: float
  clarity: float

%kernel_math {
  energy = ir * ir;
  total = sum(energy, axis=1, keepdims=true);
  left = 1.0 - (cumsum(energy, axis=1) - energy) / total;
  decay_db = 4.3429448 * log(maximum(left, 0.01));
  early = sum(where(iota(L) < L / 60, energy, 0.0), axis=1, keepdims=true);
  clarity = 4.3429448 * log(early / (total - early));
}
