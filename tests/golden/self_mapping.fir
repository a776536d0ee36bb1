# RUN: fusec print-maps %s --mode exact
# RUN: fusec print-maps %s --mode exact --format json
# RUN: fusec print-maps %s --why iS0,iS1 --format json
# RUN: fusec print-maps %s --format dot
Inputs:
  x: float[N, N]
Outputs:
  y

%kernel_math {
  y = x + permute(x, [1, 0]);
}
