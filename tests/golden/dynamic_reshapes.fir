# RUN: fusec print %s --replace-sizes
# RUN: fusec print-transforms %s --shape volume=2,4,8 --shape sheet=8,8 --bind length=64 --concretize
# RUN: fusec run %s --shape volume=2,4,8 --shape sheet=8,8 --bind length=63 --device sim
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
