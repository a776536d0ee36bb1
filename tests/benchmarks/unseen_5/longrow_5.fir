# sizes: B=10 L=2646000
# tiny: B=3 L=4410
# data: speech = 0.3 * torch.randn(shape)
# data: snr_db = 20 * torch.rand(shape)
# Audio augmentation: noise is mixed into one-minute clips at a chosen signal-to-noise ratio, and a mix that would clip is turned down.
Inputs:
  speech: float[B, L]
  noise: float[B, L]
  snr_db: float[B]
Outputs:
  mixed: float
  gain: float

%kernel_math {
  ratio = sum(speech * speech, axis=1) / (sum(noise * noise, axis=1) + 1e-10);
  level = sqrt(ratio) * pow(10.0, -snr_db / 20.0);
  mix = speech + level[:, None] * noise;
  gain = 0.99 / maximum(max(abs(mix), axis=1), 0.99);
  mixed = mix * gain[:, None];
}
