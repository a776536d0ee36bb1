# sizes: T=12288 E=32 C=768 D=2304
# tiny: T=24 E=4 C=12 D=40
# data: picked = torch.rand(E, T).argsort(1)[:, :C]
# data: affinity = torch.rand(shape)
# touched: stream = 1 - (1 - C / T) ** E
# touched: stream1 = 1 - (1 - C / T) ** E
# Expert-choice routing: each expert's outputs, with its bias and times their affinities, are added to the float32 residuals of the tokens that it picked.
Inputs:
  out: bfloat16[E, C, D]
  bias: bfloat16[E, D]
  affinity: float[E, C]
  picked: int64[E, C]
  stream: float[T, D]
Outputs:
  stream1: float inplace(stream)

%kernel_math {
  update = reshape((out + bias[:, None, :]) * affinity[:, :, None], [E * C, D]);
  stream1 = scatter(stream, expand(reshape(picked, [E * C, 1]), [E * C, D]), update, axis=0, accumulate=true);
}
