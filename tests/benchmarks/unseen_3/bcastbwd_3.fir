# sizes: B=48 C=256 H=56 W=56
# tiny: B=3 C=10 H=6 W=7
# data: gate = torch.rand(shape)
# SE-ResNet in NCHW: backward of relu(x * gate + shortcut), with the gradient of each sample's channel logits and of their bias.
Inputs:
  dy: half[B, C, H, W]
  y: half[B, C, H, W]
  x: half[B, C, H, W]
  gate: float[B, C, 1, 1]
Outputs:
  dx: half
  dshortcut: half
  dlogit: float
  dbias: float

%kernel_math {
  dshortcut = where(y > 0.0, dy, 0.0);
  dx = dshortcut * expand(gate, [B, C, H, W]);
  dlogit = sum(dshortcut * x, axis=[2, 3], keepdims=true) * gate * (1.0 - gate);
  dbias = sum(dlogit, axis=[0, 2, 3]);
}
