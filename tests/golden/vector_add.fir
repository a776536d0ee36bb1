# RUN: fusec compile %s --bind N=1000 -o - --header=/dev/stdout
# RUN: fusec print-transforms %s --reset --split y,0,4 --format json
Inputs:
  x: float[N]
Outputs:
  y

%kernel_math {
  y = x + 1.0;
}

%schedule {
  split y,0,4
  split y,0,128
  parallelize y,0,BIDx
  parallelize y,1,TIDx
  parallelize y,2,Vectorize
}
