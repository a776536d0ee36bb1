# sizes: B=20 C=256 H=120 W=120
# tiny: B=2 C=24 H=6 W=10
# data: fake = torch.randn(shape).relu()
# data: real = torch.randn(shape).relu()
# data: lin = torch.rand(shape)
# One VGG level of LPIPS in NCHW: both feature maps get unit length over the channels, then a weighted squared distance at each pixel.
Inputs:
  fake: half[B, C, H, W]
  real: half[B, C, H, W]
  lin: float[C]
Outputs:
  distance: float

%kernel_math {
  a = fake / (sqrt(sum(fake * fake, axis=1, keepdims=true)) + 1e-10);
  b = real / (sqrt(sum(real * real, axis=1, keepdims=true)) + 1e-10);
  distance = sum((a - b) * (a - b) * lin[:, None, None], axis=1);
}
