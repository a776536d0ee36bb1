Inputs:
  x0: float[1, 1]
  x1: int64[1, 1]
Outputs:
  t0: float inplace(x0)
  t3

%kernel_math {
  t0 = fmin(x0, x1);
  t1 = any(t0, axis=[1]);
  t2 = any(t1, axis=[0], keepdims=true);
  t3 = (t2 * 1.0) * rsqrt(mean((t2 * 1.0) * (t2 * 1.0), axis=[0], keepdims=true) + 1);
}
%schedule {
  split t3,0,8
  propagate-from t3
  parallelize t3,1,TIDx
  parallelize t3,0,Unroll
  parallelize-like t3
  computeAt t3.6,t3,1
}
