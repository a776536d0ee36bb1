# sizes: T=512 E=65536
# tiny: T=30 E=100
# data: mask = torch.rand(shape) < 0.85
# PPO's masked whitening: advantages brought to zero mean and unit variance over every valid step of the batch.
Inputs:
  returns: float[T, E]
  values: bfloat16[T, E]
  mask: bool[T, E]
Outputs:
  white: float
  adv_mean: float
  adv_var: float

%kernel_math {
  adv = returns - values;
  m = cast(mask, float);
  count = sum(m);
  adv_mean = sum(adv * m) / count;
  d = adv - adv_mean;
  adv_var = sum(d * d * m) / (count - 1.0);
  white = d * rsqrt(adv_var + 1e-8) * m;
}
