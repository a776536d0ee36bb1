# A reference must cover every axis of its group. `active` lacks the expanded axis that `tiled`
# makes real: see fusec explain FILE --scheduler transpose --reference active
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
