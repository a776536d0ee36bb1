# sizes: M=4096 F=14336
# tiny: M=12 F=80
# Llama's MLP with dynamic per-tensor FP8: SwiGLU of the fused projection, one amax for all of it, then the cast.
Inputs:
  gate_up: bfloat16[M, 2 * F]
Outputs:
  q: float8_e4m3
  scale: float

%kernel_math {
  a = silu(gate_up[:, :F]) * gate_up[:, F:];
  scale = maximum(max(abs(a)), 1e-12) / 448.0;
  q = clamp(a / scale, -448.0, 448.0);
}
