# sizes: B=20 H=1080 P=960
# tiny: B=2 H=5 P=12
# data: uyvy = torch.randint(16, 236, shape)
# Broadcast video input: packed UYVY 4:2:2 bytes, two pixels to a group of four, become planar RGB in [0, 1] by BT.709.
Inputs:
  uyvy: uint8[B, H, P, 4]
Outputs:
  rgb: half

%kernel_math {
  raw = cast(uyvy, float);
  luma = (raw[..., 1::2] - 16.0) / 219.0;
  cb = (raw[..., 0:1] - 128.0) / 224.0;
  cr = (raw[..., 2:3] - 128.0) / 224.0;
  red = luma + 1.5748 * cr;
  green = luma - 0.1873 * cb - 0.4681 * cr;
  blue = luma + 1.8556 * cb;
  planes = cat([red[:, None], green[:, None], blue[:, None]], axis=1);
  rgb = clamp(reshape(planes, [B, 3, H, 2 * P]), 0.0, 1.0);
}
