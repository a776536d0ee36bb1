# RUN: fusec explain %s
# RUN: fusec explain %s --format json
# RUN: fusec explain %s --format dot
# RUN: fusec compile %s --emit schedule
# RUN: fusec compile %s --emit loops
# RUN: fusec compile %s -o -
Inputs:
  x: float[M, N]
Outputs:
  y

%kernel_math {
  y = sum(x, axis=1);
}

%schedule {
  split y,1,128
  rfactor y,1,as=partial
  computeAt partial,y,1
  parallelize partial,0,BIDx
  parallelize partial,2,TIDx
  parallelize-like partial
}
