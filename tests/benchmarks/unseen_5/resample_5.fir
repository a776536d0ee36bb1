# sizes: C=128 T=6 H=120 W=180
# tiny: C=3 T=2 H=5 W=6
# A causal video autoencoder's downsampling, channels first: 2 x 2 x 2 average pooling, with the first frame pooled in space only.
Inputs:
  x: bfloat16[C, 2 * T + 1, 2 * H, 2 * W]
Outputs:
  y: bfloat16

%kernel_math {
  first = mean(reshape(x[:, :1], [C, 1, H, 2, W, 2]), axis=[3, 5]);
  later = mean(reshape(x[:, 1:], [C, T, 2, H, 2, W, 2]), axis=[2, 4, 6]);
  y = cat([first, later], axis=1);
}
