# Write each token's key and value to its slot of a paged cache. Only those rows move.
# sizes: T=64 P=16384 H=8 D=128
Inputs:
  pool: bfloat16[2, P, 16, H, D]
  k: bfloat16[T, H, D]
  v: bfloat16[T, H, D]
  slots: int64[T]
Outputs:
  new inplace(pool)
  page

%kernel_math {
  page, offset = slots / 16, slots % 16;
  new = pool;
  new[0, page, offset] = k;
  new[1, page, offset] = v;
}
