# sizes: T=6000 G=16
# tiny: T=5 G=3
# Gated DeltaNet prefill: projections interleaved by key head are sorted into the convolution's Q, K, V input, the output gate, and two scalars a value head.
Inputs:
  qkvz: bfloat16[T, G, 768]
  ba: bfloat16[T, G, 4]
Outputs:
  mixed: bfloat16
  z: bfloat16
  b: bfloat16
  a: bfloat16

%kernel_math {
  q = reshape(qkvz[:, :, :128], [T, G * 128]);
  k = reshape(qkvz[:, :, 128:256], [T, G * 128]);
  v = reshape(qkvz[:, :, 256:512], [T, G * 256]);
  mixed = cat([q, k, v], axis=1);
  z = reshape(qkvz[:, :, 512:], [T, 2 * G, 128]);
  b = reshape(ba[:, :, :2], [T, 2 * G]);
  a = reshape(ba[:, :, 2:], [T, 2 * G]);
}
