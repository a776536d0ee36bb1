# sizes: T=8192 G=8 R=8
# tiny: T=7 G=2 R=3
# Megatron's grouped-query attention, backward: head-major dQ, dK and dV are joined into the interleaved QKV gradient.
Inputs:
  dq: bfloat16[G * R, T, 128]
  dk: bfloat16[G, T, 128]
  dv: bfloat16[G, T, 128]
Outputs:
  dqkv: bfloat16

%kernel_math {
  q = reshape(permute(dq, [1, 0, 2]), [T, G, R * 128]);
  groups = cat([q, permute(dk, [1, 0, 2]), permute(dv, [1, 0, 2])], axis=2);
  dqkv = reshape(groups, [T, G * (R + 2) * 128]);
}
