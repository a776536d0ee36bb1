# sizes: B=8 H=1416 W=2120
# tiny: B=2 H=5 W=12
# data: raw = torch.randint(400, 16384, shape)
# data: black = 500 + 20 * torch.rand(shape)
# data: gain = 0.5 + torch.rand(shape)
# Low-light raw denoising: a 14-bit Bayer mosaic is packed into four colour planes, less the black level, and amplified.
Inputs:
  raw: int16[B, 2 * H, 2 * W]
  black: float[4]
  gain: float[B]
Outputs:
  planes: half

%kernel_math {
  cut = permute(reshape(raw, [B, H, 2, W, 2]), [0, 2, 4, 1, 3]);
  x = cast(reshape(cut, [B, 4, H, W]), float);
  level = black[:, None, None];
  planes = clamp((x - level) / (16383.0 - level) * gain[:, None, None, None], 0.0, 1.0);
}
