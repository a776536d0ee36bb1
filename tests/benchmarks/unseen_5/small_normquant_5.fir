# sizes: R=4 M=24 N=6144
# tiny: R=4 M=3 N=176
# StarCoder2 decode on four GPUs: the ranks' partial sums and a bias join the residual in place, then layer norm and FP8 for each token.
Inputs:
  partial: bfloat16[R, M, N]
  bias: bfloat16[N]
  stream: bfloat16[M, N]
  gamma: bfloat16[N]
  beta: bfloat16[N]
Outputs:
  stream1: bfloat16 inplace(stream)
  q: float8_e4m3
  step: float

%kernel_math {
  stream1 = stream + sum(partial, axis=0) + bias;
  d = stream1 - mean(stream1, axis=1, keepdims=true);
  y = d * rsqrt(mean(d * d, axis=1, keepdims=true) + 1e-5) * gamma + beta;
  step = maximum(max(abs(y), axis=1), 1e-6) / 448.0;
  q = clamp(y / step[:, None], -448.0, 448.0);
}
