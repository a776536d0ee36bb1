# RUN: fusec compile %s
Inputs:
  x: float[M, N]
  w: float[3, 5]
Outputs:
  y

%kernel_math {
  y = conv2d(x, w);
}
