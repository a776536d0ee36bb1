# The first half of a decode step's MLP: RMS norm, the gate and up projections, and SwiGLU.
# sizes: M=4 D=4096 F=14336
Inputs:
  x: bfloat16[M, D]
  gain: bfloat16[D]
  w: bfloat16[2 * F, D]
Outputs:
  y: bfloat16

%kernel_math {
  gate, up = split(linear(rms_norm(x, gain, 1e-6), w), 2, axis=-1);
  y = silu(gate) * up;
}
