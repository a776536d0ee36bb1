# sizes: B=6 T=4096 D=1280
# tiny: B=2 T=128 D=20
# Gated linear attention in chunks of 64 steps: log decays summed along each chunk scale its queries and keys, and give its total decay.
Inputs:
  q: bfloat16[B, T, D]
  k: bfloat16[B, T, D]
  gate: bfloat16[B, T, D]
Outputs:
  q_decayed: bfloat16
  k_decayed: bfloat16
  chunk_decay: float

%kernel_math {
  step = -log1p(exp(-gate)) / 16.0;
  run = cumsum(reshape(step, [B, T / 64, 64, D]), axis=2);
  last = run[:, :, -1:];
  q_decayed = q * reshape(exp(run), [B, T, D]);
  k_decayed = k * reshape(exp(last - run), [B, T, D]);
  chunk_decay = exp(squeeze(last, axis=2));
}
