# MXFP4: blocks of 32 elements of 4 bits, each block with a power of two as its scale.
# sizes: M=8192 G=224
Inputs:
  x: bfloat16[M, G * 32]
Outputs:
  codes: float4_e2m1
  scales

%kernel_math {
  blocks = reshape(x, [M, G, 32]);
  exponent = clamp((bit_cast(max(abs(blocks), axis=-1), int) >> 23) - 2, 1, 253);
  codes = reshape(blocks * bit_cast((254 - exponent) << 23, float)[..., None], [M, -1]);
  scales = bit_cast(cast(exponent, uint8), float8_e8m0);
}
