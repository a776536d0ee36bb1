Inputs:
  x0: double[N0, 32, N1] order(2, 1, 0)
  x1: half[N1] strided
  x2: float8_e4m3[1] strided(0)
Outputs:
  t7
  t8: bfloat16
  t9: float
  t10

%kernel_math {
  t0 = gather(x0, argmax(x0, axis=0, keepdims=true), axis=0);
  t1 = t0 * 1.0 - max(t0 * 1.0, axis=-1, keepdims=true);
  t2 = reshape(t1, [2, -1, N1]);
  t3 = min(t2, axis=1);
  t4 = x0 > t0;
  t5 = lerp(t0, t4, 0.5) * 2;
  t6 = t5[:, 1:] - t5[:, :-1];
  t7 = t6 / (abs(x1 * 1.0) + 1);
  t8 = min(t3, x2);
  t9 = asinh((x2 * 1.0));
  t10 = t2 + full([2, 16, N1], 2, float);
}
