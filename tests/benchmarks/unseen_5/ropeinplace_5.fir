# sizes: B=3 H=32 S=4096
# tiny: B=2 H=3 S=7
# data: cosine = (torch.arange(S)[:, None] * 10000 ** (-torch.arange(48) / 48)).cos()
# data: sine = (torch.arange(S)[:, None] * 10000 ** (-torch.arange(48) / 48)).sin()
# Phi-3 fine-tuning: backward of rotate-half RoPE, in place on head-major gradients of queries and keys with 96 values a head.
Inputs:
  dq: bfloat16[B, H, S, 96]
  dk: bfloat16[B, H, S, 96]
  cosine: float[S, 48]
  sine: float[S, 48]
Outputs:
  dq1: bfloat16 inplace(dq)
  dk1: bfloat16 inplace(dk)

%kernel_math {
  c = cat([cosine, cosine], axis=1);
  s = cat([sine, sine], axis=1);
  dq1 = dq * c + cat([dq[..., 48:], -dq[..., :48]], axis=3) * s;
  dk1 = dk * c + cat([dk[..., 48:], -dk[..., :48]], axis=3) * s;
}
