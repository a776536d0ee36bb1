# sizes: T=24 N=2880
# tiny: T=3 N=192
# gpt-oss decode before the experts: residual add in place, RMS norm, a copy for the router, and MXFP8 with a power-of-two scale for every 32 values.
Inputs:
  attn: bfloat16[T, N]
  residual: bfloat16[T, N]
  weight: bfloat16[N]
Outputs:
  summed: bfloat16 inplace(residual)
  normed: bfloat16
  q: float8_e4m3
  exponent: uint8

%kernel_math {
  summed = residual + attn;
  normed = rms_norm(summed, weight, 1e-5);
  blocks = reshape(normed, [T, N / 32, 32]);
  power = ceil(log2(maximum(max(abs(blocks), axis=2), 1e-20) / 448.0));
  q = reshape(blocks / exp2(power)[:, :, None], [T, N]);
  exponent = power + 127.0;
}
