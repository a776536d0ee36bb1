# sizes: B=2 S=2816 H=24
# tiny: B=2 S=5 H=2
# touched: proj = 4 / 7
# FLUX's single-stream block: the head-major attention result is joined to the GELU of the fused projection's MLP columns.
Inputs:
  attn: bfloat16[B, H, S, 128]
  proj: bfloat16[B, S, 896 * H]
Outputs:
  joined: bfloat16

%kernel_math {
  heads = reshape(permute(attn, [0, 2, 1, 3]), [B, S, 128 * H]);
  m = proj[:, :, 384 * H:];
  act = 0.5 * m * (1.0 + tanh(0.79788456 * (m + 0.044715 * m * m * m)));
  joined = cat([heads, act], axis=2);
}
