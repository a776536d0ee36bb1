Inputs:
  x0: float8_e5m2[7]
  x1: float8_e5m2[N0]
  x2: int64[16]
Outputs:
  t4
  t5
  t6: float
  t7: float

%kernel_math {
  t0 = cumprod(where(x0 > 0, -1.0, 1.0), axis=0);
  t1 = cat([x1, x0, x0], axis=0);
  t2 = index_select(t1, x2, axis=0);
  t3 = t0[2:] - t0[:-2];
  t4 = log(sum(exp((t3 * 1.0) - max((t3 * 1.0), axis=[0], keepdims=true)), axis=[0])) + max((t3 * 1.0), axis=[0]);
  t5 = exp((t1 * 1.0) - max((t1 * 1.0), axis=[0], keepdims=true)) / sum(exp((t1 * 1.0) - max((t1 * 1.0), axis=[0], keepdims=true)), axis=[0], keepdims=true);
  t6 = cat([t2[1:], t2[:1]], axis=0);
  t7 = cumsum(t6, axis=0);
}
