# RUN: fusec compile %s --split y,2,4
# RUN: fusec compile %s --split z,0,4
# RUN: fusec compile %s --split y,0
# RUN: fusec compile %s --merge total,0
# RUN: fusec compile %s --parallelize y,0,warp
# RUN: fusec compile %s --bind M=2,N=2048 --parallelize y,1,TIDx
# RUN: fusec compile %s --bind M=2,N=8 --split y,1,2 --strict
Inputs:
  x: float[M, N]
Outputs:
  y
  total

%kernel_math {
  y = x * 2.0;
  total = sum(x, axis=1);
}
