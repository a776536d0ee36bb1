# Scale each channel and change the layout from NCHW to NHWC.
Inputs:
  x: bfloat16[N, C, H, W]
  scale: bfloat16[C]
Outputs:
  y: bfloat16

%kernel_math {
  y = permute(x * scale[:, None, None], [0, 2, 3, 1]);
}
