Inputs:
  x0: bfloat16[N0, N1]
Outputs:
  t0
  t1
  t3
  t9
  t10

%kernel_math {
  t0 = exp(where(x0 > 2, -inf, (x0 * 1.0)) - max(where(x0 > 2, -inf, (x0 * 1.0)), axis=[1], keepdims=true)) / sum(exp(where(x0 > 2, -inf, (x0 * 1.0)) - max(where(x0 > 2, -inf, (x0 * 1.0)), axis=[1], keepdims=true)), axis=[1], keepdims=true);
  t1 = sin((t0 * 1.0));
  t2 = pow(abs((t0 * 1.0)) + 1.0, 0.5);
  t3 = cumsum(t2, axis=1);
  t4 = sum(x0, axis=[0, 1], keepdims=true);
  t5 = silu((t4 * 1.0));
  t6 = t5 + x0;
  t7 = (t6 * 1.0) - sum((t6 * 1.0), axis=[1], keepdims=true);
  t8 = reshape(t7, [N0 * N1]);
  t9 = reshape(t8, [-1, 32]);
  t10 = reshape(t9, [32, ceilDiv(N0 * N1, 32)]);
}
