# sizes: B=64 H=640 W=640
# tiny: B=2 H=6 W=10
# data: frame = torch.randint(0, 256, shape)
# YOLOX's Focus stem: HWC bytes are scaled, and the four pixels of each 2 x 2 cell become twelve NCHW channels.
Inputs:
  frame: uint8[B, H, W, 3]
Outputs:
  y: half

%kernel_math {
  x = permute(cast(frame, float) / 255.0, [0, 3, 1, 2]);
  y = cat([x[:, :, 0::2, 0::2], x[:, :, 1::2, 0::2], x[:, :, 0::2, 1::2], x[:, :, 1::2, 1::2]], axis=1);
}
