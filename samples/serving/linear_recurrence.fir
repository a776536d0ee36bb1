# h = a[t] * h + b[t] along time, from a given state: every state, and the last.
# sizes: B=16 T=256 D=4096
Inputs:
  a: float[B, T, D]
  b: float[B, T, D]
  h: float[B, D]
Outputs:
  states
  last

%kernel_math {
  b = where(iota(T)[None, :, None] == 0, a * h[:, None] + b, b);
  states = recurrence(a, b, axis=1);
  last = states[:, -1];
}
