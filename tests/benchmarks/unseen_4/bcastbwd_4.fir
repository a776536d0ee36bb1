# sizes: B=64 T=576 D=1152
# tiny: B=3 T=19 D=48
# data: masked = torch.rand(shape) < 0.4
# Masked image modelling: backward of where(masked, mask_token, patches) + positions + class embedding of each sample.
Inputs:
  dy: bfloat16[B, T, D]
  masked: bool[B, T]
Outputs:
  dpatches: bfloat16
  dtoken: float
  dpos: float
  dclass: float

%kernel_math {
  m = expand(masked[:, :, None], [B, T, D]);
  dpatches = where(m, 0.0, dy);
  dtoken = sum(where(m, dy, 0.0), axis=[0, 1], keepdims=true);
  dpos = sum(dy, axis=0, keepdims=true);
  dclass = sum(dy, axis=1, keepdims=true);
}
