# RUN: fusec explain %s --bind M=1024,N=128 --scheduler transpose --reference active
# RUN: fusec explain %s --scheduler transpose --reference active --format json
# RUN: fusec explain %s --reference tiled
Inputs:
  row_major: float[M, N]
  column_major: float[M, N] order(1, 0)
Outputs:
  active
  tiled

%kernel_math {
  active = relu(row_major + column_major);
  copies = expand(active[:, None, :], [M, 4, N]);
  tiled = reshape(copies, [M, 4 * N]);
}
