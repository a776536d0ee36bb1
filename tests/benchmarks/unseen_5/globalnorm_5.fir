# sizes: D=2560 F=6912
# tiny: D=24 F=56
# Muon before its Newton-Schulz steps, on an MLP's two matrices: Nesterov momentum in place, each update scaled to unit Frobenius norm.
Inputs:
  g_in: bfloat16[F, D]
  m_in: float[F, D]
  g_out: bfloat16[D, F]
  m_out: float[D, F]
Outputs:
  m_in1: float inplace(m_in)
  m_out1: float inplace(m_out)
  x_in: bfloat16
  x_out: bfloat16

%kernel_math {
  m_in1 = lerp(m_in, g_in, 0.05);
  u = lerp(g_in, m_in1, 0.95);
  x_in = u / (sqrt(sum(u * u)) + 1e-7);
  m_out1 = lerp(m_out, g_out, 0.05);
  v = lerp(g_out, m_out1, 0.95);
  x_out = v / (sqrt(sum(v * v)) + 1e-7);
}
