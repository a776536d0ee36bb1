Inputs:
  x0: half[0, 0]
Outputs:
  t3
  t5

%kernel_math {
  t0 = x0[:, :, None];
  t1 = expand(t0[:, None], [0, 3, 0, 1]);
  t2 = cat([t1, t1], axis=3);
  t3 = expand(t2[None], [2, 0, 3, 0, 2]);
  t4 = trunc(x0 * 0.25);
  t5 = isneginf(log(t4 * 1.0));
}
%schedule {
  resize t5.2,-1,2,3
  align t5.2,0,4
  merge t5.2,0,-1
  resize t5.2,0,0,0
  propagate-from t5.2
  parallelize t5.2,-1,Unswitch
  parallelize-like t5.2
}
