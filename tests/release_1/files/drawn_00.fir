Inputs:
  x0: float[257, 1, N0]
  x1: int16[1, 1]
Outputs:
  t6: int16 inplace(x1)

%kernel_math {
  t0 = x0 * x1;
  t1 = frac(t0 * 0.25) * 4;
  t2 = permute(t1, [0, 1, 2]);
  t3 = sum(t2, axis=[2]);
  t4 = t3 * 1.0 - max(t3 * 1.0, axis=-1, keepdims=true);
  t5 = reshape(t4, [-1, 1, 1]);
  t6 = min(t5, axis=0);
}
