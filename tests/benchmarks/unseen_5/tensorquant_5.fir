# sizes: M=12608 N=5120
# tiny: M=28 N=96
# A ViT trained in FP8: backward of quick GELU, the bias gradient, and the E5M2 cast of the result under one scale for the whole tensor.
Inputs:
  dy: bfloat16[M, N]
  pre: bfloat16[M, N]
Outputs:
  q: float8_e5m2
  unscale: float
  dbias: float

%kernel_math {
  s = sigmoid(1.702 * pre);
  g = dy * (s + 1.702 * pre * s * (1.0 - s));
  dbias = sum(g, axis=0);
  unscale = maximum(max(abs(g)), 1e-20) / 57344.0;
  q = clamp(g / unscale, -57344.0, 57344.0);
}
