# sizes: B=28 H=48 W=48 C=640
# tiny: B=3 H=5 W=6 C=40
# A diffusion U-Net's residual block, channels last: backward of silu(n * (1 + scale) + shift), modulated by each sample's time embedding.
Inputs:
  dy: bfloat16[B, H, W, C]
  n: bfloat16[B, H, W, C]
  emb: bfloat16[B, 2 * C]
Outputs:
  dn: bfloat16
  demb: bfloat16
  dbias: float

%kernel_math {
  gain = 1.0 + emb[:, None, None, :C];
  pre = n * gain + emb[:, None, None, C:];
  sig = sigmoid(pre);
  dpre = dy * (sig + pre * sig * (1.0 - sig));
  dn = dpre * gain;
  demb = cat([sum(dpre * n, axis=[1, 2]), sum(dpre, axis=[1, 2])], axis=1);
  dbias = sum(demb, axis=0);
}
