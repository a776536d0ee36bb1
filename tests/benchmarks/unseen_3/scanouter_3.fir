# sizes: B=16 T=1024 D=2048
# tiny: B=2 T=37 D=24
# minGRU: a gate and a candidate from one projection, and the linear recurrence over time; the last state is kept.
Inputs:
  proj: bfloat16[B, T, 2 * D]
Outputs:
  h: bfloat16
  last: float

%kernel_math {
  z = sigmoid(proj[:, :, :D]);
  c = proj[:, :, D:];
  candidate = where(c >= 0.0, c + 0.5, sigmoid(c));
  h = recurrence(1.0 - z, z * candidate, axis=1);
  last = h[:, -1];
}
