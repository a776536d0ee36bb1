# Group the tokens by expert: the rows in that order, where each went, and where each expert's begin.
# sizes: T=4096 K=8 D=4096 E=64
Inputs:
  x: bfloat16[T, D]
  experts: int64[T, K]
  E: int64
Outputs:
  rows
  places
  starts

%kernel_math {
  flat = reshape(experts, [-1]);
  order = argsort(flat);
  rows = x[order / K];
  places = argsort(order);
  counts = full([E], 0, int64);
  counts[flat] += 1;
  starts = pad(cumsum(counts, axis=0), [[1, 0]]);
}
