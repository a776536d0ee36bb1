Inputs:
  x0: float[N0, N1, N2, N3]
  x1: int64[]
  x2: bfloat16[N2, N1, 1, N0] order(0, 3, 1, 2)
  x3: int64[N2, N7, N3, N0] strided(3)
Outputs:
  t5: half
  t7
  t9
  t10

%kernel_math {
  t0 = x0 * 1.0 - max(x0 * 1.0, axis=-1, keepdims=true);
  t1 = reshape(t0, [-1, 4, N3]);
  t2 = min(t1, axis=0);
  t3 = permute(t2, [0, 1]);
  t4 = cumsum(t3, axis=0);
  t5 = t1 + t4;
  t6 = permute(x0, [2, 1, 3, 0]);
  t7 = index_select(t6, x1, axis=3);
  t8 = fmin(t6, x2);
  t9 = isneginf(where(t8 > 1, -inf, 0.0));
  t10 = gather(t9, (N1 - 1 - x3), axis=1);
}
%schedule {
  parallelize-like t2
  inline-at t0.3,2
  reorder t2,2,0,1
  concretize
  reorder t9,3,2,0,1
  inline t10.1,-1
  split t9,-1,4
}
