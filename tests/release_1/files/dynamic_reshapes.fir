# Exactly mapped axes get one extent. Both inputs are reshaped to a length given at run time;
# after --concretize --replace-sizes it is spelled in input sizes, and checked before launch.
Inputs:
  volume: float[D, H, W]
  sheet: float[M, N]
  length: int64
Outputs:
  y

%kernel_math {
  first = reshape(volume, [length]);
  second = reshape(sheet, [length]);
  y = first - second;
}
