# SwiGLU: the first half of each row gates the second. N must be even.
Inputs:
  x: bfloat16[M, N]
Outputs:
  y: bfloat16

%kernel_math {
  gate = x[:, :N / 2];
  y = gate * sigmoid(gate) * x[:, N / 2:];
}
