# Rotary position embedding, rotating the two halves of each head. D must be even.
Inputs:
  x: bfloat16[B, S, H, D]
  c: bfloat16[S, 1, D]
  s: bfloat16[S, 1, D]
Outputs:
  y: bfloat16

%kernel_math {
  y = x * c + cat([-x[..., D / 2:], x[..., :D / 2]], axis=-1) * s;
}
