# A large linear layer, GELU in its tanh form, and a residual.
# sizes: B=8 T=2048 D=4096
Inputs:
  x: bfloat16[B, T, D]
  w: bfloat16[D, D]
  bias: bfloat16[D]
  residual: bfloat16[B, T, D]
Outputs:
  y: bfloat16

%kernel_math {
  h = cast(linear(x, w), bfloat16);  # so cuBLAS stores 16 bits, as it does for PyTorch
  y = residual + gelu(h + bias, approximate=true);
}
