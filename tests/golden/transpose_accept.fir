# RUN: fusec explain %s --bind M=1024,N=128 --scheduler transpose --reference y
# RUN: fusec explain %s --bind M=1024,N=128 --reference y --format json
Inputs:
  row_major: float[M, N]
  column_major: float[M, N] order(1, 0)
Outputs:
  y

%kernel_math {
  copies = expand(column_major[None], [32, M, N]);
  total = copies + row_major;
  y = reshape(total, [32 * M, N]);
}
