# RUN: fusec compile %s
Inputs:
  x: float[M, N]
  w: float[3, 5]
Outputs:
  y

%kernel_math {
  y = -x;
}

%schedule {
  split y,1,4
  reorder y,0,0,1
}
