# A product with 4-bit weights, which have a scale for each group of 128.
# sizes: M=1 G=64 N=28672
Inputs:
  x: bfloat16[M, G * 128]
  q: uint4[N, G * 128]
  scales: bfloat16[N, G]
Outputs:
  y: bfloat16

%kernel_math {
  w = (reshape(q, [N, G, 128]) - 8) * scales[..., None];
  y = linear(x, reshape(w, [N, -1]));
}
