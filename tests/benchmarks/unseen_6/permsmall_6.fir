# sizes: B=16 L=480000
# tiny: B=2 L=301
# data: pcm = 4000 * torch.randn(shape)
# data: gain = 0.5 + torch.rand(shape)
# A surround audio loader: interleaved 16-bit 5.1 frames become six float planes at each clip's gain, and a planar stereo downmix.
Inputs:
  pcm: int16[B, L, 6]
  gain: float[B]
Outputs:
  planes: float
  stereo: float

%kernel_math {
  planes = permute(cast(pcm, float), [0, 2, 1]) * (gain / 32768.0)[:, None, None];
  stereo = clamp(planes[:, 0:2] + 0.7071068 * (planes[:, 2:3] + planes[:, 4:6]), -1.0, 1.0);
}
