# sizes: B=6 H=768 N=32
# tiny: B=2 H=10 N=16
# data: a_re = 1.2 * torch.rand(shape) - 0.6
# data: a_im = 1.2 * torch.rand(shape) - 0.6
# S4D generating one audio sample: each channel's complex diagonal state turns and takes the input in place, then the readout and GELU.
Inputs:
  u: half[B, H]
  re: float[B, H, N]
  im: float[B, H, N]
  a_re: float[H, N]
  a_im: float[H, N]
  c_re: float[H, N]
  c_im: float[H, N]
  through: float[H]
Outputs:
  y: half
  re1: float inplace(re)
  im1: float inplace(im)

%kernel_math {
  re1 = a_re * re - a_im * im + u[:, :, None];
  im1 = a_re * im + a_im * re;
  out = 2.0 * sum(c_re * re1 - c_im * im1, axis=2) + through * u;
  y = 0.5 * out * (1.0 + erf(out * 0.70710678));
}
