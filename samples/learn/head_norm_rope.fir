# RMS norm of each head, then RoPE. The rotation reads the norm at other positions,
# which costs index arithmetic and no second kernel. D must be even.
Inputs:
  q: bfloat16[S, H, D]
  w: bfloat16[D]
  c: float[S, 1, D]
  s: float[S, 1, D]
Outputs:
  y: bfloat16

%kernel_math {
  n = q * rsqrt(mean(q * q, axis=2, keepdims=true) + 1e-6) * w;
  y = n * c + cat([-n[..., D / 2:], n[..., :D / 2]], axis=-1) * s;
}
