# The transpose scheduler checks each of its two references against its own group of tensors.
# The inputs differ in memory order, and y covers the expanded axis that its reshape merges.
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
