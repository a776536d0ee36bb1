# sizes: B=4 D=2048 L=8192
# tiny: B=2 D=6 L=72
# LFM2's gated short convolution, channels first: B times x, three causal taps along time, times C.
Inputs:
  bcx: bfloat16[B, 3 * D, L]
  taps: bfloat16[D, 3]
Outputs:
  y: bfloat16

%kernel_math {
  u = bcx[:, :D] * bcx[:, 2 * D:];
  u1 = pad(u[..., :-1], [[0, 0], [0, 0], [1, 0]]);
  u2 = pad(u[..., :-2], [[0, 0], [0, 0], [2, 0]]);
  y = bcx[:, D:2 * D] * (taps[:, 0:1] * u2 + taps[:, 1:2] * u1 + taps[:, 2:3] * u);
}
