# sizes: M=45000 F=1408 E=60
# tiny: M=11 F=88 E=4
# data: expert = torch.randint(0, E, shape).sort()[0]
# data: smooth = 0.5 + torch.rand(shape)
# A W8A8 mixture of experts between its GEMMs: SwiGLU of rows in expert order, that expert's smoothing factors, then int8 for each row.
Inputs:
  gate_up: bfloat16[M, 2 * F]
  expert: int[M]
  smooth: float[E, F]
Outputs:
  q: int8
  step: float

%kernel_math {
  gate, up = split(gate_up, 2, axis=1);
  a = silu(gate) * up * smooth[expert];
  step = maximum(max(abs(a), axis=1), 1e-8) / 127.0;
  q = nearbyint(a / step[:, None]);
}
