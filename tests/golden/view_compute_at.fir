# RUN: fusec print-transforms %s
# RUN: fusec compile %s --bind M=4,N=12 --emit loops
# RUN: fusec run %s --shape x=4,12 --device sim
# RUN: fusec run %s --shape x=4,13 --device sim
# RUN: fusec print-transforms %s --reset --propagate-from grouped --split doubled,-1,5 --computeAt shifted,doubled,-1
Inputs:
  x: float[M, N]
Outputs:
  grouped
  doubled

%kernel_math {
  shifted = x - 0.5;
  grouped = reshape(shifted, [M, 3, -1]);
  doubled = shifted * 2.0;
}

%schedule {
  split doubled,-1,5
  computeAt shifted,doubled,-1
  parallelize doubled,0,BIDx
  parallelize doubled,2,TIDx
}
